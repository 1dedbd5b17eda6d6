"""The contract of a scorer: all that `score` and `compare` need to know about one kind of task."""

import ast
import json
import math
import re
import unicodedata
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from ..archive.record import Interface
from ..errors import DataError
from .activations import Doubles
from .metrics import Confusion, LabelCounts, Metrics, Outcome, correlations

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*"""
_WITHOUT_COMMAS = re.compile(rf"\[\s*(?:(?:{_ITEM})\s+)*(?:{_ITEM})\s*\]")


class TextColumns(NamedTuple):
    """Names that a file's columns of texts may have."""

    text: tuple[str, ...]
    context: tuple[str, ...] = ()
    lists: bool = False
    """Whether a cell of the text's column may hold a list of texts. The scorer then gets it as JSON."""


SINGLES = (
    TextColumns(("text",)),
    TextColumns(("hypothesis", "statement", "sentence")),
    TextColumns(("review", "review_text", "comment", "comment_text", "tweet", "message", "content", "body", "input")),
)
PAIRS = (TextColumns(("text_pair",), ("text",)), TextColumns(("sentence2", "text2"), ("sentence1", "text1")))


@dataclass(frozen=True)
class Columns:
    """The columns in use. As the user's flags, any of them may be missing."""

    text: str | None = None
    context: str | None = None
    """The premise, the passage, or the first text of a pair."""
    label: str | None = None
    lists: bool = field(default=False, repr=False)
    wants_label: bool = field(default=True, repr=False)
    """False if the user said that there is none."""


LEFT_OUT = "-"
"""In a `LabelMap`, what a name means that should not count."""


class LabelMap:
    """The round's label for each of a file's names. It is applied once, so two names can trade places."""

    def __init__(self, pairs: Mapping[str, str] | None = None) -> None:
        self.pairs = dict(pairs or {})
        self._by_key: dict[str | float, str] = {}
        for name, label in self.pairs.items():
            if self._by_key.setdefault(self.key(name), label) != label:
                raise DataError(f"--label-map gives {name!r} two meanings; names are read in any case and spacing")

    @staticmethod
    def key(name: Any) -> str | float:
        """A spreadsheet may save 1 as 1.0."""
        number = None if isinstance(name, bool) else number_in(name)
        return folded(as_text(name)) if number is None else number

    def __bool__(self) -> bool:
        return bool(self.pairs)

    def __contains__(self, name: Any) -> bool:
        return bool(self) and self.key(name) in self._by_key

    def __call__(self, name: Any) -> Any:
        return self._by_key[self.key(name)] if name in self else name

    def leaves_out(self, name: Any) -> bool:
        return name in self and self(name) == LEFT_OUT


@dataclass(frozen=True)
class LabelledFile:
    """A file to score, and the round that will score it."""

    interface: Interface
    columns: Columns
    all_columns: list[str]
    labels: Iterable[Any]
    """The cells of the label column, read when they are asked for."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """What the user adds to every request."""
    label_map: LabelMap = field(default_factory=LabelMap)


@dataclass(frozen=True)
class Prediction:
    cells: dict[str, Any]
    """What is added to the row."""
    shown: str
    """The answer in a few words."""
    values: Sequence[float] = ()
    """The numbers whose drift between two rounds is measured."""
    truncated: bool | None = None
    """None where the reply does not say."""
    passed: Sequence[bool] = ()
    """For a classifier, whether each label reached its threshold."""
    gist: Sequence[str] | None = None
    """The answer without the text's own spelling and offsets, if it has those. `probe` compares this."""


@dataclass(frozen=True)
class Verdict:
    """A prediction held against the row's label."""

    outcome: Outcome
    truth: str
    merit: float | None = None
    """A row is fixed if this rises from one round to the next. None where no single row is right or wrong."""
    cells: dict[str, Any] = field(default_factory=dict)
    """What is added to the row."""
    is_mistake: bool | None = None
    """None where no single row is right or wrong."""
    gravity: float = 0.0
    """Of a mistake. The gravest are shown first; `Scorer.gravity_name` says what this is."""
    target: int | None = None
    """What an insight into the mistake should explain, if not the round's own choice."""


class NothingToJudge(DataError):
    """A label that was read, and by which no answer is better than another."""


