"""Classification of one text: signed, in bulk, or explained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from .. import dynabench, fields
from ..errors import BuildError, InvalidField
from ..insights.attribution import DEFAULT_TOLERANCE
from ..insights.words import token_words, word_spans
from ..spec import Head
from ..tokens import Floats
from .base import Job, Pipeline, Reply, Round, Route, Workshop, run_together
from .labels import Labels
from .scores import FUNCTIONS, Doubles


@dataclass(frozen=True)
class Settings:
    labels: list[str] | None = None


@dataclass(kw_only=True)
class SingleJob(Job):
    texts: dict[str, str]
    """By the name of the request's field, in the order that the model reads them."""
    target: int | None = None
    steps: int | None = None


@dataclass(kw_only=True)
class BulkJob(Job):
    function: str
    top_k: int | None


class Classification(Pipeline[Settings, SingleJob | BulkJob]):
    settings_type = Settings
    signs = True
    example: ClassVar[Mapping[str, Any]] = {"context": "", "hypothesis": "It is a good day", "insight": False}
    text_fields: ClassVar[Sequence[Sequence[str]]] = (("hypothesis", "text", "statement"),)
    """For each text that the model reads, the names that a request may give it."""

    @classmethod
    def build(cls, workshop: Workshop, settings: Settings) -> None:
        config = workshop.config

        def check(own: list[str]) -> None:
            if config.num_labels not in (None, len(own)):
                raise BuildError(f"'num_labels' is {config.num_labels} but the checkpoint has {len(own)}: {own}")
            Labels.match(settings.labels, own)

        workshop.add_model(config.model_name, Head.SEQUENCE, pairs=len(cls.text_fields) == 2, check=check)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model = round.open_model()
        self.labels = Labels.match(self.settings.labels, self.model.spec.labels)
        independent = self.model.spec.multi_label or len(self.labels.names) == 1
        self._function = "sigmoid" if independent else "softmax"

    def parse(self, body: Any, route: Route) -> SingleJob | BulkJob:
        if isinstance(body, str) and self.takes_plain_text:
            body = {"hypothesis": body}
        data = body if isinstance(body, dict) else {}
        insight = fields.flag(data, "insight") or route.explain
        names = [fields.name_used(data, *accepted) for accepted in self.text_fields]
        bulk_name = fields.name_used(data, "inputs", "input")
        if bulk_name in data and names[-1] not in data:
            if insight:
                raise InvalidField(f'an insight explains one text; send "hypothesis" in place of "{bulk_name}"')
            return self._parse_bulk(data, bulk_name)
        fields.check_fields(body, names)
        fields.parameters(data, ())
        texts = {name: fields.text(data[name], name, self.limits.characters) for name in names}
        job = SingleJob(inputs=self.tokenize(self.model, [list(texts.values())]), texts=texts)
        job.signed, job.insight = not insight, insight
        if insight:
            self.model.require_explainer()
            job.steps = fields.count(data, "steps", self.limits.insight_steps)
            if data.get("target") is not None:
                job.target = self.labels.index_of(data["target"], "target")
        return job

    def _parse_bulk(self, data: Mapping[str, Any], name: str) -> BulkJob:
        parameters = fields.parameters(data, ("top_k", "function_to_apply"))
        function = fields.choice(parameters, "function_to_apply", FUNCTIONS) or self._function
        top_k = fields.count(parameters, "top_k")
        if isinstance(data[name], list):
            items = enumerate(fields.items(data[name], name, self.limits.texts))
            inputs = [self._bulk_texts(item, f"{name}[{index}]", may_be_blank=True) for index, item in items]
        else:
            inputs = [self._bulk_texts(data[name], name, may_be_blank=False)]
        return BulkJob(inputs=self.tokenize(self.model, inputs), function=function, top_k=top_k)

    def _bulk_texts(self, item: Any, name: str, *, may_be_blank: bool) -> list[str]:
        named = {name: item}
        if isinstance(item, dict):
            keys = ["text", "text_pair"] if item.get("text_pair") is not None else ["text"]
            named = {f"{name}.{key}": item.get(key) for key in keys}
        if len(named) < len(self.text_fields):
            raise InvalidField(f'{fields.quoted(name)} must be a pair: {{"text": premise, "text_pair": hypothesis}}')
        limit = self.limits.characters
        return [fields.text(value, key, limit, may_be_blank=may_be_blank) for key, value in named.items()]

    def predict(self, jobs: Sequence[SingleJob | BulkJob]) -> list[Reply]:
        return [
            self._bulk_reply(job, logits) if isinstance(job, BulkJob) else self._single_reply(job, logits[0])
            for job, logits in zip(jobs, run_together(self.model, jobs), strict=True)
        ]

    def _scores(self, logits: Floats, function: str) -> Doubles:
        return FUNCTIONS[function](logits[self.labels.columns])

    def _single_reply(self, job: SingleJob, logits: Floats) -> dict[str, Any]:
        scores = self._scores(logits, self._function)
        prob = scores.tolist()
        if self.config.signature == dynabench.SCHEME:
            prob = [dynabench.off_the_ends(each) for each in prob]
        label = self.labels.names[int(scores.argmax())]
        job.predicted = [label]
        return {
            "prob": prob,
            "labels": self.labels.names,
            "label": label,
            "truncated": job.inputs[0].truncated,
        }

    def _bulk_reply(self, job: BulkJob, all_logits: list[Floats]) -> list[list[dict[str, Any]]]:
        names = self.labels.names
        all_scores = [self._scores(logits, job.function) for logits in all_logits]
        job.predicted = [names[int(scores.argmax())] for scores in all_scores]
        reply = []
        for scores in all_scores:
            order = (-scores).argsort(kind="stable")[: job.top_k].tolist() if job.top_k else range(len(names))
            reply.append([{"label": names[index], "score": round(float(scores[index]), 6)} for index in order])
        return reply

    def explain(self, job: SingleJob | BulkJob) -> Reply:
        assert isinstance(job, SingleJob)
        (tokens,), texts = job.inputs, list(job.texts.values())
        prediction = self._single_reply(job, self.model.run(job.inputs)[0])
        target = self.labels.names.index(prediction["label"]) if job.target is None else job.target
        attribution = self.model.explainer.explain(
            tokens,
            self.labels.columns[target],
            steps=job.steps,
            tolerance=self.config.insight_tolerance or DEFAULT_TOLERANCE,
        )
        return {
            "words": token_words(tokens, texts, self.model.tokenizer.special_names),
            "importances": attribution.importances,
            "spans": word_spans(tokens, texts, list(job.texts), attribution.importances),
            "target": target,
            "steps": attribution.steps,
            "delta": attribution.delta,
            "converged": attribution.converged,
            **prediction,
        }


PIPELINE = Classification
