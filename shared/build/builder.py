"""What a pipeline builds with. It finds each input, and pins it for the round's lock."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..archive.record import MAIN_PART
from ..config import RoundConfig
from ..errors import BuildError, MissingInput
from ..models.cpus import threads_per_worker
from ..models.engines import engines_with
from ..models.model import Model
from ..models.spec import Hardware, Head, ModelSpec
from ..project.lock import Pin
from ..project.project import RoundFolder
from .conversion import Conversion
from .inputs import STAMP, files_of, hashes_of, stamp_of
from .samples import read_samples
from .sources.base import LoadedModel
from .sources.checkpoint import Checkpoint
from .sources.fetch import Source, fetch
from .sources.onnx_file import OnnxSource


class Builder:
    """See `pipelines.base.Builder` for what each method promises."""

    def __init__(
        self,
        round: RoundFolder,
        config: RoundConfig,
        directory: Path,
        locked: Mapping[str, Pin],
        *,
        keep_pretrained: bool = False,
    ) -> None:
        self.config = config
        self.directory = directory
        self.models: dict[str, ModelSpec] = {}
        self.pins: dict[str, Pin] = {}
        """What the build read, by the name that the configuration gives it."""
        self.stamps: dict[str, str] = {}
        self._round, self._locked, self._keep_pretrained = round, locked, keep_pretrained
        self._sources: dict[str, Source] = {}
        self._hardware = Hardware(threads_per_worker())

    def locate(self, name: str) -> Path:
        path = self._round.locate(name)
        if path is None:
            raise MissingInput(f"{name} is neither in {self._round.directory} nor in {self._round.root}")
        self._pin_files(name)
        return path

    def fetch(self, source: str) -> Path:
        return self._fetch(source).directory

    def progress(self, items: Sequence[Any], description: str) -> Iterator[Any]:
        return iter(tqdm(items, desc=description, disable=None))

    def add_model(
        self,
        source: str,
        head: Head,
        *,
        part: str = MAIN_PART,
        engine: str | None = None,
        precision: str | None = None,
        max_length: int | None = None,
        pairs: bool = False,
        check: Callable[[list[str]], object] | None = None,
    ) -> Model:
        engine, precision = engine or self.config.save_mode, precision or self.config.precision
        if engine not in (able := engines_with(precision)):
            raise BuildError(f'{precision} needs "save_mode": {" or ".join(map(json.dumps, able))}, not "{engine}"')
        samples = read_samples(self.locate(self.config.sample_file) if self.config.sample_file else None, pairs=pairs)
        loaded = self._load(source, head)
        spec = loaded.spec(engine, max_length or self.config.max_length)
        if check:
            check(spec.labels)
        conversion = Conversion(
            loaded, self.directory / part, self._hardware, samples, self.config.min_agreement, self._keep_pretrained
        )
        model = conversion.run(spec, precision)
        self.models[part] = model.spec
        return model

    def _load(self, name: str, head: Head) -> LoadedModel:
        source = self._fetch(name)
        if source.graph is None:
            return Checkpoint(source, head, self.config.do_lower_case)
        loaded = OnnxSource(source, source.graph, head, self.config.do_lower_case)
        # Its files lie beside the path that the configuration names, or in a folder below it.
        steps = [os.path.relpath(file, self.locate(name)) for file in loaded.files.values()]
        for step in steps:
            self._pin_files(os.path.normpath(Path(name, step)))
        return loaded

    def _fetch(self, name: str) -> Source:
        if name in self._sources:
            return self._sources[name]
        revision = self.config.revision if name == self.config.model_name else None
        locked = self._locked.get(name)
        if locked and not locked.commit and not files_of(self._round, name):
            # Nor is the hub asked: "runs/january" may be a stranger's model there.
            raise MissingInput(f"the checkpoint {name} does not exist, or has lost its weights")
        commit = locked.commit if locked and locked.revision == revision else None
        source = fetch(name, self._round, commit or revision)
        if source.commit:
            self.pins[name] = Pin(source.commit, revision)
        elif not (
            Path(name).name[:1].isdigit() and Path(name).parent in (each.directory for each in self._sources.values())
        ):
            self._pin_files(name)  # unless it is a module of a sentence-transformers model, which is pinned whole
        return self._sources.setdefault(name, source)

    def _pin_files(self, name: str) -> None:
        if name not in self.pins:
            files = files_of(self._round, name)
            self.stamps[STAMP + name], self.pins[name] = stamp_of(files), Pin(files=hashes_of(files))
