"""Reads a text of any length in windows, and finds its entities only once the windows are joined."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, islice
from typing import Any, ClassVar

import numpy as np

from ... import fields
from ...archive.record import Labelling
from ...errors import BuildError, InvalidField
from ...models.spec import Head, ModelSpec
from ...models.tokens import Floats, Tokens
from ...models.windows import DEFAULT_OVERLAP, MOST_OVERLAP, extent, in_windows, join_windows, own_positions
from ...schema import bounded
from ..activations import log_odds, softmax
from ..base import Builder, Job, Pipeline, Reply, Round, pieces_of, run_together
from ..insight import InsightOptions
from ..job import Field, Origin
from ..sequence_classification.labels import Labels, renamed
from ..tags import OUTSIDE, kinds_of, split_tag
from .entities import AGGREGATIONS, Aggregation, Passage, Tag, find_words, group, tag_words

_PARAMETERS = ("aggregation_strategy", "ignore_labels")


@dataclass(frozen=True)
class Settings:
    labels: list[str] | None = None
    """The tags in the checkpoint's order, if it has no names for them."""
    rename: dict[str, str] = field(default_factory=dict)
    """The round's names for kinds of entity, such as PER."""
    aggregation_strategy: Aggregation = "first"
    ignore_labels: list[str] = field(default_factory=lambda: [OUTSIDE])
    window_overlap: float = bounded(DEFAULT_OVERLAP, least=0, most=MOST_OVERLAP)


@dataclass(kw_only=True)
class TaggingJob(Job):
    passages: list[tuple[Passage, list[Tokens]]]
    """Each with its windows."""
    aggregation: str
    ignored: list[str]
    field_name: str = "inputs"
    is_list: bool = False
    target: int | None = None
    options: InsightOptions = field(default_factory=InsightOptions)

    def __post_init__(self) -> None:
        self._numbers = [number for number, (_, windows) in enumerate(self.passages) for _ in windows]

    def origin(self, at: int) -> Origin:
        return Origin(self._numbers[at], () if self.field_name == "inputs" else [Field(self.field_name)])


