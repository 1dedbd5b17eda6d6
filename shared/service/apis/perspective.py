"""Perspective's analysis of a comment."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from ... import fields
from ...errors import InvalidField, RequestError
from ...models.windows import extent
from ...pipelines.base import Reply
from ...pipelines.sequence_classification.pipeline import Classification
from ...pipelines.shapes import Shape
from .base import Api, Translated, Translator, check_options, object_at, require_usual

PATH = "v1alpha1/comments:analyze"
_WITHOUT_EFFECT = ("doNotStore", "sessionId", "communityId", "context")
"""Nothing is stored here, and Perspective's own scores do not depend on the others."""
_OPTIONS = ("languages", "clientToken", "dropUnsupportedAttributes", "spanAnnotations", *_WITHOUT_EFFECT)
_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 500: "INTERNAL", 503: "UNAVAILABLE"}


class Comment(Shape):
    text: str
    type: Literal["PLAIN_TEXT"] = "PLAIN_TEXT"


class Attribute(Shape):
    scoreType: Literal["PROBABILITY"] = "PROBABILITY"
    scoreThreshold: float | None = None


class AnalysisRequest(Shape):
    comment: Comment
    requestedAttributes: dict[str, Attribute]
    languages: list[str] | None = None
    clientToken: str | None = None
    dropUnsupportedAttributes: bool = False
    doNotStore: bool = False


class Score(Shape):
    value: float
    type: Literal["PROBABILITY"]


class SpanScore(Shape):
    """The stretch that was read, in UTF-16 code units."""

    begin: int
    end: int
    score: Score


class Scores(Shape):
    summaryScore: Score
    spanScores: list[SpanScore]


class Analysis(Shape):
    attributeScores: dict[str, Scores]
    languages: list[str]
    clientToken: str | None = None


def _analyze(body: Any, pipeline: Classification) -> Translated:
    body = _in_camel_case(body)
    check_options(body, ("comment", "requestedAttributes"), *_OPTIONS)
    check_options(comment := object_at(body, "comment"), ("text",), "type")
    require_usual(comment, type="PLAIN_TEXT")
    require_usual(body, spanAnnotations=False)
    text = fields.text(comment["text"], "comment.text", pipeline.limits.characters)
    asked, rest = _asked(body, pipeline), {"languages": _languages(body, pipeline)}
    echo = {name: body[name] for name in ("clientToken",) if body.get(name) is not None}
    job = pipeline.parse({"inputs": text}, False)

    def write(reply: Reply) -> Reply:
        found, tokens = {}, job.inputs[0]
        read = extent(tokens, 0, ["text"]) if tokens.truncated else {"start": 0, "end": len(text)}
        for name, (column, least) in asked.items():
            entry = reply[0][column]
            score = {"value": entry["score"], "type": "PROBABILITY"}
            window = entry.get("window", read)
            begin, end = (len(text[: window[side]].encode("utf-16-le")) // 2 for side in ("start", "end"))
            if entry["score"] >= least:
                found[name] = {"summaryScore": score, "spanScores": [{"begin": begin, "end": end, "score": score}]}
        return {"attributeScores": found, **rest, **echo}

    return Translated(write, job)


def _in_camel_case(value: Any) -> Any:
    """Google's APIs take a field's name in either form."""
    if not isinstance(value, dict):
        return value
    return {re.sub(r"_([a-z])", lambda found: found[1].upper(), name): each for name, each in value.items()}


def _asked(body: Mapping[str, Any], pipeline: Classification) -> dict[str, tuple[int, float]]:
    """For each attribute, the index of its label and the least score to report."""
    round, labels = pipeline.round.record.name, pipeline.labels
    if pipeline.decider.function == "none":
        raise InvalidField(f"{round} gives raw scores, and Perspective's are probabilities")
    known = pipeline.settings.attributes or {re.sub(r"\W+", "_", name.upper()): name for name in labels.names}
    requested, asked = object_at(body, "requestedAttributes"), {}
    if not requested:
        raise InvalidField(f'"requestedAttributes" is empty; {round} has {", ".join(known)}')
    for name in requested:
        check_options(options := _in_camel_case(object_at(requested, name)), (), "scoreType", "scoreThreshold")
        require_usual(options, scoreType="PROBABILITY")
        least = 0 if options.get("scoreThreshold") is None else options["scoreThreshold"]
        if type(least) not in (int, float):
            raise InvalidField(f'"scoreThreshold" must be a number, not {fields.kind_of(least)}')
        if name in known:
            asked[name] = labels.index_of(known[name], name), least
        elif not fields.flag(body, "dropUnsupportedAttributes"):
            raise InvalidField(f"Unknown requested attribute: {fields.quoted(name)}; {round} has {', '.join(known)}")
    return asked


def _languages(body: Mapping[str, Any], pipeline: Classification) -> list[str]:
    """None is detected, so a request that names none gets the round's."""
    own = pipeline.settings.languages
    named = fields.texts(body.get("languages") or own, "languages", pipeline.limits.texts, pipeline.limits.characters)
    if found := [each for each in named if each in own or each.partition("-")[0].lower() in own]:
        return found
    raise InvalidField(
        f"{pipeline.round.record.name} does not support request languages: {fields.quoted(', '.join(named))}; "
        f"its 'languages' are {', '.join(own)}"
    )


def _describe_error(error: RequestError) -> tuple[int, Reply]:
    status = 400 if error.status in (413, 422) else error.status
    return status, {
        "error": {"code": status, "message": str(error), "status": _STATUSES.get(status, "INVALID_ARGUMENT")}
    }


def discovery_document(root_url: str) -> dict[str, Any]:
    """What Google's client libraries make their methods from."""
    schemas = {name: {"id": name, "type": "object"} for name in ("AnalyzeCommentRequest", "AnalyzeCommentResponse")}
    request, response = ({"$ref": name} for name in schemas)
    analyze = {"id": "commentanalyzer.comments.analyze", "httpMethod": "POST", "path": PATH}
    return {
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "rootUrl": root_url,
        "servicePath": "",
        "parameters": {"key": {"type": "string", "location": "query"}},
        "schemas": schemas,
        "resources": {"comments": {"methods": {"analyze": analyze | {"request": request, "response": response}}}},
    }


APIS = {PATH: Api(_describe_error, {"sequence_classification": Translator(_analyze, AnalysisRequest, Analysis)})}
