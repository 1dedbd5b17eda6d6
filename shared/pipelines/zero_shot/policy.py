"""What a text is tried against: the labels, the sentence that each goes into, and whether several may hold."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self

from ... import fields
from ...config import Limits
from ...errors import InvalidField, TooLarge

FIELDS = ("candidate_labels", "hypothesis_template", "multi_label")
DEFAULT_TEMPLATE = "This example is {}."
_LONGEST_HYPOTHESIS = 2000
"""In characters, and more than a model reads."""


@dataclass(frozen=True)
class Policy:
    labels: list[str]
    hypotheses: list[str]
    is_independent: bool
    """Whether each label is judged by itself. A lone one has no rival, so it always is."""

    @classmethod
    def read(cls, given: Mapping[str, Any], defaults: Mapping[str, Any], limits: Limits) -> Self:
        values = {name: defaults[name] if given.get(name) is None else given[name] for name in FIELDS}
        labels = _labels(values["candidate_labels"], limits)
        around = _around_the_label(fields.text(values["hypothesis_template"], "hypothesis_template", limits.characters))
        if sum(map(len, around)) + (len(around) - 1) * max(map(len, labels)) > _LONGEST_HYPOTHESIS:
            raise TooLarge(f"a label in the template has over {_LONGEST_HYPOTHESIS:,} characters; shorten one of them")
        return cls(
            labels, [label.join(around) for label in labels], fields.flag(values, "multi_label") or len(labels) == 1
        )


def _labels(value: Any, limits: Limits) -> list[str]:
    if value is None:
        raise InvalidField('add the missing field "candidate_labels": this round has no labels of its own')
    if isinstance(value, str):  # as transformers reads one
        text = fields.text(value, "candidate_labels", limits.characters)
        value = [name.strip() for name in text.split(",") if name.strip()]
    named = fields.one_or_many(fields.items(value, "candidate_labels", limits.texts), "candidate_labels", limits.texts)
    labels = [fields.text(each, name, limits.characters) for name, each in named.items()]
    ((commonest, count),) = Counter(labels).most_common(1)
    if count > 1:
        raise InvalidField(f'"candidate_labels" has {fields.quoted(commonest)} twice; send it once')
    return labels


def _around_the_label(template: str) -> list[str]:
    """The text between the places of the label. `str.format` would let a client read attributes and fill memory."""
    advice = '"hypothesis_template" must have {} where the label goes, and any other brace doubled'
    try:
        parsed = list(Formatter().parse(template))
    except ValueError:
        raise InvalidField(advice) from None
    around = [""]
    for literal, name, style, conversion in parsed:
        if name not in (None, "", "0") or style or conversion:
            raise InvalidField(advice)
        around[-1] += literal
        around += [""] * (name is not None)
    if len(around) == 1:
        raise InvalidField(advice)
    return around
