"""From a model's source to the files of its engine: exported, proved, and rounded to a lower precision if asked."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..models.model import Model
from ..models.spec import Hardware, ModelSpec
from ..terminal import say, working
from .drift import check_drift
from .engines import Export
from .engines.weights import store_once
from .samples import read_samples
from .sources.base import LoadedModel
from .sources.vocabulary import check_tokens, keep_markers_whole

_PROBES = 4
_CALIBRATION_SAMPLES = 128


@dataclass(frozen=True)
class Conversion:
    source: LoadedModel
    directory: Path
    hardware: Hardware
    samples: list[list[str]]
    """What a lower precision is calibrated and compared on."""
    min_agreement: float | None
    keep_pretrained: bool = False
    """Whether ``from_pretrained`` must work on the folder, as a round's own handler may expect."""

    def run(self, spec: ModelSpec, precision: str) -> Model:
        # Only made-up texts are stored in an archive, never the user's samples.
        made_up = [text for (text,) in read_samples(None, pairs=False)]
        with working(f"Exporting {spec.source} to {spec.engine}"):
            self.source.save(self.directory)
            keep_markers_whole(self.source.tokenizer, self.directory)
            Export(self.source.model, spec, self.directory, self.hardware).write()
            model = Model(self.directory, spec, self.hardware)
        check_tokens(model.tokenizer, self.source.tokenizer, made_up, spec.source)
        say(f"{self.source.prove(model, made_up, self.hardware)}, up to {spec.max_length} tokens")
        if precision != spec.precision:
            model = self._reduce(model, precision)
        model.store_probes(made_up[:_PROBES])
        store_once(self.directory, spec.engine, keep_pretrained=self.keep_pretrained)
        if self.keep_pretrained:  # its graph may have changed since the proof
            Model(self.directory, model.spec, self.hardware).replay_probes()
        return model

    def _reduce(self, exact: Model, precision: str) -> Model:
        spec = replace(exact.spec, precision=precision)
        inputs = exact.tokenizer.encode_all(self.samples)
        with working(f"Rounding to {precision}, and comparing with fp32 on {len(inputs)} samples"):
            expected = exact.run(inputs)
            Export(self.source.model, spec, self.directory, self.hardware, inputs[:_CALIBRATION_SAMPLES]).write()
            model = Model(self.directory, spec, self.hardware)
            found = model.run(inputs)
        say(check_drift(expected, found, spec, self.min_agreement))
        return model
