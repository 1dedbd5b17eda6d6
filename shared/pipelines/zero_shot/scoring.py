"""Scoring zero-shot classification: as any classifier, once its labels are settled."""

import re
from dataclasses import replace

from ...config import Limits
from ...errors import DataError, RequestError
from ..scorer import LabelledFile, Scorer, as_text, folded, number_in, unpacked
from ..sequence_classification import scoring
from .policy import DEFAULT_TEMPLATE, Policy

_MOST_FOUND = 100


def scorer_for(file: LabelledFile) -> Scorer:
    """The labels are the user's, or else the round's, or else those that the file has."""
    is_multi = file.fields.get("multi_label", file.interface.decides_each_label and len(file.interface.labels) != 1)
    labels = file.fields.get("candidate_labels") or file.interface.labels or _labels_in(file, several=is_multi)
    interface = replace(file.interface, labels=labels, decides_each_label=is_multi or len(labels) == 1)
    fields = {**file.fields, "candidate_labels": labels, "multi_label": is_multi}
    try:
        Policy.read(fields, {"hypothesis_template": DEFAULT_TEMPLATE}, Limits())
    except RequestError as error:
        raise DataError(str(error)) from None
    if len(set(map(folded, labels))) < len(labels):
        raise DataError(f"a file's labels are read in any case and spacing, so two of {labels} cannot be told apart")
    return scoring.scorer_for(replace(file, interface=interface, fields=fields, labels=()))


def _labels_in(file: LabelledFile, *, several: bool) -> list[str]:
    found: dict[str, str] = {}
    for cell in map(unpacked, file.labels):
        names = cell if isinstance(cell, list) else re.split(r"[,;|]", as_text(cell)) if several else [cell]
        kept = (file.label_map(each) for each in names if each == each and not file.label_map.leaves_out(each))
        for name in filter(None, (as_text(each).strip() for each in kept)):
            found.setdefault(folded(name), name)
        if len(found) > _MOST_FOUND:
            raise DataError(
                f"{file.columns.label!r} has over {_MOST_FOUND} labels; name those to try with --labels A,B"
            )
    if not found or any(number_in(name) is not None for name in found):
        has = "only numbers for labels" if found else "none"
        raise DataError(f"the round has no 'candidate_labels' and the file has {has}; name them with --labels A,B")
    return sorted(found.values())
