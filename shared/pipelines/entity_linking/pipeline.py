"""Builds the round's parts, and takes a request in ReLiK's shape through them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import Any, ClassVar

from ... import fields
from ...archive.record import MAIN_PART, Labelling
from ...errors import TooLarge
from ...models.engines import CHECKED
from ...models.spec import Head, ModelSpec
from ...models.tokens import Floats, Tokens
from ...models.windows import DEFAULT_OVERLAP, in_windows, join_windows
from ..base import Builder, Job, ModelOptions, Pipeline, Reply, Round, run_together
from ..embedding.encoder import SentenceEncoder
from ..job import Field, Origin
from ..saved_folder import Prompts
from .clusters import find_clusters, one_by_one
from .devices import open_part, require_device
from .documents import read_documents
from .mentions import Mention, Span, check_tags, find_mentions, find_words, kinds_in, split, tag_words
from .pairs import find_pairs
from .reader import Link, Reader, check_outputs
from .relations import check_kinds, read_relations, save_relations
from .relik import describe, read_texts, read_threshold
from .retriever import Retriever, build_index
from .settings import ANNOTATION_TYPES, MOST_CANDIDATES, Settings
from .triplets import RelationReader, entailment_column
from .vectors import Vectors
from .weights import UNFITTED, load_weights, save_weights
from .widening import widened

_RETRIEVER, _INDEX, _READER, _RELATION = "retriever", "index", "reader", "relation"
_RELATIONS_FILE = "relation/relations.jsonl"
_READER_TOKENS = 128
"""Enough for a title, a definition and the words around a mention."""
_RELATION_TOKENS = 256
_STATEMENT_SIZE = 8
"""The tokens that a job's size allows for each statement that it could take. Most texts take one in ten of those."""
_USUAL_TOP_K = 10


@dataclass(frozen=True)
class Passage:
    text: str
    words: list[Span]
    offsets: list[Span]
    """Of the mention model's tokens."""
    windows: list[Tokens]


