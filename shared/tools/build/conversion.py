"""From a model's origin to the files of its engine: exported, proved, and rounded to int8 if asked."""

from dataclasses import dataclass, replace
from pathlib import Path

from ...engines import Hardware
from ...model import Model
from ...spec import ENGINE_FILES, ModelSpec, Precision
from ..terminal import say, working
from .drift import check_drift
from .origin import Origin
from .samples import read_samples
from .vocabulary import check_tokens, keep_markers_whole
from .weights import store_once

_PROBES = 4
_CALIBRATION_SAMPLES = 128


@dataclass(frozen=True)
class Conversion:
    origin: Origin
    directory: Path
    hardware: Hardware
    samples: list[list[str]]
    """What int8 is calibrated and compared on."""
    min_agreement: float | None
    keep_pretrained: bool = False
    """Whether ``from_pretrained`` must work on the folder, as a round's own handler may expect."""

    def run(self, spec: ModelSpec, precision: Precision) -> Model:
        # Only made-up texts are stored in an archive, never the user's samples.
        made_up = [text for (text,) in read_samples(None, pairs=False)]
        with working(f"Exporting {spec.source} to {spec.engine}"):
            self.origin.save(self.directory)
            keep_markers_whole(self.origin.tokenizer, self.directory)
            self.origin.export(spec, self.directory / ENGINE_FILES[spec.engine])
            model = Model(self.directory, spec, self.hardware)
        check_tokens(model.tokenizer, self.origin.tokenizer, made_up, spec.source)
        say(f"{self.origin.prove(model, made_up, self.hardware)}, up to {spec.max_length} tokens")
        if precision == "int8":
            model = self._round_to_int8(model)
        model.store_probes(made_up[:_PROBES])
        store_once(self.directory, spec.engine, keep_pretrained=self.keep_pretrained)
        if self.keep_pretrained:  # its graph may have changed since the proof
            Model(self.directory, model.spec, self.hardware).replay_probes()
        return model

    def _round_to_int8(self, exact: Model) -> Model:
        spec = replace(exact.spec, precision="int8")
        inputs = exact.tokenizer.encode_all(self.samples)
        with working(f"Rounding to int8, and comparing with fp32 on {len(inputs)} samples"):
            expected = exact.run(inputs)
            path = self.directory / ENGINE_FILES[spec.engine]
            self.origin.round_to_int8(spec, path, inputs[:_CALIBRATION_SAMPLES], self.hardware)
            model = Model(self.directory, spec, self.hardware)
            found = model.run(inputs)
        say(check_drift(expected, found, spec, self.min_agreement))
        return model
