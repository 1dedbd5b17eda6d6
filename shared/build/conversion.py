"""From a model's source to the files of its engine: exported, proved, and rounded to a lower precision if asked."""

from dataclasses import replace

from ..models.model import Model
from ..terminal import say, working
from .drift import check_drift
from .engines import Export
from .engines.weights import store_once
from .samples import read_samples
from .sources.base import LoadedModel
from .sources.vocabulary import check_tokens, keep_markers_whole

_PROBES = 4
_CALIBRATION_SAMPLES = 128


def convert(
    source: LoadedModel, export: Export, precision: str, samples: list[list[str]], least: float | None
) -> Model:
    """A lower precision is calibrated on `samples`, and must agree with fp32 on the share `least` of them."""
    spec, directory = export.spec, export.directory
    made_up = [text for (text,) in read_samples(None, pairs=False)]  # the user's samples are never stored
    with working(f"Exporting {spec.source} to {spec.engine}"):
        source.save(directory)
        keep_markers_whole(source.tokenizer, directory)
        model = export.write()
    check_tokens(model.tokenizer, source.tokenizer, made_up, spec.source)
    say(f"{source.prove(model, made_up, export.hardware)}, up to {spec.max_length} tokens")
    if precision != spec.precision:
        inputs = model.tokenizer.encode_all(samples)
        with working(f"Rounding to {precision}, and comparing with fp32 on {len(inputs)} samples"):
            expected, spec = model.run(inputs), replace(spec, precision=precision)
            model = replace(export, spec=spec, samples=inputs[:_CALIBRATION_SAMPLES]).write()
        say(check_drift(expected, model.run(inputs), spec, least))
    model.store_probes(made_up[:_PROBES])
    store_once(directory, spec.engine, keep_pretrained=export.keep_pretrained)
    if export.keep_pretrained:  # its graph may have changed since the proof
        Model(directory, spec, export.hardware).replay_probes()
    return model
