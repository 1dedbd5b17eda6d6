"""Two rounds over the traffic on which one shadowed the other. Both replies were stored, so nothing runs again."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...archive.record import Record
from ...errors import DataError
from ...examples.records import Example
from ...examples.rows import takes_label
from ...pipelines.activations import Doubles
from ...pipelines.metrics import Metrics, counted
from ...pipelines.scorer import Columns, LabelledFile, Prediction, Scorer, Verdict, as_text
from ...server.traffic.answers import Answer, answers_in, disagree, drift
from ...tables.rows import Row
from ...terminal import printable
from ..score.running import Result
from .comparison import Changes
from .findings import Findings
from .limits import Limits

_TEXT = "\0text"
"""The column of a row's text. Its others are the request's fields."""
_LIST_FIELDS = ("inputs", "input", "sentences", "dataset_samples")
_TEXT_FIELDS = ("comment", "query", "question", "hypothesis", "text", "statement", *_LIST_FIELDS)
_MOST_LABELS = 50
_WORDS = {
    "vector": ("cosine distance between the two rounds' vectors", "a vector whose cosine to the old one is under 0.99"),
    "spans": ("share of a text's spans that differ", "other spans"),
    "other": ("largest change in a score", "another answer"),
}


@dataclass(frozen=True, kw_only=True)
class _Stored(Prediction):
    answer: Answer


class _Answers(Scorer):
    """For replies to any route, which have been given already and have no true label."""

    def __init__(self, record: Record) -> None:
        super().__init__(LabelledFile(record.interface, Columns(_TEXT), [], ()))
        has_spans = record.mode in ("token_classification", "entity_linking")
        kind = "vector" if record.mode.endswith("embedding") else "spans" if has_spans else "other"
        self.drift_name, self.change_name = _WORDS[kind]  # type: ignore[misc]
        if kind == "other" and record.interface.labels:
            self._plotted = record.interface.labels[-1].casefold() if len(record.interface.labels) <= 2 else None
            self.plotted_name = f"score of {self._plotted or 'the label that the baseline put first'}"

    def request(self, texts: list[str]) -> Any:
        raise DataError("stored traffic is not run again")

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        raise DataError("traffic has no labels")

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        return {}

    def read(self, reply: Answer) -> Prediction:
        passed = f" (passed: {', '.join(sorted(reply.passed)) or 'none'})" if reply.passed is not None else ""
        return _Stored({}, reply.shown + passed, answer=reply)

    def drift(self, first: Prediction, second: Prediction) -> float:
        return drift(*_answers_of(first, second))

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return disagree(*_answers_of(first, second))

    def plotted(self, first: Prediction, second: Prediction) -> tuple[float, float]:
        before, after = (each.scores for each in _answers_of(first, second))
        name = self._plotted if self._plotted in before else max(before, key=before.__getitem__, default=None)
        return before.get(name, 0), after.get(name, 0)


def _answers_of(*predictions: Prediction) -> list[Answer]:
    return [each.answer for each in predictions if isinstance(each, _Stored)]


class ShadowTraffic(Changes):
    """A row is one text, and a request may have several. Its line is the id of the stored pair."""

    def __init__(self, baseline: Record, candidate: Record, *, slice_column: str | None, examples: int) -> None:
        super().__init__(baseline, candidate, _Answers(baseline), slice_column=slice_column, examples=examples)
        self.requests = self.of_other_builds = self.for_review = self.not_for_review = 0
        self.labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """For each label, the sums that `shifts` is made from."""
        self._digests = baseline.digest, candidate.digest

    def read(self, pairs: Iterable[Example]) -> None:
        for pair in pairs:
            details = pair.details or {}
            if (details.get("digest"), details.get("other_digest")) != self._digests:
                self.of_other_builds += 1
            else:
                self._read(pair, is_answered=details.get("other_status") == 200)
        if not self.whole.rows:
            raise DataError(self._why_empty())

    def shifts(self) -> dict[str, dict[str, float]]:
        """By label, in each round: its share of the answers, and its mean score."""
        return {
            label: {name: sums[name] / sums["rows"] for name in ("share", "other_share", "score", "other_score")}
            for label, sums in self.labels.items()
        }

    def _read(self, pair: Example, *, is_answered: bool) -> None:
        before = answers_in(pair.mode, pair.reply)
        after = answers_in(pair.mode, pair.other_reply) if is_answered else []
        self.requests += bool(before)
        self.for_review += bool(pair.differs and takes_label(pair))
        self.not_for_review += bool(pair.differs and not takes_label(pair))
        fields = {**(pair.details or {}), **(pair.request if isinstance(pair.request, dict) else {})}
        for at, (text, first) in enumerate(zip(_texts_in(pair.request, len(before)), before, strict=True)):
            row = Row(pair.id, fields | {_TEXT: text.strip() or "(blank)"})
            if len(after) == len(before):
                second = Result(self.scorer.read(after[at]))
                self._add_labels(first, after[at])
            else:
                second = Result(error=as_text(pair.other_reply)[:200])
            results = Result(self.scorer.read(first)), second
            for side, result in zip(self.sides, results, strict=True):
                side.tally.add(row, result)
            self._add(row, *results)
            self._check_slices(self.slices)

    def _add_labels(self, first: Answer, second: Answer) -> None:
        for label in first.scores if first.kind in ("label", "number") else ():
            if label in second.scores and (label in self.labels or len(self.labels) < _MOST_LABELS):
                sums: dict[str, Any] = {"rows": 1, "share": self._gives(first, label), "score": first.scores[label]}
                sums |= {"other_share": self._gives(second, label), "other_score": second.scores[label]}
                self.labels[label].update(sums)

    def _gives(self, answer: Answer, label: str) -> bool:
        if answer.passed is not None and self.sides[0].record.interface.decides_each_label:
            return label in answer.passed
        return answer.shown.casefold() == label

    def _why_empty(self) -> str:
        baseline, candidate = (side.name for side in self.sides)
        if failure := self.sides[1].tally.first_failure:
            return printable(f"{candidate} refused every request that it shadowed. On {failure}")
        builds = f" ({counted(self.of_other_builds, 'request')} met other builds)" if self.of_other_builds else ""
        return (
            f"the store of examples has no traffic on which {candidate} shadowed {baseline}{builds}. "
            f"Gather some with `roundserve promote {candidate} --shadow`, or give a FILE of texts."
        )


def _texts_in(request: Any, count: int) -> list[str]:
    """A text for each answer, to show. Where the request has no list that fits, each gets all that it has."""
    if isinstance(request, dict):
        found = next((request[name] for name in _TEXT_FIELDS if request.get(name)), None)
        if isinstance(found, str) and isinstance(context := request.get("context"), str) and context:
            return [f"{found} ({context})"] * count
        return [as_text(request)] * count if found is None else _texts_in(found, count)
    if isinstance(request, list) and len(request) == count:
        return [_texts_in(each, 1)[0] for each in request]
    return [as_text(request)] * count


class ShadowFindings(Findings):
    is_timed = False
    place = "id"

    def __init__(self, traffic: ShadowTraffic, limits: Limits) -> None:
        super().__init__(traffic, "shadow traffic", limits)
        self._traffic = traffic

    def summary(self) -> list[str]:
        traffic = self._traffic
        sentences = [
            f"The rounds agree on {1 - self.changed_share:.1%} of {counted(self.whole.rows, 'row')}, "
            f"from {counted(traffic.requests, 'live request')}.",
            self._changes(),
        ]
        if traffic.for_review:
            sentences.append(f"Put up for review in the playground: {counted(traffic.for_review, 'disagreement')}.")
        return sentences

    def warnings(self) -> list[str]:
        notes = [
            (self._traffic.of_other_builds, "met another build of one of the rounds, and are left out"),
            (self._traffic.not_for_review, "with a disagreement cannot be reviewed, which takes one text and a label"),
        ]
        own = [f"{counted(count, 'request')} {note}" for count, note in notes if count]
        return [*(each.replace(" on line ", " on id ", 1) for each in super().warnings()), *own]

    def shifts_table(self) -> list[list[str]]:
        before, after = self.baseline.name, self.candidate.name
        formats = {"share": ".1%", "other_share": ".1%", "score": ".4f", "other_score": ".4f"}
        rows = [
            [
                label,
                *(format(each[name], formats[name]) for name in formats),
                f"{each['other_score'] - each['score']:+.4f}",
            ]
            for label, each in self._traffic.shifts().items()
        ]
        header = ["label", f"share in {before}", f"in {after}", f"mean score in {before}", f"in {after}", "shift"]
        return [header, *rows] if rows else []

    def as_json(self) -> dict[str, Any]:
        traffic = self._traffic
        labels = {
            label: {name: {"before": each[name], "after": each[f"other_{name}"]} for name in ("share", "score")}
            for label, each in traffic.shifts().items()
        }
        counts = {name: getattr(traffic, name) for name in ("requests", "of_other_builds", "for_review")}
        return super().as_json() | {"shadow": {**counts, "agreement": 1 - self.changed_share, "labels": labels}}