@dataclass(kw_only=True)
class LinkingJob(Job):
    passages: list[Passage]
    top_k: int
    annotation_type: str
    relation_threshold: float | None = None
    most_statements: int = 0
    """That the relation reader could be given."""

    def __post_init__(self) -> None:
        self._numbers = [number for number, each in enumerate(self.passages) for _ in each.windows]

    def origin(self, at: int) -> Origin:
        """Each text has a reply of its own, which repeats it as "text"."""
        return Origin(self._numbers[at], [Field("text")])

    @property
    def size(self) -> int:
        # The mentions are not known yet, so allow for a text that is full of them, each with its candidates.
        return super().size * (2 + self.top_k // 5) + self.most_statements * _STATEMENT_SIZE


class EntityLinking(Pipeline[Settings, LinkingJob]):
    settings_type = Settings
    example: ClassVar[Mapping[str, Any]] = {"text": "Marie Curie left Warsaw for Paris."}

    @classmethod
    def build(cls, builder: Builder, settings: Settings) -> None:
        documents = read_documents(builder.locate(settings.documents))
        relations = [] if settings.relations is None else read_relations(builder.locate(settings.relations))

        def check(tags: list[str]) -> None:
            check_tags(tags)
            check_kinds(relations, kinds_in(tags))

        builder.add_model(builder.config.model_name, Head.TOKEN, check=check)
        usual = "fp32" if builder.config.precision == CHECKED else None
        options: ModelOptions
        if relations:
            options = {"part": _RELATION, "precision": settings.relation_precision or usual, "pairs": True}
            options |= {"max_length": _RELATION_TOKENS, "check": entailment_column}
            builder.add_model(settings.relation_reader, Head.SEQUENCE, **options)
            save_relations(builder.directory / _RELATIONS_FILE, relations)
        options = {"part": _READER, "precision": settings.reader_precision or usual, "pairs": True}
        options |= {"max_length": _READER_TOKENS, "check": check_outputs}
        builder.add_model(settings.reader, Head.SEQUENCE, **options)
        encoder = SentenceEncoder.build(
            builder, settings.retriever, Prompts(), part=_RETRIEVER, precision=settings.retriever_precision or usual
        )
        build_index(builder, builder.directory / _INDEX, encoder, documents)
        save_weights(builder.directory / _READER)

    @classmethod
    def labelling(cls, settings: Settings, spec: ModelSpec) -> Labelling:
        """Only triplets have scores. The relations are not given as labels, so that rounds with other lists compare."""
        return Labelling(function=None if settings.relations is None else "softmax")

    def __init__(self, round: Round) -> None:
        super().__init__(round)
        built = {"mention" if part == MAIN_PART else part: spec.precision for part, spec in round.record.models.items()}
        self.settings = settings = self.settings.overridden(os.environ, built)
        index = round.directory / _INDEX
        vectors = Vectors(index, settings.index_precision, require_device(settings.index_device or "cpu"))
        self.model = open_part(round, MAIN_PART, settings.mention_device)
        encoder = SentenceEncoder(open_part(round, _RETRIEVER, settings.retriever_device), round.directory / _RETRIEVER)
        # A repacked archive that was built without weights links as it did then: once for each name in a text.
        weights = load_weights(round.directory / _READER)
        self._group = one_by_one if weights else find_clusters
        self._retriever = Retriever(index, encoder, vectors, is_fitted=bool(weights))
        reader = open_part(round, _READER, settings.reader_device)
        self._reader = Reader(reader, self.model, weights or UNFITTED, settings.min_score)
        # A relation may hold between the pieces of a name, as in "Denver, Colorado".
        self._widens = bool(weights) and _RELATION not in round.record.models
        self._relation_reader: RelationReader | None = None
        if _RELATION in round.record.models:
            self._relation_reader = RelationReader(
                open_part(round, _RELATION, settings.relation_device),
                read_relations(round.directory / _RELATIONS_FILE),
                kinds_in(self.model.spec.labels),
                settings.relation_threshold,
            )

    def parse(self, body: Any, insight: bool) -> LinkingJob:
        data = {"text": body} if isinstance(body, str | list) else body
        name = fields.name_used(data, "text", "inputs") if isinstance(data, dict) else "text"
        fields.check_fields(data, [name])
        fields.parameters(data, ())
        top_k = fields.count(data, "top_k", MOST_CANDIDATES) or self.settings.top_k
        annotation_type = fields.choice(data, "annotation_type", ANNOTATION_TYPES) or self.settings.annotation_type
        passages, count = [], 0
        for each in read_texts(data[name], name, self.limits, is_split=fields.flag(data, "is_split_into_words")):
            pieces = split(self.model.tokenizer, each.text)
            words = each.words or find_words(each.text)
            count += max(len(pieces), len(words))  # a tokenizer drops some characters that the reply lists
            self.check_token_count(count)
            windows = in_windows(self.model.tokenizer, [pieces], 0, DEFAULT_OVERLAP)
            passages.append(Passage(each.text, words, pieces.offsets, windows))
        # Every candidate is in the reply, whose size a host limits.
        if count > (most := self.limits.tokens * _USUAL_TOP_K // top_k):
            raise TooLarge(f'with "top_k" {top_k}, a request may have {most:,} tokens; lower it, or send less text')
        inputs = [window for passage in passages for window in passage.windows]
        job = LinkingJob(inputs=inputs, passages=passages, top_k=top_k, annotation_type=annotation_type)
        if self._relation_reader:
            job.relation_threshold = read_threshold(data)
            job.most_statements = self._bound_statements(passages, self._relation_reader.most_statements)
        return job

    def _bound_statements(self, passages: Sequence[Passage], of_a_pair: int) -> int:
        """The mentions are not known yet, but a text has no more pairs of them than words."""
        count = of_a_pair * sum(len(each.words) for each in passages)
        if count > self.limits.tokens:
            raise TooLarge(
                f"this round's relations take up to {of_a_pair:,} statements for each word, so a request may have "
                f"{self.limits.tokens // of_a_pair:,} words; send less text"
            )
        return count

    def predict(self, jobs: Sequence[LinkingJob]) -> list[Reply]:
        return [self._answer(job, logits) for job, logits in zip(jobs, run_together(self.model, jobs), strict=True)]

    def _answer(self, job: LinkingJob, logits: list[Floats]) -> Reply:
        replies = [self._reply(job, *each) for each in zip(job.passages, self.link(job, logits), strict=True)]
        if len(replies) == 1:
            return replies[0]
        windows = pairwise(accumulate((len(each.windows) for each in job.passages), initial=0))
        unknown = (job.unknown(range(*ends)) for ends in windows)
        return [reply | {"unknown": own} if own else reply for reply, own in zip(replies, unknown, strict=True)]

    def link(self, job: LinkingJob, logits: list[Floats]) -> list[list[Link]]:
        """For each of the job's texts, given the token classifier's outputs."""
        of_windows, clusters = iter(logits), []
        for each in job.passages:
            mentions = self.mentions_in(each, list(islice(of_windows, len(each.windows))))
            if self._widens:
                mentions = widened(each.text, each.words, mentions, self._retriever.names.is_whole)
            clusters.append(self._group(each.text, each.words, mentions))
        links = iter(self._reader.read(self._retriever.retrieve(clusters, job.top_k)))
        return [list(islice(links, len(own))) for own in clusters]

    def mentions_in(self, passage: Passage, logits: list[Floats]) -> list[Mention]:
        joined = join_windows(passage.windows, logits)
        tags = tag_words(passage.words, passage.offsets, joined, self.model.spec.labels)
        return find_mentions(passage.text, passage.words, tags)

    def _reply(self, job: LinkingJob, passage: Passage, links: list[Link]) -> Reply:
        text, words, reader = passage.text, passage.words, self._relation_reader
        if reader is None:
            return describe(text, words, links, job.annotation_type)
        mentions = sorted((each for link in links for each in link.cluster.mentions), key=lambda each: each.start)
        triplets = reader.read(list(find_pairs(text, words, mentions)), job.relation_threshold)
        job.predicted += [each.relation.name for each in triplets]
        job.scores += [each.confidence for each in triplets]
        return describe(text, words, links, job.annotation_type, reader.relations, triplets)
