"""transformers' pipelines for zero-shot and token classification, with their answers as rows of numbers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

LABELS = ["politics", "business", "sport", "science"]
_KINDS = ("PER", "LOC", "ORG", "MISC")


def row_of_labels(labels: Sequence[str], scores: Sequence[float]) -> list[float]:
    return [scores[labels.index(label)] for label in LABELS]


def row_of_entities(entities: Iterable[Mapping[str, Any]], key: str) -> list[float]:
    """A number for each kind, which moves if an entity's start, end or score does."""
    row = dict.fromkeys(_KINDS, 0.0)
    for each in entities:
        row[each[key]] += float(each["score"]) * (each["end"] + each["start"] / 2) / 200
    return list(row.values())


def open_pipeline(task: str, folder: str, batch_size: int) -> Callable[[list[str]], list[list[float]]]:
    import transformers

    pipeline: Any = transformers.pipeline(task, folder, device="cpu", batch_size=batch_size)  # type: ignore[call-overload]

    def answer(texts: list[str]) -> list[list[float]]:
        ordered = sorted(texts, key=len)  # so that a batch needs little padding
        if task == "token-classification":
            rows = [row_of_entities(each, "entity_group") for each in pipeline(ordered, aggregation_strategy="first")]
        else:
            rows = [row_of_labels(each["labels"], each["scores"]) for each in pipeline(ordered, LABELS)]
        return list(map(dict(zip(ordered, rows, strict=True)).__getitem__, texts))

    return answer
