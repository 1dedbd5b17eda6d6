"""Requests and replies in ReLiK's shapes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from ... import fields
from ...archive import MAIN_PART
from ...errors import InvalidField, TooLarge
from ...spec import Head
from ...tokens import Floats, Tokens
from ..base import Job, Pipeline, Reply, Round, Route, Workshop, run_together
from .devices import open_part, require_device
from .documents import NO_ENTITY, read_documents
from .mentions import Mention, check_tags, find_mentions, tag_words
from .reader import Reader, check_outputs
from .retriever import Retriever, build_index
from .settings import ANNOTATION_TYPES, MOST_CANDIDATES, Settings
from .topics import find_topics
from .vectors import Vectors
from .words import find_words

_RETRIEVER, _INDEX, _READER = "retriever", "index", "reader"
_PART_LENGTH = 128
"""Tokens for the retriever and the reader: a name, the words around it and a definition."""
_USUAL_TOP_K = 10


@dataclass(frozen=True)
class Passage:
    text: str
    windows: list[Tokens]


@dataclass(kw_only=True)
class LinkingJob(Job):
    passages: list[Passage]
    top_k: int
    counts_words: bool

    @property
    def size(self) -> int:
        # Retrieving and reading cost about as much again as finding the mentions.
        return 2 * super().size


class EntityLinking(Pipeline[Settings, LinkingJob]):
    settings_type = Settings
    example: ClassVar[Mapping[str, Any]] = {"text": "Marie Curie left Warsaw for Paris."}

    @classmethod
    def build(cls, workshop: Workshop, settings: Settings) -> None:
        documents = read_documents(workshop.locate(settings.documents))
        workshop.add_model(workshop.config.model_name, Head.TOKEN, check=check_tags)
        workshop.add_model(
            settings.reader,
            Head.SEQUENCE,
            part=_READER,
            precision=settings.reader_precision,
            max_length=_PART_LENGTH,
            pairs=True,
            check=check_outputs,
        )
        encoder = workshop.add_model(
            settings.retriever,
            Head.HIDDEN,
            part=_RETRIEVER,
            precision=settings.retriever_precision,
            max_length=_PART_LENGTH,
        )
        build_index(workshop, workshop.directory / _INDEX, encoder, documents)

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        built = {"mention" if part == MAIN_PART else part: spec.precision for part, spec in round.record.models.items()}
        self.settings = settings = self.settings.overridden(os.environ, built)
        index = round.directory / _INDEX
        vectors = Vectors(index, settings.index_precision, require_device(settings.index_device or "cpu"))
        self.model = open_part(round, MAIN_PART, settings.mention_device)
        self._retriever = Retriever(index, open_part(round, _RETRIEVER, settings.retriever_device), vectors)
        self._reader = Reader(open_part(round, _READER, settings.reader_device), settings.min_score)

    def parse(self, body: Any, route: Route) -> LinkingJob:
        data = {"text": body} if isinstance(body, str | list) else body
        fields.check_fields(data, ["text"])
        fields.parameters(data, ())
        if fields.flag(data, "insight") or route.explain:
            raise InvalidField('"insight" explains a label or an answer, and entity linking has no insights')
        if fields.flag(data, "is_split_into_words"):
            raise InvalidField('"is_split_into_words" is not supported; join the words with spaces and send a string')
        top_k = fields.count(data, "top_k", MOST_CANDIDATES) or self.settings.top_k
        annotation_type = fields.choice(data, "annotation_type", ANNOTATION_TYPES) or self.settings.annotation_type
        passages, count = [], 0
        for text in self._texts(data["text"]):
            (pieces,) = self.model.tokenizer.split([text])
            count += len(pieces)
            self.check_token_count(count)
            room = self.model.tokenizer.room()
            windows = [self.model.tokenizer.assemble(pieces[at : at + room]) for at in range(0, len(pieces), room)]
            passages.append(Passage(text, windows))
        # Every candidate is in the reply, whose size a host limits.
        if count > (most := self.limits.tokens * _USUAL_TOP_K // top_k):
            raise TooLarge(f'with "top_k" {top_k}, a request may have {most:,} tokens; lower it, or send less text')
        inputs = [window for passage in passages for window in passage.windows]
        return LinkingJob(inputs=inputs, passages=passages, top_k=top_k, counts_words=annotation_type == "word")

    def _texts(self, value: Any) -> list[str]:
        if not isinstance(value, list):
            return [fields.text(value, "text", self.limits.characters)]
        items = enumerate(fields.items(value, "text", self.limits.texts))
        return [fields.text(text, f"text[{at}]", self.limits.characters, may_be_blank=True) for at, text in items]

    def predict(self, jobs: Sequence[LinkingJob]) -> list[Reply]:
        replies = []
        for job, outputs in zip(jobs, run_together(self.model, jobs), strict=True):
            logits = iter(outputs)
            linked = [self._link(job, each, list(islice(logits, len(each.windows)))) for each in job.passages]
            replies.append(linked if len(linked) > 1 else linked[0])
        return replies

    def _link(self, job: LinkingJob, passage: Passage, logits: list[Floats]) -> dict[str, Any]:
        text, words = passage.text, find_words(passage.text)
        tokens = [text[start:end] for start, end in words]
        mentions = []
        if logits:
            own = [source is not None for window in passage.windows for source in window.sources]
            offsets = np.array([offset for window in passage.windows for offset in window.offsets])[own].tolist()
            tags = tag_words(words, offsets, np.concatenate(logits)[own], self.model.spec.labels)
            mentions = find_mentions(text, words, tags)
        topics = find_topics(text, words, mentions)
        retrieved = self._retriever.retrieve(topics, job.top_k)
        labels: dict[Mention, str] = {}
        for topic, candidates in zip(topics, retrieved, strict=True):
            document = self._reader.choose(topic, candidates)
            labels |= dict.fromkeys(topic.mentions, document.text if document else NO_ENTITY)
        spans = [
            [each.first, each.last, labels[each], tokens[each.first : each.last]]
            if job.counts_words
            else [each.start, each.end, labels[each], each.text]
            for each in mentions
        ]
        documents = {each.document.id: each.document.as_json() for candidates in retrieved for each in candidates}
        return {
            "text": text,
            "tokens": tokens,
            "spans": spans,
            "triples": [],
            "candidates": {"span": list(documents.values())},
            "windows": None,
        }
