"""Finding the columns to read, by their usual names or by the user's flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .rows import DataError, Row, as_text, folded
from .table import Table

_MOST_LISTED = 12


class Shape(NamedTuple):
    """Names that a file's text columns may have. In a list of shapes, the first that fits wins."""

    text: tuple[str, ...]
    context: tuple[str, ...] = ()


SINGLES = (
    Shape(("text",)),
    Shape(("hypothesis", "statement", "sentence")),
    Shape(("review", "review_text", "comment", "comment_text", "tweet", "message", "content", "body", "input")),
)
PAIRS = (Shape(("text_pair",), ("text",)), Shape(("sentence2", "text2"), ("sentence1", "text1")))
PREMISES = (
    Shape(("hypothesis",), ("premise", "context")),
    *PAIRS,
    Shape(("text", "statement"), ("premise", "context")),
)
_PASSAGES = ("context", "passage", "paragraph")
QUESTIONS = (Shape(("question", "query"), _PASSAGES), Shape(("hypothesis",), _PASSAGES))


@dataclass(frozen=True)
class Columns:
    """The columns in use. As the user's flags, any of them may be missing."""

    text: str | None = None
    context: str | None = None
    """The premise, the passage, or the first text of a pair."""
    label: str | None = None

    def texts(self, row: Row) -> list[str]:
        """The row's text, after its context if there is one."""
        if row.problem:
            raise DataError(row.problem)
        texts = []
        for column in filter(None, (self.context, self.text)):
            value = row.cells.get(column)
            if not isinstance(value, str | int | float) or value != value or not as_text(value).strip():
                raise DataError(f"{column!r} holds no text")
            texts.append(as_text(value))
        return texts


def names_in(shapes: Sequence[Shape]) -> list[str]:
    return [name for shape in shapes for name in (*shape.text, *shape.context)]


def find_texts(table: Table, shapes: Sequence[Shape], flags: Columns | None) -> Columns:
    """`flags` is None where the user has none to pass."""
    text = named(table, flags.text, "--text-column") if flags and flags.text else None
    context = named(table, flags.context, "--context-column") if flags and flags.context else None
    usual = next((shape for shape in shapes if not shape.context), shapes[0])
    if text and (context or not usual.context):
        return Columns(text, context)
    for shape in shapes:
        texts = [text] if text else _matching(table, shape.text, but=context)
        contexts = [context] if context else _matching(table, shape.context, but=text)
        if texts and (contexts or not shape.context):
            return Columns(_only(table, texts, "--text-column"), _only(table, contexts, "--context-column"))
    missing = {
        flag: names[0]
        for flag, names, given in (("--text-column", usual.text, text), ("--context-column", usual.context, context))
        if names and not given and not _matching(table, names, but=text or context)
    }
    mend = "Rename a column" + (f", or pass {' and '.join(f'{flag} NAME' for flag in missing)}" if flags else "")
    if flags and table.header and not usual.context:
        mend += ". If it is a text a line with no header, pass --format text"
    raise DataError(f"{table.name} has no column {' or '.join(map(repr, missing.values()))}; {_listing(table)}. {mend}")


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
