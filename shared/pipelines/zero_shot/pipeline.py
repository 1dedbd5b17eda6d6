"""Reads a text beside a hypothesis for each label, and scores the labels as transformers' pipeline does."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from ... import fields
from ...archive.record import Labelling
from ...config import Limits
from ...errors import BuildError, ConfigError, InvalidField, RequestError
from ...models.spec import Head, ModelSpec
from ...models.tokens import Doubles, Floats
from ...models.windows import cut_first
from ..activations import sigmoid, softmax, unchanged
from ..base import Builder, Job, Pipeline, Reply, Round, enough_of, pieces_of, run_together
from ..insight import InsightOptions
from ..job import Field, Origin
from ..ranking import best_first, doubtful_ranks
from ..sequence_classification.labels import Labels
from .policy import DEFAULT_TEMPLATE, FIELDS, Policy

_TEXT, _HYPOTHESIS = 0, 1
_EVEN_ODDS = 0.5
_ANY_LABELS = ["positive", "negative", "about food", "a question", "about travel"]
"""For calibration, where the round has none of its own."""


@dataclass(frozen=True)
class Settings:
    candidate_labels: list[str] | None = None
    hypothesis_template: str = DEFAULT_TEMPLATE
    multi_label: bool = False
    entailment_label: str | None = None
    """The checkpoint's name for entailment, if that does not start with "entail"."""

    def __post_init__(self) -> None:
        self.policy(Limits(texts=sys.maxsize))

    def policy(self, limits: Limits) -> Policy:
        """With some labels, if the round has none."""
        try:
            if self.candidate_labels is None:
                return Policy.read({"candidate_labels": _ANY_LABELS}, vars(self), Limits())
            return Policy.read({}, vars(self), limits)
        except RequestError as error:
            raise ConfigError(str(error)) from None


@dataclass(kw_only=True)
class ZeroShotJob(Job):
    """The inputs are each text beside every hypothesis in turn."""

    texts: list[str]
    policy: Policy
    field_name: str = "inputs"
    is_list: bool = False
    target: int | None = None
    options: InsightOptions = field(default_factory=InsightOptions)

    def origin(self, at: int) -> Origin:
        text, index = divmod(at, len(self.policy.labels))
        label = self.policy.labels[index]
        in_template = Field(f"candidate_labels[{index}]", self.policy.hypotheses[index].find(label), len(label))
        return Origin(text, () if self.field_name == "inputs" else (Field(self.field_name), in_template))


def entailment_in(labels: Sequence[str], named: str | None = None) -> int | None:
    names = enumerate(label.casefold() for label in labels)
    return next((at for at, name in names if (name == named.casefold() if named else name.startswith("entail"))), None)


