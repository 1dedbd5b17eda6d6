"""Opening a file of texts for a mode, and choosing its scorer."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..archive.record import Record
from ..pipelines import mode_named
from ..pipelines.scorer import Columns, LabelledFile, LabelMap, Scorer, folded
from ..tables.columns import find_label, find_texts, names_in
from ..tables.table import Table
from ..terminal import printable, say


def open_table(mode_name: str, path: Path, flags: Columns, **options: str | None) -> tuple[Table, Columns]:
    """This needs no model, so a wrong file is refused before a build or a load. `options` are `Table`'s."""
    mode = mode_named(mode_name)
    table = Table(path, [*names_in(mode.text_columns), *filter(None, (flags.text, flags.context))], **options)
    texts = find_texts(table, mode.text_columns, flags)
    # Beside one text, "score" is more often a rating or another model's output than the label.
    choices = (["label"], mode.label_columns, ["score"] if texts.context else [])
    label = find_label(table, choices, flags.label, texts)
    return table, replace(texts, label=label, wants_label=flags.label != "")


def scorer_for(
    record: Record,
    table: Table,
    columns: Columns,
    fields: Mapping[str, Any] | None = None,
    label_map: Mapping[str, str] | None = None,
) -> Scorer:
    """`fields` join every request."""
    fields, mapped = fields or {}, LabelMap(label_map)
    if columns.label:
        _settle_class_names(table, columns.label, fields.get("candidate_labels") or record.interface.labels, mapped)
    labels = (row.cells.get(columns.label) for row in table) if columns.label else ()
    file = LabelledFile(record.interface, columns, table.columns, labels, fields, mapped)
    return mode_named(record.mode).scorer(file)


def _settle_class_names(table: Table, column: str, own: list[str], mapped: LabelMap) -> None:
    """A data set may number the round's labels in another order, or number them alike and name them otherwise."""
    theirs = table.reader.class_names(column)
    if any(name in mapped for name in theirs):
        table.reader.use_class_names(column)
        return
    if not theirs or len(own) == 1 or any(at in mapped for at in range(len(theirs))):
        return
    places = {folded(name): at for at, name in enumerate(own)}
    is_moved = any(places.get(folded(name), at) != at for at, name in enumerate(theirs))
    if len(theirs) != len(own) or is_moved or places.keys() == set(map(folded, theirs)):
        table.reader.use_class_names(column)
    else:
        pairs = ", ".join(f"{name} is {ours}" for name, ours in zip(theirs, own, strict=True))
        say(printable(f"{table.name} has other names for its labels, so they are matched by number: {pairs}"))
