"""Cohere's reranking, in both of its versions. Jina's is the same with ``usage``."""

import uuid
from functools import partial
from typing import Any

from ... import fields
from ...errors import InvalidField, RequestError
from ...pipelines.base import Reply
from ...pipelines.rerank.pipeline import Rerank
from ...pipelines.shapes import Shape
from .base import Api, Translated, Translator, check_options, model_in, require_usual

_OPTIONS = ("top_n", "return_documents", "rank_fields", "max_tokens_per_doc", "max_chunks_per_doc", "priority")


class RerankRequest(Shape):
    query: str
    documents: list[str | dict[str, Any]]
    model: str | None = None
    top_n: int | None = None
    return_documents: bool | None = None
    rank_fields: list[str] | None = None
    max_tokens_per_doc: int | None = None


class Result(Shape):
    index: int
    relevance_score: float
    document: dict[str, Any] | None = None


class Ranking(Shape):
    id: str
    model: str
    results: list[Result]
    meta: dict[str, Any]
    usage: dict[str, int]


def _rerank(version: str, body: Any, pipeline: Rerank) -> Translated:
    check_options(body, ("query", "documents"), *_OPTIONS)
    require_usual(body, max_chunks_per_doc=1, priority=0)
    limits, model = pipeline.limits, model_in(body, pipeline.round.record.name)
    given = fields.items(body["documents"], "documents", limits.texts)
    names = fields.texts(body.get("rank_fields") or "text", "rank_fields", limits.nesting, limits.characters)
    texts = [_text_of(each, f"documents[{at}]", names, limits.characters) for at, each in enumerate(given)]
    query, returns = fields.text(body["query"], "query", limits.characters), fields.flag(body, "return_documents")
    job = pipeline.ranking(
        query, texts, "sigmoid", fields.count(body, "top_n"), fields.count(body, "max_tokens_per_doc")
    )

    def write(reply: Reply) -> Reply:
        results = [{"index": each["index"], "relevance_score": each["score"]} for each in reply["results"]]
        for each in results if returns else ():
            document = given[each["index"]]
            each["document"] = document if isinstance(document, dict) else {"text": document}
        meta: dict[str, Any] = {"api_version": {"version": version}, "tokens": {"input_tokens": job.size}}
        if cut := [at for at, tokens in enumerate(job.inputs) if tokens.truncated]:
            meta["warnings"] = [f"only part of these documents was read: {cut}"]
        usage = {"total_tokens": job.size}
        return {"id": str(uuid.uuid4()), "model": model, "results": results, "meta": meta, "usage": usage}

    return Translated(write, job)


def _text_of(document: Any, place: str, names: list[str], most: int) -> str:
    """Several fields are read as lines of "name: value"."""
    if isinstance(document, dict):
        if missing := [name for name in names if name not in document]:
            raise InvalidField(
                f'{fields.quoted(place)} lacks {fields.quoted(missing[0])}; name its fields in "rank_fields"'
            )
        values = {name: fields.text(document[name], f"{place}.{name}", most, may_be_blank=True) for name in names}
        document = "\n".join(f"{name}: {value}" if len(values) > 1 else value for name, value in values.items())
    return fields.text(document, place, most, may_be_blank=True)


def _describe_error(error: RequestError) -> tuple[int, Reply]:
    return 400 if error.status in (413, 422) else error.status, {"id": str(uuid.uuid4()), "message": str(error)}


APIS = {
    f"v{version}/rerank": Api(
        _describe_error, {"rerank": Translator(partial(_rerank, version), RerankRequest, Ranking)}
    )
    for version in "12"
}
