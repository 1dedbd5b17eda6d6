"""Reads one text or many, whole or in windows, and gives scores by label."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar

from ... import dynabench, fields
from ...archive.record import Labelling
from ...errors import BuildError, InvalidField
from ...models.spec import Head, ModelSpec
from ...models.tokens import Floats, Tokens
from ...models.windows import DEFAULT_OVERLAP, MOST_OVERLAP, extent, in_windows
from ...schema import bounded
from ..activations import FUNCTIONS, FunctionName, function_for
from ..base import Builder, Job, Pipeline, Reply, Round, run_together
from ..insight import InsightOptions
from ..job import Field, Origin
from .calibration import Calibration
from .decisions import Decider, Decision
from .labels import Labels, renamed

_BULK_FIELDS = ("text", "text_pair")


@dataclass(frozen=True)
class Settings:
    labels: list[str] | None = None
    rename: dict[str, str] = field(default_factory=dict)
    """The round's names for the checkpoint's labels. Every other key uses the new ones."""
    function_to_apply: FunctionName | None = None
    thresholds: dict[str, float] = field(default_factory=dict)
    window_label: str | None = None
    """Turns windows on: a reply is that of the window which scores highest on this label."""
    window_overlap: float = bounded(DEFAULT_OVERLAP, least=0, most=MOST_OVERLAP)
    attributes: dict[str, str] = field(default_factory=dict)
    """The label behind each of Perspective's attributes."""
    languages: list[str] = field(default_factory=lambda: ["en"])
    """Those that the model reads, for Perspective's clients."""
    harmless_labels: list[str] | None = None
    """Those that never flag a text for OpenAI's moderations. By default their names tell."""
    calibration: dict[str, Any] | None = None
    """A `Calibration`, which has a format of its own."""

    def __post_init__(self) -> None:
        self.fitted()  # a mistake in it shows where any other key's does

    def fitted(self) -> Calibration | None:
        return None if self.calibration is None else Calibration.read(self.calibration)

    def decider(self, spec: ModelSpec) -> Decider:
        function = self.function_to_apply or function_for(spec)
        decider = Decider.of(Labels.match(self.labels, renamed(spec.labels, self.rename)), function, self.thresholds)
        return decider.under(fitted) if (fitted := self.fitted()) else decider


@dataclass(frozen=True)
class Windows:
    """How one text or pair goes through the model: whole, unless the round reads in windows."""

    windows: list[Tokens]
    source: int = 0
    """Which text of a pair the windows move over."""


@dataclass(kw_only=True)
class ClassificationJob(Job):
    inputs: list[Tokens] = field(init=False)
    encoded: list[Windows]

    def __post_init__(self) -> None:
        self.inputs = [window for text in self.encoded for window in text.windows]
        self._numbers = [number for number, text in enumerate(self.encoded) for _ in text.windows]

    def origin(self, at: int) -> Origin:
        return Origin(self._numbers[at])

    def note(self, decision: Decision) -> None:
        self.predicted.append(decision.label)
        self.passed += decision.passed
        self.scores.append(decision.score)


@dataclass(kw_only=True)
class SingleJob(ClassificationJob):
    texts: dict[str, str]
    """By the name of the request's field, in the order that the model reads them."""
    target: int | None = None
    options: InsightOptions = field(default_factory=InsightOptions)

    def origin(self, at: int) -> Origin:
        return Origin(0, list(map(Field, self.texts)))


@dataclass(kw_only=True)
class BulkJob(ClassificationJob):
    function: str | None
    top_k: int | None


