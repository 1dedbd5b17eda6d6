"""Shares on the command line, written as 0.95 or 95%."""

import math

from ..pipelines.scorer import number_in


def share_in(text: str) -> float:
    """NaN for what is no number, so that it fails every check of its range."""
    number = number_in(text.removesuffix("%"))
    return math.nan if number is None else round(number / (100 if text.endswith("%") else 1), 12)


def split_label(text: str) -> tuple[str, str]:
    """The sides of LABEL=SHARE. A label may hold "=" itself."""
    label, _, share = text.rpartition("=")
    return label.strip(), share.strip()