class Scorer(ABC):
    prediction_columns: Sequence[str]
    verdict_columns: ClassVar[Sequence[str]] = ()
    plotted_name: str | None = None
    """What `plotted` gives. None if no one number from 0 to 1 sums a prediction up."""
    drift_name: ClassVar[str] = "largest change in a probability"
    change_name: ClassVar[str] = "another answer"
    """Completes "... rows get"."""
    gravity_name: ClassVar[str] = "confidence"
    label_unit: ClassVar[str] = "rows"
    """What `label_counts` counts."""
    counts_other_labels: ClassVar[bool] = False
    """Whether a label that the round lacks is judged as missed, and not as unreadable."""

    def __init__(self, file: LabelledFile) -> None:
        self.columns, self.fields, self.label_map = file.columns, file.fields, file.label_map
        self.labelled = file.columns.label is not None
        self._label_names = file.interface.labels

    @property
    def label_names(self) -> list[str]:
        """The labels that have a precision and a recall."""
        return self._label_names

    @abstractmethod
    def request(self, texts: list[str]) -> Any:
        """The body that a client would send for one row."""

    def request_for(self, texts: list[str], cells: Mapping[str, Any]) -> Any:
        """To override where a request takes more of the row than its texts."""
        return self.request(texts)

    @abstractmethod
    def read(self, reply: Any) -> Prediction: ...

    @abstractmethod
    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        """Raises `DataError` for a label that it cannot read."""

    @abstractmethod
    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics: ...

    def label_in(self, cells: Mapping[str, Any]) -> Any:
        """None for a row that has no label."""
        value = cells.get(self.columns.label) if self.columns.label else None
        return None if is_blank(value) or self.label_map.leaves_out(value) else value

    def names_in(self, label: Any) -> list[Any]:
        """The names of labels in what `label_in` gave, as the file spells them."""
        return []

    def meaning(self, name: Any) -> str | None:
        """The label that a name stands for with no `LabelMap`. None if it is not one."""
        return None

    def choices(self) -> str | None:
        """Completes "... must be", of a name that has a `meaning`. None where labels have no names to map."""
        return None

    def why_unlabelled(self) -> str:
        """How the user can point to the labels, where none were found. Empty where rows have none."""
        return "name it with --label-column NAME"

    def as_own(self, names: Sequence[str]) -> list[str]:
        """Another round's labels in this one's words, where the map tells how it was renamed."""
        if not self.label_map or set(map(str.casefold, names)) == set(map(str.casefold, self.label_names)):
            return list(names)
        return [(name in self.label_map and self.meaning(self.label_map(name))) or name for name in names]

    def label_counts(self, outcomes: Doubles, counts: Doubles) -> dict[str, LabelCounts]:
        """Empty where the mode is not scored by label. A label that never occurs may be missing."""
        return {}

    def confusion(self, outcomes: Doubles, counts: Doubles) -> Confusion | None:
        """None unless each row has exactly one label."""
        return None

    def drift(self, first: Prediction, second: Prediction) -> float:
        changes = (abs(a - b) for a, b in zip(first.values, second.values, strict=True))
        return max(changes, default=float(first.shown != second.shown))

    def plotted(self, first: Prediction, second: Prediction) -> tuple[float, float]:
        return first.values[-1], second.values[-1]

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return first.shown != second.shown


class Graded(Scorer):
    """The prediction is a number, judged by how well it follows the labels' scores."""

    drift_name = "change in the score"
    change_name = "a score that differs by over 0.05"

    @property
    def label_names(self) -> list[str]:
        return []

    def names_in(self, label: Any) -> list[Any]:
        return [label]

    def meaning(self, name: Any) -> str | None:
        return None if number_in(name) is None else as_text(name)

    def choices(self) -> str | None:
        return "a number"

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        true = number_in(self.label_map(label))
        if true is None:
            raise bad_label(label, "a number such as 4.5")
        # Rounding bounds the number of distinct outcomes, and with it the memory.
        return Verdict((true, round(prediction.values[0], 4)), as_text(label))

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        return correlations(outcomes, counts)

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return self.drift(first, second) > 0.05


def folded(name: str) -> str:
    """The form in which names are matched, so that ``Text Pair`` is ``text_pair``."""
    return re.sub(r"(?<=\w)[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold().strip())


def one_line(text: str, most: int | None = None) -> str:
    text = " ".join(text.split())
    return text if most is None or len(text) <= most else text[: most - 3] + "..."


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_blank(cell: Any) -> bool:
    """pandas writes NaN for a cell with nothing in it."""
    return cell != cell or not as_text(cell).strip()


def unpacked(label: Any) -> Any:
    """A list or object that a CSV cell holds, as JSON or as Python or numpy prints it; anything else as it is."""
    if not (isinstance(label, str) and (text := label.strip()).startswith(("[", "{"))):
        return label
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if _WITHOUT_COMMAS.fullmatch(text):  # Python would join its strings into one
        text = f"[{','.join(re.findall(_ITEM, text))}]"
    unreadable = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
    with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
        return json.loads(json.dumps(ast.literal_eval(text)))
    return label


def words_in(cell: Any, may_be_list: bool) -> list[str]:
    """The items of a cell that holds a list of words. A plain text counts as one."""
    words = unpacked(cell) if may_be_list else cell
    return list(map(as_text, words)) if isinstance(words, list) else [as_text(cell)]


def number_in(label: Any) -> float | None:
    try:
        number = float(label)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def one_of(names: Sequence[str]) -> str:
    return f"one of {', '.join(names[:20])}{', ...' * (len(names) > 20)}"


def bad_label(label: Any, expected: str) -> DataError:
    return DataError(f"the label {as_text(label)[:60]!r} is not {expected}")