class Classification(Pipeline[Settings, SingleJob | BulkJob]):
    settings_type = Settings
    signs = signs_for_dynabench = takes_inputs = True
    input_keys = frozenset(_BULK_FIELDS)
    example: ClassVar[Mapping[str, Any]] = {"context": "", "hypothesis": "It is a good day", "insight": False}
    text_fields: ClassVar[Sequence[Sequence[str]]] = (("hypothesis", "text", "statement"),)
    """For each text that the model reads, the names that a request may give it."""

    @classmethod
    def build(cls, builder: Builder, settings: Settings) -> None:
        config = builder.config

        def check(own: list[str]) -> None:
            if config.num_labels not in (None, len(own)):
                raise BuildError(f"'num_labels' is {config.num_labels} but the checkpoint has {len(own)}: {own}")
            labels = Labels.match(settings.labels, renamed(own, settings.rename))
            if len(set(labels.names)) < len(own):
                raise BuildError(
                    f"the checkpoint's outputs {own} share a name, so neither a reply nor a threshold could tell them "
                    "apart; give each its own, in that order, under 'labels'"
                )
            if len({labels.named_by("thresholds", name) for name in settings.thresholds}) < len(settings.thresholds):
                raise BuildError("'thresholds' names a label twice, in another case; keep one")
            for label in settings.attributes.values():
                labels.named_by("attributes", label)
            for label in settings.harmless_labels or ():
                labels.named_by("harmless_labels", label)
            if settings.window_label is not None:
                labels.named_by("window_label", settings.window_label)

        model = builder.add_model(config.model_name, Head.SEQUENCE, pairs=len(cls.text_fields) == 2, check=check)
        decider = settings.decider(model.spec)
        if fitted := settings.fitted():
            fitted.check_promises(decider.labels, decider.thresholds)
        if decider.function == "none" and config.signature == dynabench.SCHEME:
            raise BuildError(f"{dynabench.SCHEME} signs probabilities and this round gives raw scores; leave it out")
        if model.engine.exact and len(decider.labels.names) == 1 and not decider.thresholds:
            raise BuildError(f"{config.precision} checks decisions and one raw score makes none; use int8 or bf16")

    @classmethod
    def labelling(cls, settings: Settings, spec: ModelSpec) -> Labelling:
        decider = settings.decider(spec)
        is_independent = decider.function == "sigmoid" or spec.multi_label or len(spec.labels) == 1
        decides_each, gives_sets = bool(decider.thresholds) and is_independent, decider.set_threshold is not None
        return Labelling(decider.labels.names, decider.function, decides_each, gives_sets)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model = round.open_model()
        self.decider = self.settings.decider(self.model.spec)
        self.labels = self.decider.labels
        watched = self.settings.window_label
        self._watched = None if watched is None else self.labels.named_by("window_label", watched)

    def parse(self, body: Any, insight: bool) -> SingleJob | BulkJob:
        if isinstance(body, str) and self.takes_plain_text:
            body = {"hypothesis": body}
        data = body if isinstance(body, dict) else {}
        names = [fields.name_used(data, *accepted) for accepted in self.text_fields]
        bulk_name = fields.name_used(data, "inputs", "input")
        if bulk_name in data and names[-1] not in data:
            if insight:
                raise InvalidField(f'an insight explains one text; send "hypothesis" in place of "{bulk_name}"')
            return self._parse_bulk(data, bulk_name)
        fields.check_fields(body, names)
        fields.parameters(data, ())
        texts = {name: fields.text(data[name], name, self.limits.characters) for name in names}
        job = SingleJob(encoded=self._read([list(texts.values())]), texts=texts)
        job.signed = True
        if insight:
            job.options = InsightOptions.read(data, self.model, self.config)
            if data.get("target") is not None:
                job.target = self.labels.index_of(data["target"], "target")
        return job

    def _parse_bulk(self, data: Mapping[str, Any], name: str) -> BulkJob:
        parameters = fields.parameters(data, ("top_k", "function_to_apply"))
        function = fields.choice(parameters, "function_to_apply", FUNCTIONS)
        top_k = fields.count(parameters, "top_k")
        if isinstance(data[name], list):
            items = enumerate(fields.items(data[name], name, self.limits.texts))
            inputs = [self._bulk_texts(item, f"{name}[{index}]", may_be_blank=True) for index, item in items]
        else:
            inputs = [self._bulk_texts(data[name], name, may_be_blank=False)]
        return BulkJob(encoded=self._read(inputs), function=function, top_k=top_k)

    def _bulk_texts(self, item: Any, name: str, *, may_be_blank: bool) -> list[str]:
        named = {name: item}
        if isinstance(item, dict):
            keys = _BULK_FIELDS if item.get("text_pair") is not None else _BULK_FIELDS[:1]
            named = {f"{name}.{key}": item.get(key) for key in keys}
        if len(named) < len(self.text_fields):
            raise InvalidField(f'{fields.quoted(name)} must be a pair: {{"text": premise, "text_pair": hypothesis}}')
        limit = self.limits.characters
        return [fields.text(value, key, limit, may_be_blank=may_be_blank) for key, value in named.items()]

    def _read(self, inputs: Sequence[Sequence[str]]) -> list[Windows]:
        if self._watched is None:
            return [Windows([tokens]) for tokens in self.tokenize(self.model, inputs)]
        found, count = [], 0
        for texts in inputs:
            parts = self.model.tokenizer.split(texts)
            count += sum(map(len, parts))
            self.check_token_count(count)
            longer = int(len(parts[-1]) > len(parts[0]))
            windows = in_windows(self.model.tokenizer, parts, longer, self.settings.window_overlap)
            found.append(Windows(windows, longer))
        return found

    def predict(self, jobs: Sequence[SingleJob | BulkJob]) -> list[Reply]:
        replies: list[Reply] = []
        for job, outputs in zip(jobs, map(iter, run_together(self.model, jobs, self._doubts)), strict=True):
            chosen = [self._choose(each, list(islice(outputs, len(each.windows)))) for each in job.encoded]
            job.predicted, job.passed, job.scores = [], [], []  # a batch that fails is run again, job by job
            if isinstance(job, BulkJob):
                replies.append([self._bulk_row(job, *each) for each in chosen])
            else:
                replies.append(self._single_reply(job, *chosen[0]))
        return replies

    def _doubts(self, job: ClassificationJob, logits: list[Floats], margin: float) -> Iterator[int]:
        """A text is in doubt if it is near another decision, or if another of its windows could be the one chosen."""
        start = 0
        for text in job.encoded:
            rivals = list(range(start, start + len(text.windows)))
            start += len(rivals)
            if self._watched is not None:
                odds = {index: self.decider.odds(logits[index])[self._watched] for index in rivals}
                least = max(odds.values()) - 2 * margin  # two windows can drift in opposite directions
                rivals = [index for index in rivals if odds[index] > least]
            if len(rivals) != 1 or self.decider.clearance(logits[rivals[0]]) < margin:
                yield from rivals

    def _choose(self, text: Windows, logits: list[Floats]) -> tuple[Tokens, int, Floats]:
        """The window that the reply is about, the text that it moves over, and its logits.

        A calibration is fitted to the windows that the model's own scores choose, so it has no say in the choice.
        """
        watched = [0] if self._watched is None else [self.decider.own_scores(each)[self._watched] for each in logits]
        best = watched.index(max(watched))
        return text.windows[best], text.source, logits[best]

    def _single_reply(self, job: SingleJob, window: Tokens, source: int, logits: Floats) -> dict[str, Any]:
        decision = self.decider.decide(logits)
        job.note(decision)
        prob = decision.scores.tolist()
        if self.config.signature == dynabench.SCHEME:
            prob = [dynabench.off_the_ends(each) for each in prob]
        return {
            "prob": prob,
            "labels": self.labels.names,
            "label": decision.label,
            **({"passed": decision.passed} if self.decider.thresholds else {}),
            **({} if decision.label_set is None else {"label_set": decision.label_set}),
            "truncated": window.truncated,
            **({} if self._watched is None else {"window": extent(window, source, list(job.texts))}),
        }

    def _bulk_row(self, job: BulkJob, window: Tokens, source: int, logits: Floats) -> list[dict[str, Any]]:
        """Hugging Face's shape, with more keys only where the round's own settings ask for them."""
        decision, names = self.decider.decide(logits), self.labels.names
        job.note(decision)
        scores = self.decider.scores(logits, job.function) if job.function else decision.scores
        common: dict[str, Any] = {} if self._watched is None else {"window": extent(window, source, _BULK_FIELDS)}
        if decision.label_set is not None:  # whole in each entry, so that "top_k" cannot cut it
            common["label_set"] = decision.label_set
        order = (-scores).argsort(kind="stable")[: job.top_k].tolist() if job.top_k else range(len(names))
        row = [{"label": names[index], "score": round(float(scores[index]), 6), **common} for index in order]
        if self.settings.thresholds:
            for entry in row:
                entry |= {"passed": entry["label"] in decision.passed, "decided": entry["label"] == decision.label}
        return row

    def explain(self, job: SingleJob | BulkJob) -> Reply:
        assert isinstance(job, SingleJob)
        chosen = self._choose(job.encoded[0], run_together(self.model, [job], self._doubts)[0])
        prediction = self._single_reply(job, *chosen)
        target = self.labels.names.index(prediction["label"]) if job.target is None else job.target

        def odds(logits: Floats, _kept: list[int]) -> list[float]:
            return [self.decider.odds(logits)[target]]

        insight = job.options.explain(self.model, chosen[0], job.texts, self.labels.columns[target], odds)
        return {**insight, "target": target, **prediction}
