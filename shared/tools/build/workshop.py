"""What a pipeline builds with. It finds each input, and notes it so that a change makes the archive stale."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...archive import MAIN_PART
from ...config import RoundConfig
from ...cpus import threads_per_worker
from ...engines import Hardware
from ...errors import BuildError
from ...model import Model
from ...spec import EngineName, Head, ModelSpec, Precision
from ..project import RoundFolder
from .checkpoint import Checkpoint
from .conversion import Conversion
from .fetch import Source, fetch
from .onnx_source import OnnxSource
from .origin import Origin
from .samples import read_samples


class Workshop:
    """See `pipelines.base.Workshop` for what each method promises."""

    def __init__(self, round: RoundFolder, config: RoundConfig, directory: Path) -> None:
        self.config = config
        self.directory = directory
        self.models: dict[str, ModelSpec] = {}
        self.local_inputs: set[str] = set()
        """Files and folders that the build read, by the name that the configuration gives them."""
        self._round = round
        self._sources: dict[str, Source] = {}
        self._hardware = Hardware(threads_per_worker())

    def locate(self, name: str) -> Path:
        path = self._round.locate(name)
        if path is None:
            raise BuildError(f"{name} is neither in {self._round.directory} nor in {self._round.root}")
        self.local_inputs.add(name)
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
        engine: EngineName | None = None,
        precision: Precision | None = None,
        max_length: int | None = None,
        pairs: bool = False,
        check: Callable[[list[str]], object] | None = None,
    ) -> Model:
        engine, precision = engine or self.config.save_mode, precision or self.config.precision
        if precision == "int8" and engine not in ("onnx", "ctranslate2"):
            raise BuildError(f'int8 needs "save_mode": "onnx" or "ctranslate2", not "{engine}"')
        samples = read_samples(self.locate(self.config.sample_file) if self.config.sample_file else None, pairs=pairs)
        origin = self._load(source, head)
        spec = origin.spec(engine, max_length or self.config.max_length)
        if check:
            check(spec.labels)
        conversion = Conversion(origin, self.directory / part, self._hardware, samples, self.config.min_agreement)
        model = conversion.run(spec, precision)
        self.models[part] = model.spec
        return model

    def _load(self, name: str, head: Head) -> Origin:
        source = self._fetch(name)
        if source.graph is None:
            return Checkpoint(source, head, self.config.do_lower_case)
        origin = OnnxSource(source, source.graph, head, self.config.do_lower_case)
        # Its files lie beside the path that the configuration names, or in a folder below it.
        steps = [os.path.relpath(file, self.locate(name)) for file in origin.files.values()]
        self.local_inputs.update(os.path.normpath(Path(name, step)) for step in steps)
        return origin

    def _fetch(self, source: str) -> Source:
        if source not in self._sources:
            revision = self.config.revision if source == self.config.model_name else None
            self._sources[source] = fetch(source, self._round, revision)
            if self._sources[source].commit is None:
                self.local_inputs.add(source)
        return self._sources[source]