class TokenClassification(Pipeline[Settings, TaggingJob]):
    settings_type = Settings
    signs = takes_inputs = True
    example: ClassVar[Mapping[str, Any]] = {"text": "Marie Curie left Warsaw for Paris."}

    @classmethod
    def build(cls, builder: Builder, settings: Settings) -> None:
        builder.add_model(builder.config.model_name, Head.TOKEN, check=partial(_tags, settings))

    @classmethod
    def labelling(cls, settings: Settings, spec: ModelSpec) -> Labelling:
        kinds = kinds_of(_tags(settings, spec.labels))
        return Labelling([kind for kind in kinds if kind not in settings.ignore_labels])

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        self.model = round.open_model()
        self._tags = _tags(self.settings, self.model.spec.labels)

    def parse(self, body: Any, insight: bool) -> TaggingJob:
        body = {"text": body} if isinstance(body, str) else body
        data = body if isinstance(body, dict) else {}
        name = fields.name_used(data, "text", "hypothesis")
        if misplaced := [each for each in _PARAMETERS if each in data]:
            raise InvalidField(f'{fields.quoted(misplaced[0])} goes in "parameters", beside "inputs", or in the round')
        if "inputs" in data and name not in data:
            if insight:
                raise InvalidField('an insight explains one text; send "text" in place of "inputs"')
            texts = fields.texts(data["inputs"], "inputs", self.limits.texts, self.limits.characters)
            job = self._job(texts, fields.parameters(data, _PARAMETERS))
            job.is_list = isinstance(data["inputs"], list)
            return job
        fields.check_fields(body, [name])
        text = fields.text(data[name], name, self.limits.characters)
        job = self._job([text], fields.parameters(data, ()))
        job.field_name, job.signed = name, True
        if insight:
            if not job.passages[0][0].words:
                raise InvalidField(f"{fields.quoted(name)} has only characters that the model drops; send some text")
            job.options = InsightOptions.read(data, self.model, self.config)
            job.target = fields.index(data, "target", len(text), "the position of a character in the text")
        return job

    def _job(self, texts: list[str], parameters: Mapping[str, Any]) -> TaggingJob:
        settings, tokenizer = self.settings, self.model.tokenizer
        aggregation = fields.choice(parameters, "aggregation_strategy", AGGREGATIONS) or settings.aggregation_strategy
        ignored = settings.ignore_labels if parameters.get("ignore_labels") is None else parameters["ignore_labels"]
        if not (isinstance(ignored, list) and all(isinstance(each, str) for each in ignored)):
            raise InvalidField('"ignore_labels" must be a list of strings')
        passages, count = [], 0
        for text, pieces in zip(texts, pieces_of(self.model, texts), strict=True):
            self.check_token_count(count := count + len(pieces))
            passage = Passage(text, pieces.offsets, find_words(tokenizer, text, pieces, aggregation))
            passages.append((passage, in_windows(tokenizer, [pieces], 0, settings.window_overlap)))
        inputs = [window for _, windows in passages for window in windows]
        known = [kind for kind in (OUTSIDE, *kinds_of(self._tags)) if kind in ignored]
        return TaggingJob(inputs=inputs, passages=passages, aggregation=aggregation, ignored=known)

    def predict(self, jobs: Sequence[TaggingJob]) -> list[Reply]:
        replies: list[Reply] = []
        for job, logits in zip(jobs, run_together(self.model, jobs, self._doubts), strict=True):
            found = [self._read(job, passage, joined)[1] for passage, _, joined in self._joined(job, logits)]
            job.predicted = [entity["label"] for entities in found for entity in entities]
            job.scores = [entity["score"] for entities in found for entity in entities]
            if job.field_name == "inputs":
                rows = [list(map(_as_transformers_does, entities)) for entities in found]
                replies.append(rows if job.is_list else rows[0])
            else:
                replies.append({"entities": found[0]})
        return replies

    def _joined(self, job: TaggingJob, logits: list[Floats]) -> Iterator[tuple[Passage, list[Tokens], Floats]]:
        """Each text with its windows, and the logits of each of its tokens."""
        outputs = iter(logits)
        for passage, windows in job.passages:
            own = list(islice(outputs, len(windows)))
            yield passage, windows, join_windows(windows, own, self.settings.window_overlap)

    def _read(self, job: TaggingJob, passage: Passage, logits: Floats) -> tuple[list[Tag], list[dict[str, Any]]]:
        tags = tag_words(passage.words, softmax(logits), job.aggregation)
        return tags, group(passage, tags, self._tags, job.ignored)

    def _places(self, windows: list[Tokens]) -> list[tuple[int, int]]:
        """For each token of a text, the window that speaks for it, and its position there."""
        owned = enumerate(own_positions(windows, self.settings.window_overlap))
        return [(number, position) for number, positions in owned for position in positions]

    def _doubts(self, job: TaggingJob, logits: list[Floats], margin: float) -> Iterator[int]:
        """A word is in doubt if a token that has a say in it is near another tag, or two such tokens disagree."""
        firsts = accumulate((len(windows) for _, windows in job.passages), initial=0)
        for first, (passage, windows, joined) in zip(firsts, self._joined(job, logits), strict=False):
            is_near, best = np.diff(np.sort(joined)[:, -2:]) < margin, joined.argmax(axis=1)
            voices = (list(word[:1] if job.aggregation == "first" else word) for word in passage.words)
            doubted = [token for each in voices if is_near[each].any() or np.ptp(best[each]) for token in each]
            places = self._places(windows)
            yield from sorted({first + places[token][0] for token in doubted})

    def explain(self, job: TaggingJob) -> Reply:
        ((passage, windows, logits),) = self._joined(job, run_together(self.model, [job], self._doubts)[0])
        tags, entities = self._read(job, passage, logits)
        target = job.target if job.target is not None else entities[0]["start"] if entities else 0
        ends = [passage.offsets[word[-1]][1] for word in passage.words]
        word = min(bisect_left(ends, target + 1), len(ends) - 1)
        tag, texts = tags[word], {job.field_name: passage.text}
        window, position = self._places(windows)[tag.token]

        def odds(output: Floats, kept: list[int]) -> list[float]:
            """Where the word itself is left out, those of the token that takes its place."""
            return [log_odds(output[min(bisect_left(kept, position), len(kept) - 1)], "softmax")[tag.column]]

        return {
            **job.options.explain(self.model, windows[window], texts, tag.column, odds, position=position),
            "target": target,
            "explained": passage.describe([word], self._tags[tag.column], tag.score),
            "window": extent(windows[window], 0, list(texts)),
            "entities": entities,
        }


def _tags(settings: Settings, own: list[str]) -> list[str]:
    """One for each of the model's outputs."""
    labels = Labels.match(settings.labels, own)
    tags = [name for _, name in sorted(zip(labels.columns, labels.names, strict=True))]
    kinds = [OUTSIDE, *kinds_of(tags)]
    names = dict(zip(kinds, renamed(kinds, settings.rename), strict=True))
    if names[OUTSIDE] != OUTSIDE:
        raise BuildError(f"'rename' is for kinds of entity, and {OUTSIDE} is none")
    return [tag.removesuffix(kind) + names[kind] for tag in tags for _, kind in [split_tag(tag)]]


def _as_transformers_does(entity: Mapping[str, Any]) -> dict[str, Any]:
    names = {"entity_group": "label", "score": "score", "word": "text", "start": "start", "end": "end"}
    return {theirs: entity[ours] for theirs, ours in names.items()}
