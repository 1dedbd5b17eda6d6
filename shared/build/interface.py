"""Asks today's code what it does with an archive's files, so that the record can tell every later host."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from .. import dynabench
from ..archive.record import MAIN_PART, Interface
from ..config import CONFIG_FILE, RoundConfig
from ..models.insights.attribution import GRADIENTS, METHODS
from ..models.spec import PYTORCH_FILES, ModelSpec
from ..pipelines import mode_named
from ..pipelines.shapes import Receipt, Window
from ..service.apis import APIS
from ..service.apis.tei import AUTO_TRUNCATE

_ASKS = {"receipt": {"type": "boolean", "default": False, "description": "Signs a reply that is otherwise unsigned."}}


def interface_of(contents: Path, models: Mapping[str, ModelSpec]) -> Interface:
    config = RoundConfig.load(contents / CONFIG_FILE)
    mode, shapes = mode_named(config.mode), {}
    pipeline = mode.pipeline
    explains = pipeline.explains() and config.insights
    has_gradients = models[MAIN_PART].has_embedding_layer and any((contents / name).is_file() for name in PYTORCH_FILES)
    shapes[""] = {"request": mode.request, "reply": mode.reply} | ({"insight": mode.insight} if explains else {})
    apis = {path: api.translators[config.mode] for path, api in APIS.items() if config.mode in api.translators}
    shapes |= {path: {"request": api.request, "reply": api.reply} for path, api in apis.items()}
    schemas = {path: {role: _schema_of(kind) for role, kind in kinds.items()} for path, kinds in shapes.items()}
    schemas[""] = {role: each if role == "request" else _with_unknown(each) for role, each in schemas[""].items()}
    if config.signature != dynabench.SCHEME:
        schemas[""] = {role: (_asking if role == "request" else _or_signed)(each) for role, each in schemas[""].items()}
    return Interface(
        **vars(pipeline.labelling(config.read_mode_keys(pipeline.settings_type), models[MAIN_PART])),
        example=pipeline.example,
        signs=pipeline.signs,
        signature=config.signature,
        explains=explains,
        insight_methods=[each for each in METHODS if explains and (has_gradients or each != GRADIENTS)],
        takes_plain_text=pipeline.takes_plain_text,
        takes_inputs=pipeline.takes_inputs,
        variables=[*mode.variables, *[AUTO_TRUNCATE] * ("info" in apis)],
        schemas=schemas,
    )


def _schema_of(kind: Any) -> dict[str, Any]:
    return dict(_inlined(TypeAdapter(kind).json_schema()))


def _with_unknown(reply: dict[str, Any]) -> dict[str, Any]:
    """The service adds it to a reply that is an object, so no mode's shapes say so."""
    if "anyOf" in reply:
        return reply | {"anyOf": list(map(_with_unknown, reply["anyOf"]))}
    unknown = {"description": "What the tokenizer read as unknown, if anything.", **_schema_of(list[Window])}
    return reply | {"properties": reply["properties"] | {"unknown": unknown}} if "properties" in reply else reply


def _asking(request: dict[str, Any]) -> dict[str, Any]:
    """Every object may ask for a receipt. The service gives it, so no mode's shapes say so."""
    if "anyOf" in request:
        return request | {"anyOf": list(map(_asking, request["anyOf"]))}
    return request | {"properties": request["properties"] | _ASKS} if "properties" in request else request


def _or_signed(reply: dict[str, Any]) -> dict[str, Any]:
    """Beside each shape that is not signed, the one that it has with a receipt."""
    choices, receipt = reply.get("anyOf", [reply]), _schema_of(Receipt)
    objects = [each for each in choices if "properties" in each and "signed" not in each["properties"]]
    if lists := [each for each in choices if each.get("type") == "array"]:
        objects.append({"type": "object", "properties": {"results": _any_of(lists)}, "required": ["results"]})
    signed = [
        each
        | {"properties": each["properties"] | receipt["properties"]}
        | {"required": [*each.get("required", ()), *receipt["required"]]}
        for each in objects
    ]
    return _any_of(choices + signed)


def _any_of(choices: list[dict[str, Any]]) -> dict[str, Any]:
    return {"anyOf": choices} if len(choices) > 1 else choices[0]


def _inlined(schema: Any, definitions: Mapping[str, Any] | None = None) -> Any:
    """Without titles, which repeat names, and references, which would clash among the rounds of one document."""
    if isinstance(schema, list):
        return [_inlined(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    definitions = schema.get("$defs", definitions or {})
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    kept = {key: value for key, value in schema.items() if key != "$defs" and (key, type(value)) != ("title", str)}
    return {key: _inlined(value, definitions) for key, value in kept.items()}
