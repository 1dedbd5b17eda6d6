"""Finding the columns to read, by their usual names or by the user's flags."""

import re
from collections.abc import Sequence

from ..errors import DataError
from ..pipelines.scorer import Columns, TextColumns, as_text, folded
from .rows import Row
from .table import Table

_MOST_LISTED = 12
_SURROGATE = re.compile("[\ud800-\udfff]")


def texts_in(row: Row, columns: Columns) -> list[str]:
    """The row's text, after its context if there is one."""
    if row.problem:
        raise DataError(row.problem)
    texts = []
    for column in filter(None, (columns.context, columns.text)):
        if column in row.not_text:
            raise DataError(f"{column!r} holds {row.not_text[column]}")
        value = row.cells.get(column)
        is_list = isinstance(value, list) and columns.lists and column == columns.text
        if not (is_list or isinstance(value, str | int | float)) or value != value or not as_text(value).strip():
            raise DataError(f"{column!r} holds no text")
        if found := _SURROGATE.search(text := as_text(value)):
            raise DataError(f"{column!r} has a lone surrogate at character {found.start()}; remove it")
        texts.append(text)
    return texts


def names_in(shapes: Sequence[TextColumns]) -> list[str]:
    return [name for shape in shapes for name in (*shape.text, *shape.context)]


def find_texts(table: Table, shapes: Sequence[TextColumns], flags: Columns | None) -> Columns:
    """`flags` is None where the user has none to pass."""
    text = named(table, flags.text, "--text-column") if flags and flags.text else None
    context = named(table, flags.context, "--context-column") if flags and flags.context else None
    usual = next((shape for shape in shapes if not shape.context), shapes[0])
    if text and (context or not usual.context):
        known = [shape for shape in shapes if text in _matching(table, shape.text)]
        return Columns(text, context, lists=any(shape.lists for shape in known or shapes))
    for shape in shapes:
        texts = [text] if text else _matching(table, shape.text, but=context)
        contexts = [context] if context else _matching(table, shape.context, but=text)
        if texts and (contexts or not shape.context):
            found = _only(table, texts, "--text-column"), _only(table, contexts, "--context-column")
            return Columns(*found, lists=shape.lists)
    missing = {
        flag: names[0]
        for flag, names, given in (("--text-column", usual.text, text), ("--context-column", usual.context, context))
        if names and not given and not _matching(table, names, but=text or context)
    }
    advice = "Rename a column" + (f", or pass {' and '.join(f'{flag} NAME' for flag in missing)}" if flags else "")
    if flags and table.format in ("csv", "tsv") and not usual.context:
        advice += ". If it is a text a line with no header, pass --format text"
    raise DataError(
        f"{table.name} has no column {' or '.join(map(repr, missing.values()))}; {_listing(table)}. {advice}"
    )


def find_label(table: Table, choices: Sequence[Sequence[str]], flag: str | None, texts: Columns) -> str | None:
    """The one column that has a name from the earliest of `choices`. An empty flag means no labels."""
    if flag is not None:
        return named(table, flag, "--label-column") if flag else None
    found = next(filter(None, (_matching(table, names) for names in choices)), [])
    return _only(table, [each for each in found if each not in (texts.text, texts.context)], "--label-column")


def named(table: Table, name: str, flag: str) -> str:
    column = name if name in table.columns else _only(table, _matching(table, [name]), flag)
    if column is None:
        raise DataError(f"{flag}: {table.name} has no column {name!r}; {_listing(table)}")
    return column


def _matching(table: Table, names: Sequence[str], but: str | None = None) -> list[str]:
    wanted = set(map(folded, names))
    return [column for column in table.columns if folded(column) in wanted and column != but]


def _only(table: Table, found: list[str], flag: str) -> str | None:
    if len(found) > 1:
        raise DataError(f"{table.name} has both {' and '.join(map(repr, found))}; choose one with {flag} NAME")
    return found[0] if found else None


def _listing(table: Table) -> str:
    names = ", ".join(repr(name[:40]) for name in table.columns[:_MOST_LISTED])
    return f"its columns are {names}{', ...' * (len(table.columns) > _MOST_LISTED)}"
