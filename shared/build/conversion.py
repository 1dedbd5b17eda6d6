"""From a model's source to the files of its engine: exported, proved, and rounded to a lower precision if asked."""

from dataclasses import replace

from ..config import RoundConfig
from ..models.model import Model
from ..terminal import say, working
from .drift import check_drift
from .engines import Export
from .engines.weights import store_once
from .margin import measure_margin
from .samples import read_samples
from .sources.base import LoadedModel
from .sources.vocabulary import adapt_saved, check_tokens

_PROBES = 4
_CALIBRATION_SAMPLES = 128


def convert(
    source: LoadedModel,
    export: Export,
    precision: str,
    samples: list[list[str]],
    config: RoundConfig,
    *,
    ranks: bool = False,
) -> Model:
    """A lower precision is calibrated on `samples`, and must agree with fp32 on them."""
    spec, directory = export.spec, export.directory
    source.require(spec.engine, precision)
    made_up = [text for (text,) in read_samples(None, pairs=False)]  # the user's samples are never stored
    with working(f"Exporting {spec.source} to {spec.engine}"):
        source.save(directory)
        adapt_saved(source.tokenizer, directory)
        model = export.write()
    check_tokens(model.tokenizer, source.tokenizer, made_up, spec.source)
    say(f"{source.prove(model, made_up, export.hardware)}, up to {spec.max_length} tokens")
    if precision != spec.precision:
        model = _rounded(model, replace(export, spec=replace(spec, precision=precision)), samples, config, ranks)
    model.store_probes(made_up[:_PROBES])
    store_once(directory, spec.engine, keep_pretrained=export.keep_pretrained)
    if export.keep_pretrained or model.engine.exact:  # a graph may have changed since the proof
        Model(directory, model.spec, export.hardware).replay_probes()
    return model


def _rounded(exact: Model, export: Export, samples: list[list[str]], config: RoundConfig, ranks: bool) -> Model:
    spec, inputs = export.spec, [tokens for tokens in exact.tokenizer.encode_all(samples) if tokens]
    with working(f"Rounding to {spec.precision}, and comparing with fp32 on {len(inputs)} samples"):
        expected = exact.run(inputs)
        model = replace(export, samples=inputs[:_CALIBRATION_SAMPLES]).write()
        found = model.engine.run(inputs)
    least = config.min_agreement
    if model.engine.exact:
        margin = config.recheck_margin or measure_margin(model, samples, expected, found)
        model.spec = replace(spec, margin=margin)
        say(f"A text within {margin:g} logits of another decision runs again in fp32")
        spec, least = replace(spec, precision="int8"), least or 0  # a worse int8 only widens the margin
    say(check_drift(expected, found, replace(spec, regression=True) if ranks else spec, least))
    return model
