"""What today's Dynabench asks of a model. A sample has its task's fields, and those that are not read may stay."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

from ... import fields
from ...errors import RequestError
from ...pipelines.base import Pipeline, Reply
from ...pipelines.sequence_classification.pipeline import Classification
from ...pipelines.shapes import Shape
from .base import CLASSIFIERS, Api, Translated, Translator, check_options

_Samples: TypeAlias = Mapping[str, Any]
"""Each by what an error about it starts with."""
_Evaluate: TypeAlias = Callable[[_Samples, Any, Callable[[list[Reply]], Reply]], Translated]


class Batch(Shape):
    dataset_samples: list[dict[str, Any]]


class Labelled(Shape):
    label: str
    prob: dict[str, float]


class Answered(Shape):
    answer: str
    conf: float


def _each(read: Callable[[Any], Any], samples: _Samples) -> Iterator[Any]:
    for place, sample in samples.items():
        try:
            yield read(sample)
        except RequestError as error:
            raise type(error)(f"{place}{error}") from None


def _labels(samples: _Samples, pipeline: Classification, pick: Callable[[list[Reply]], Reply]) -> Translated:
    def read(sample: Any) -> dict[str, str]:
        names = [fields.name_used(sample if isinstance(sample, dict) else {}, *each) for each in pipeline.text_fields]
        fields.check_fields(sample, names)
        texts = (fields.text(sample[name], name, pipeline.limits.characters, may_be_blank=True) for name in names)
        return dict(zip(("text", "text_pair"), texts, strict=False))

    job = pipeline.parse({"inputs": list(_each(read, samples))}, False)

    def write(reply: Reply) -> Reply:
        probs = ({each["label"]: each["score"] for each in row} for row in reply)
        return pick([{"label": label, "prob": prob} for label, prob in zip(job.predicted, probs, strict=True)])

    return Translated(write, job)


def _answers(samples: _Samples, pipeline: Pipeline[Any, Any], pick: Callable[[list[Reply]], Reply]) -> Translated:
    def read(sample: Any) -> Any:
        fields.check_fields(sample, ["context"])
        return pipeline.parse(sample | {"answer": None}, False)

    jobs, count = [], 0
    for job in _each(read, samples):
        pipeline.check_token_count(count := count + job.size)
        jobs.append(job)
    return Translated(
        lambda *replies: pick([{"answer": each["text"], "conf": each["prob"]} for each in replies]), *jobs
    )


def _single(evaluate: _Evaluate, body: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    return evaluate({"": body}, pipeline, lambda replies: replies[0])


def _batch(evaluate: _Evaluate, body: Any, pipeline: Pipeline[Any, Any]) -> Translated:
    check_options(body, ("dataset_samples",))
    listed = fields.items(body["dataset_samples"], "dataset_samples", pipeline.limits.texts)
    return evaluate({f"dataset_samples[{at}]: ": each for at, each in enumerate(listed)}, pipeline, list)


def _describe_error(error: RequestError) -> tuple[int, Reply]:
    """Its models are FastAPI apps."""
    return error.status, {"detail": str(error)}


APIS = {
    f"model/{name}_evaluation": Api(
        _describe_error,
        dict.fromkeys(CLASSIFIERS, Translator(partial(kind, _labels), request, labelled))
        | {"question_answering": Translator(partial(kind, _answers), request, answered)},
    )
    for name, kind, request, labelled, answered in (
        ("single", _single, dict[str, Any], Labelled, Answered),
        ("batch", _batch, Batch, list[Labelled], list[Answered]),
    )
}
