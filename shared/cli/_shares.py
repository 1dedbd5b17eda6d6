"""Shares on the command line, written as 0.95 or 95%."""

import math
from argparse import ArgumentTypeError

from ..pipelines.scorer import number_in


def share_in(text: str) -> float:
    """NaN for what is no number, so that it fails every check of its range."""
    number = number_in(text.removesuffix("%"))
    return math.nan if number is None else round(number / (100 if text.endswith("%") else 1), 12)


def share_as_limit(text: str) -> float:
    if not 0 <= (share := share_in(text)) < 1:  # "1" is meant as one point far more often than as everything
        raise ArgumentTypeError(f"{text!r} is not a share; write one point as 0.01 or 1%")
    return share


def share_of_traffic(text: str) -> float:
    share = share_in(text)
    if not (0 < share < 1 or (share == 1 and text.endswith("%"))):  # "1" may as well be meant as 1%
        raise ArgumentTypeError(f"{text!r} is not a share above 0 and up to 100%; write a tenth as 10% or 0.1")
    return share


def split_label(text: str) -> tuple[str, str]:
    """The sides of LABEL=SHARE. A label may hold "=" itself."""
    label, _, share = text.rpartition("=")
    return label.strip(), share.strip()