class ZeroShot(Pipeline[Settings, ZeroShotJob]):
    settings_type = Settings
    signs = takes_inputs = True
    example: ClassVar[Mapping[str, Any]] = {"text": "The soup was cold.", "candidate_labels": ["food", "travel"]}

    @classmethod
    def build(cls, builder: Builder, settings: Settings) -> None:
        source, policy = builder.config.model_name, settings.policy(builder.config.limits)

        def check(labels: list[str]) -> None:
            if len(labels) < 2 or entailment_in(labels, settings.entailment_label) is None:
                raise BuildError(
                    f"zero_shot needs an entailment model, and the labels of {source} are {labels}. "
                    "If one of two or more means entailment, name it in 'entailment_label'."
                )

        builder.add_model(source, Head.SEQUENCE, hypotheses=policy.hypotheses, check=check)

    @classmethod
    def labelling(cls, settings: Settings, spec: ModelSpec) -> Labelling:
        labels = settings.candidate_labels or []
        is_independent = settings.multi_label or len(labels) == 1
        return Labelling(labels, "sigmoid" if is_independent else "softmax", is_independent)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model = round.open_model()
        self._entailment = entailment_in(self.model.spec.labels, self.settings.entailment_label) or 0
        self._contradiction = 0 if self._entailment else -1  # transformers' rule, whatever that output is called

    def parse(self, body: Any, insight: bool) -> ZeroShotJob:
        body = {"text": body} if isinstance(body, str) else body
        data = body if isinstance(body, dict) else {}
        name = fields.name_used(data, "text", "hypothesis")
        if "inputs" in data and name not in data:
            if insight:
                raise InvalidField('an insight explains one text; send "text" in place of "inputs"')
            return self._parse_bulk(data)
        fields.check_fields(body, [name])
        fields.parameters(data, ())
        job = self._job([fields.text(data[name], name, self.limits.characters)], data)
        job.field_name, job.signed = name, True
        if insight:
            job.options = InsightOptions.read(data, self.model, self.config)
            if data.get("target") is not None:
                job.target = Labels.match(None, job.policy.labels).index_of(data["target"], "target")
        return job

    def _parse_bulk(self, data: Mapping[str, Any]) -> ZeroShotJob:
        if misplaced := [name for name in FIELDS if name in data]:
            raise InvalidField(f'beside "inputs", {fields.quoted(misplaced[0])} goes in "parameters"')
        texts = fields.texts(data["inputs"], "inputs", self.limits.texts, self.limits.characters)
        return replace(self._job(texts, fields.parameters(data, FIELDS)), is_list=isinstance(data["inputs"], list))

    def _job(self, texts: list[str], given: Mapping[str, Any]) -> ZeroShotJob:
        policy, tokenizer = Policy.read(given, vars(self.settings), self.limits), self.model.tokenizer
        hypotheses, count = [], 0
        for pieces in pieces_of(self.model, policy.hypotheses):
            self.check_token_count(count := count + min(len(pieces), tokenizer.room(2)))
            hypotheses.append(pieces)
        pairs = (
            cut_first(tokenizer, [text, each], _TEXT) for text in enough_of(self.model, texts) for each in hypotheses
        )
        return ZeroShotJob(inputs=self.within_limit(pairs), texts=texts, policy=policy)

    def predict(self, jobs: Sequence[ZeroShotJob]) -> list[Reply]:
        replies: list[Reply] = []
        for job, logits in zip(jobs, run_together(self.model, jobs, self._doubts), strict=True):
            labels, scores = (
                job.policy.labels,
                (sigmoid if job.policy.is_independent else softmax)(self._rows(job, logits)),
            )
            if labels == self.settings.candidate_labels:  # others are a client's text, and without number
                job.predicted = [labels[best] for best in scores.argmax(axis=1)]
                job.passed = [labels[at] for at in np.nonzero(scores >= _EVEN_ODDS)[1] if job.policy.is_independent]
            job.scores = scores.max(axis=1).tolist()
            if job.field_name == "inputs":
                rows = [_best_first(text, labels, own) for text, own in zip(job.texts, scores, strict=True)]
                replies.append(rows if job.is_list else rows[0])
            else:
                replies.append(_in_order(job, scores[0]))
        return replies

    def _evidence(self, policy: Policy, logits: Floats) -> Doubles:
        """What a label's score is the sigmoid or the softmax of."""
        values = unchanged(logits)
        return values[..., self._entailment] - policy.is_independent * values[..., self._contradiction]

    def _rows(self, job: ZeroShotJob, logits: list[Floats]) -> Doubles:
        """``[texts, labels]``"""
        return self._evidence(job.policy, np.stack(logits)).reshape(len(job.texts), -1)

    def _doubts(self, job: ZeroShotJob, logits: list[Floats], margin: float) -> Iterator[int]:
        for number, row in enumerate(self._rows(job, logits)):
            undecided = np.flatnonzero(np.abs(row) < margin).tolist() if job.policy.is_independent else []
            yield from (number * len(row) + index for index in sorted({*doubtful_ranks(row, margin, 1), *undecided}))

    def explain(self, job: ZeroShotJob) -> Reply:
        (prediction,) = self.predict([job])
        target = job.policy.labels.index(prediction["label"]) if job.target is None else job.target
        tokens, (text,) = job.inputs[target], job.texts

        def evidence(logits: Floats, _kept: list[int]) -> list[float]:
            return [float(self._evidence(job.policy, logits))]

        # Were the hypothesis not held, the label's own name would outweigh every word.
        texts = {job.field_name: text, "label": job.policy.hypotheses[target]}
        insight = job.options.explain(self.model, tokens, texts, self._entailment, evidence, held=_HYPOTHESIS)
        return {**insight, "target": target, **prediction}


def _in_order(job: ZeroShotJob, scores: Doubles) -> dict[str, Any]:
    labels = job.policy.labels
    passed = [label for label, score in zip(labels, scores, strict=True) if score >= _EVEN_ODDS]
    return {
        "labels": labels,
        "prob": scores.tolist(),
        "label": labels[scores.argmax()],
        **({"passed": passed} if job.policy.is_independent else {}),
        "truncated": any(tokens.truncated for tokens in job.inputs),
    }


def _best_first(text: str, labels: list[str], scores: Doubles) -> dict[str, Any]:
    order = best_first(scores)
    return {"sequence": text, "labels": [labels[index] for index in order], "scores": scores[order].tolist()}
