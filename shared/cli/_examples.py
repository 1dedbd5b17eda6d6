"""Stored examples as a person, or a program, wants to read them."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..examples import labels
from ..examples.records import DOWNLOAD_FORMAT, Example, Label, Rule, Summary
from ..terminal import table

if TYPE_CHECKING:
    from ..examples.export import Exported

# Fixed widths, so that a line is printed before the next is read.
_LINE = "{:>8}  {:16}  {:16}  {:12}  {:10}  {:6}  {:16}  {}"
HEADER = _LINE.format("ID", "TIME (UTC)", "ROUND", "BY", "STATUS", "FOOLED", "LABEL", "TEXT")
_FAR_FROM_ITS_SHARE = 0.1


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def one_line(text: str, most: int) -> str:
    """With line ends, controls and marks of direction spelled out, so that no text passes for another row."""
    text = text if len(text) <= most else text[: most - 3] + "..."
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_line(example: Example) -> str:
    texts = labels.texts_of(example.mode, example.request)
    return _LINE.format(
        example.id,
        time.strftime("%Y-%m-%d %H:%M", time.gmtime(example.created_at)),
        example.round_name,
        one_line(example.author or f"({example.source})", 40),
        example.status,
        {True: "yes", False: "no", None: "-"}[example.fooled],
        one_line(_label(example.label), 40),
        one_line(texts[0] if texts else json.dumps(example.request, ensure_ascii=False), 80),
    )


def _label(label: Label | None) -> str:
    if isinstance(label, list):
        return ", ".join(label) or "(none)"
    return "-" if label is None else labels.answer_text(label) or "(no answer)"


def as_json(example: Example) -> dict[str, Any]:
    """A line of a download, with all else that the store knows."""
    other = None if example.other_round is None else f"{example.task}/r{example.other_round}"
    row = {"format": DOWNLOAD_FORMAT, "id": example.id, **vars(example), "round": example.round_name}
    return row | {"other_round": other, "reviews": list(map(vars, example.reviews))}


def statistics(found: Sequence[tuple[str, Summary]], rule: Rule) -> str:
    counts = ("total", "failed", "unlabelled", "pending", "disputed", "validated", "fooled", "validated_fooled")
    rows = [["ROUND", "KIND", *(name.upper().replace("_", " ") for name in counts), "VALIDATED ERROR RATE"]]
    for kind, each in found:
        rate = "-" if each.validated_error_rate is None else f"{each.validated_error_rate:.1%} of {each.judged:,}"
        rows.append([f"{each.task}/r{each.round}", kind, *(f"{getattr(each, name):,}" for name in counts), rate])
    return (
        f"{table(rows)}\n\n{rule}\nThe rate is the share of labelled examples that fooled the round and are validated."
    )


def export_notes(result: "Exported", shares: Mapping[str, float]) -> Iterator[str]:
    if result.duplicates:
        yield f"Left out {counted(result.duplicates, 'duplicate')}."
    for reason, those in result.left_out.items():
        ids = ", ".join([*map(str, those.ids), *["..."] * (those.count > len(those.ids))])
        yield f"Left out {counted(those.count, 'example')} because {reason}: {ids}"
    total = sum(result.splits.values())
    grouped = (
        f"Examples that share a person or a passage stay together, and these form {counted(result.groups, 'group')}"
    )
    if missing := [name for name, share in shares.items() if share and name not in result.splits]:
        yield f"{grouped}: too few to fill every split, so there is no {' or '.join(missing)} file."
    elif any(abs(size / total - shares[name]) > _FAR_FROM_ITS_SHARE for name, size in result.splits.items()):
        yield f"{grouped}, so the splits are far from the shares that you asked for."
