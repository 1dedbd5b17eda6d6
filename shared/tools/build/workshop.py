"""Puts models into an archive's folder, each proved against its checkpoint."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...archive import MAIN_PART
from ...config import RoundConfig
from ...cpus import threads_per_worker
from ...engines import Hardware
from ...engines.torch import HeadOutput, TorchEngine
from ...errors import BuildError
from ...model import Model
from ...spec import ENGINE_FILES, EngineName, Head, ModelSpec, Precision
from ..project import RoundFolder
from ..terminal import say, working
from .checkpoint import Checkpoint
from .drift import check_drift
from .export import export
from .fetch import Source, fetch
from .parity import check_parity
from .quantize import quantize
from .samples import read_samples

_PROBES = 4
_CALIBRATION_SAMPLES = 128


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
        origin = self._fetch(source)
        checkpoint = Checkpoint.load(origin, head, self.config.do_lower_case)
        spec = ModelSpec(
            head=head,
            engine=engine,
            precision="fp32",
            max_length=checkpoint.max_length(max_length or self.config.max_length),
            pad_id=checkpoint.tokenizer.pad_token_id or 0,
            uses_segments=checkpoint.uses_segments,
            source=origin.name,
            revision=origin.revision(),
            labels=checkpoint.labels if head in (Head.SEQUENCE, Head.TOKEN) else [],
            multi_label=getattr(checkpoint.model.config, "problem_type", None) == "multi_label_classification",
        )
        if check:
            check(spec.labels)
        # Only made-up texts are stored in an archive, never the user's samples.
        made_up = [text for (text,) in read_samples(None, pairs=False)]
        model = self._export(checkpoint, spec, self.directory / part, made_up)
        if precision == "int8":
            model = self._round_to_int8(checkpoint, model, self.directory / part, samples)
        model.store_probes(made_up[:_PROBES])
        self.models[part] = model.spec
        return model

    def _fetch(self, source: str) -> Source:
        if source not in self._sources:
            revision = self.config.revision if source == self.config.model_name else None
            self._sources[source] = fetch(source, self._round, revision)
            if self._sources[source].commit is None:
                self.local_inputs.add(source)
        return self._sources[source]

    def _export(self, checkpoint: Checkpoint, spec: ModelSpec, directory: Path, texts: list[str]) -> Model:
        with working(f"Exporting {spec.source} to {spec.engine}"):
            checkpoint.save(directory)
            export(checkpoint.model, spec, directory / ENGINE_FILES[spec.engine])
            model = Model(directory, spec, self._hardware)
        eager = TorchEngine(HeadOutput(checkpoint.model, spec), spec, self._hardware)
        difference = check_parity(model.engine, eager, model.tokenizer, texts, spec.source)
        say(f"Within {difference:.1e} of PyTorch, up to {spec.max_length} tokens")
        return model

    def _round_to_int8(self, checkpoint: Checkpoint, exact: Model, directory: Path, samples: list[list[str]]) -> Model:
        spec = replace(exact.spec, precision="int8")
        path = directory / ENGINE_FILES[spec.engine]
        inputs = exact.tokenizer.encode_all(samples)
        with working(f"Rounding to int8, and comparing with fp32 on {len(inputs)} samples"):
            expected = exact.run(inputs)
            if spec.engine == "onnx":
                quantize(path, spec, inputs[:_CALIBRATION_SAMPLES], self._hardware)
            else:
                export(checkpoint.model, spec, path)
            model = Model(directory, spec, self._hardware)
            found = model.run(inputs)
        say(check_drift(expected, found, spec, self.config.min_agreement))
        return model
