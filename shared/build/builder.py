"""What a pipeline builds with. It finds each input, and pins it for the round's lock."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, Unpack

from tqdm import tqdm

from ..archive.record import MAIN_PART
from ..config import CONFIG_FILE, RoundConfig
from ..errors import BuildError, MissingInput
from ..models.cpus import threads_per_worker
from ..models.engines import CHECKED, engines_with
from ..models.model import Model
from ..models.normalizer import Normalizer
from ..models.spec import Hardware, Head, ModelSpec
from ..pipelines.base import ModelOptions
from ..pipelines.embedding.saved import is_static
from ..project.lock import Pin
from ..project.project import RoundFolder
from .conversion import convert
from .engines import Export
from .fitted import require_fitted_scores
from .inputs import STAMP, files_of, hashes_of, stamp_of
from .look_alikes import look_alikes
from .projection import write_projection
from .samples import read_samples
from .sources.adapter import Adapter
from .sources.base import LoadedModel
from .sources.checkpoint import Checkpoint, load_masked
from .sources.fetch import Source, fetch
from .sources.onnx_file import OnnxSource
from .sources.static import StaticTable


class Builder:
    """See `pipelines.base.Builder` for what each method promises."""

    def __init__(
        self, round: RoundFolder, directory: Path, locked: Mapping[str, Pin], *, keep_pretrained: bool
    ) -> None:
        self.config, self.directory = RoundConfig.load(directory / CONFIG_FILE), directory
        self.models: dict[str, ModelSpec] = {}
        self.pins: dict[str, Pin] = {}
        """What the build read, by the name that the configuration gives it."""
        self.stamps: dict[str, str] = {}
        self._round, self._locked, self._keep_pretrained = round, locked, keep_pretrained
        self._sources: dict[str, Source] = {}
        self._hardware = Hardware(threads_per_worker(), bf16=True)  # on any CPU, since the gate must see its rounding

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

    def add_model(self, source: str, head: Head, **options: Unpack[ModelOptions]) -> Model:
        config, part = self.config, options.get("part", MAIN_PART)
        engine, precision = config.save_mode, options.get("precision") or config.precision
        if engine not in (able := engines_with(precision)):
            raise BuildError(f'{precision} needs "save_mode": {" or ".join(map(json.dumps, able))}, not "{engine}"')
        if precision == CHECKED and not head.gives_logits:
            raise BuildError(f"{precision} checks decisions and an embedding makes none; use int8 or bf16")
        sample_file = self.locate(config.sample_file) if config.sample_file else None
        samples, loaded = read_samples(sample_file, pairs=options.get("pairs", False)), self._load(source, head)
        if hypotheses := options.get("hypotheses"):
            samples = [[text, hypothesis] for (text,), hypothesis in zip(samples, cycle(hypotheses))]
        spec = loaded.spec(engine, options.get("max_length") or config.max_length)
        if check := options.get("check"):
            check(spec.labels)
        require_fitted_scores(config, self.pins.get(source), spec)
        export = Export(loaded.model, spec, self.directory / part, self._hardware, self._keep_pretrained)
        model = convert(loaded, export, precision, samples, config, ranks=options.get("ranks", False))
        if config.normalize_text:
            model.tokenizer.normalizer = Normalizer(look_alikes())
            model.tokenizer.normalizer.save(self.directory)
        self.models[part] = model.spec
        return model

    def add_projection(self, source: str, model: Model) -> None:
        write_projection(load_masked(*self._base_and_adapter(source)), model, self.directory, self._hardware)

    def _base_and_adapter(self, name: str) -> tuple[Source, Adapter | None]:
        source = self._fetch(name)
        adapter = Adapter.find(source)
        return adapter.find_base(self._fetch) if adapter else source, adapter

    def _load(self, name: str, head: Head) -> LoadedModel:
        source, adapter = self._base_and_adapter(name)
        if adapter:
            return Checkpoint(source, head, self.config.do_lower_case, adapter)
        if source.graph is None and is_static(source.directory):
            return StaticTable(source, head)
        if source.graph is None:
            return Checkpoint(source, head, self.config.do_lower_case)
        loaded = OnnxSource(source, source.graph, head, self.config.do_lower_case)
        # Its files lie beside the path that the configuration names, or in a folder below it.
        steps = [os.path.relpath(file, self.locate(name)) for file in loaded.files.values()]
        for step in steps:
            self._pin_files(os.path.normpath(Path(name, step)))
        return loaded

    def _fetch(self, name: str, revision: str | None = None) -> Source:
        if name in self._sources:
            return self._sources[name]
        revision = self.config.revision if name == self.config.model_name else revision
        locked = self._locked.get(name)
        if locked and not locked.commit and not files_of(self._round, name):
            # Nor is the hub asked: "runs/january" may be a stranger's model there.
            raise MissingInput(f"the checkpoint {name} does not exist, or has lost its weights")
        if locked and locked.commit and (folder := self._round.locate(name)):
            raise BuildError(f"{name} is locked to the hub, and {folder} hides it; move that, or take it with --force")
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
