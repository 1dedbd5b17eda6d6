"""Reads a passage in windows, each beside the question, and gives the best answer in any of them."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from ... import dynabench, fields
from ...errors import InvalidField
from ...models.insights.words import token_words, word_spans
from ...models.spec import Head
from ...models.tokens import Floats, Tokens
from ...models.windows import DEFAULT_OVERLAP, MOST_OVERLAP, extent, in_windows
from ...schema import bounded
from ..base import Builder, Job, Pipeline, Reply, Round, run_together
from ..insight import InsightOptions
from ..job import Field, Origin
from . import squad
from .answers import PASSAGE, Answer, best_answer, doubtful_windows

_OUTPUTS = ("start_logits", "end_logits")


@dataclass(frozen=True)
class Settings:
    allow_no_answer: bool = False
    max_answer_tokens: int = bounded(30, least=1)
    window_overlap: float = bounded(DEFAULT_OVERLAP, least=0, most=MOST_OVERLAP)


@dataclass(kw_only=True)
class QuestionJob(Job):
    texts: dict[str, str]
    """The question and then the passage, by the name of the request's field."""
    accepted: list[str]
    """The answers to evaluate against; empty if the request gave none."""
    longest: int
    may_abstain: bool
    options: InsightOptions = field(default_factory=InsightOptions)
    explain_end: bool = False

    def origin(self, at: int) -> Origin:
        return Origin(0, list(map(Field, self.texts)))


class QuestionAnswering(Pipeline[Settings, QuestionJob]):
    settings_type = Settings
    signs = signs_for_dynabench = True
    takes_plain_text = False
    example: ClassVar[Mapping[str, Any]] = {
        "context": "The key is in the shed.",
        "hypothesis": "Where is the key?",
        "insight": False,
    }

    @classmethod
    def build(cls, builder: Builder, settings: Settings) -> None:
        builder.add_model(builder.config.model_name, Head.SPAN, pairs=True)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model = round.open_model()

    def parse(self, body: Any, insight: bool) -> QuestionJob:
        names = [fields.name_used(body if isinstance(body, dict) else {}, "hypothesis", "question"), "context"]
        fields.check_fields(body, names)
        fields.parameters(body, ())
        texts = {name: fields.text(body[name], name, self.limits.characters) for name in names}
        accepted = self._accepted_answers(body.get("answer"))
        inputs, longest, may_abstain = (
            self._windows(*texts.values()),
            self.settings.max_answer_tokens,
            self.settings.allow_no_answer,
        )
        job = QuestionJob(inputs=inputs, texts=texts, accepted=accepted, longest=longest, may_abstain=may_abstain)
        job.signed = True
        if insight:
            job.options = InsightOptions.read(body, self.model, self.config)
            job.explain_end = fields.flag(body, "compute_end_importances")
        return job

    def _accepted_answers(self, value: Any) -> list[str]:
        named = {} if value is None else fields.one_or_many(value, "answer", self.limits.texts)
        return [fields.text(each, name, self.limits.characters, may_be_blank=True) for name, each in named.items()]

    def _windows(self, question: str, passage: str) -> list[Tokens]:
        asked, pieces = self.model.tokenizer.split([question, passage])
        self.check_token_count(len(asked) + len(pieces))
        if not any(passage[start:end].strip() for start, end in pieces.offsets):
            raise InvalidField('"context" has only characters that the model drops; send some text')
        return in_windows(self.model.tokenizer, [asked, pieces], PASSAGE, self.settings.window_overlap)

    def predict(self, jobs: Sequence[QuestionJob]) -> list[Reply]:
        return [
            self._reply(job, self._answer(job, logits))
            for job, logits in zip(jobs, run_together(self.model, jobs, self._doubts), strict=True)
        ]

    def _answer(self, job: QuestionJob, logits: list[Floats]) -> Answer:
        return best_answer(job.texts["context"], job.inputs, logits, longest=job.longest, may_abstain=job.may_abstain)

    def _doubts(self, job: QuestionJob, logits: list[Floats], margin: float) -> list[int]:
        return doubtful_windows(job.texts["context"], job.inputs, logits, margin, job.longest, job.may_abstain)

    def _reply(self, job: QuestionJob, answer: Answer) -> dict[str, Any]:
        start, end = answer.bounds(job.texts["context"])
        text = job.texts["context"][start:end]
        prob = dynabench.off_the_ends(answer.prob) if self.config.signature == dynabench.SCHEME else answer.prob
        job.scores = [prob]
        reply = {"text": text, "start": start, "end": end, "prob": prob, "truncated": answer.window.truncated}
        return reply | squad.evaluate(text, job.accepted) if job.accepted else reply

    def explain(self, job: QuestionJob) -> Reply:
        answer = self._answer(job, run_together(self.model, [job], self._doubts)[0])
        tokens, texts, names = answer.window, list(job.texts.values()), list(job.texts)
        targets, steps = [answer.first, answer.last][: 1 + job.explain_end], job.options.steps
        if job.options.occlusion:
            found = self.model.occlude(tokens, texts, partial(_logits_at, targets), steps)
        else:
            explain = partial(self.model.explainer.explain, steps=steps, tolerance=job.options.tolerance)
            found = [explain(tokens, at, output=output) for at, output in zip(targets, _OUTPUTS, strict=False)]
        of_start, of_end = found[0].importances, found[1].importances if job.explain_end else []
        return {
            "words": token_words(tokens, texts, self.model.tokenizer.special_names),
            "start_importances": of_start,
            "end_importances": of_end,
            "spans": word_spans(tokens, texts, names, of_start),
            "end_spans": word_spans(tokens, texts, names, of_end) if of_end else [],
            "window": extent(tokens, PASSAGE, names),
            "steps": max(each.steps for each in found),
            "delta": max((each.delta for each in found if each.delta is not None), default=None),
            "method": found[0].method,
            "converged": all(each.converged for each in found),
            **self._reply(job, answer),
        }


def _logits_at(targets: list[int], logits: Floats, kept: list[int]) -> list[float]:
    """The first target's start logit and the second's end logit. For one that was left out, the next token's."""
    return [logits[min(bisect_left(kept, position), len(kept) - 1), side] for side, position in enumerate(targets)]
