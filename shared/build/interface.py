"""Asks today's code what it does with an archive's files, so that the record can tell every later host."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ..archive.record import MAIN_PART, Interface
from ..config import CONFIG_FILE, RoundConfig
from ..models.insights.attribution import GRADIENTS, METHODS
from ..models.spec import PYTORCH_FILES, ModelSpec
from ..pipelines import mode_named
from ..service.apis import APIS
from ..service.apis.tei import AUTO_TRUNCATE


def interface_of(contents: Path, models: Mapping[str, ModelSpec]) -> Interface:
    config = RoundConfig.load(contents / CONFIG_FILE)
    mode, shapes = mode_named(config.mode), {}
    pipeline = mode.pipeline
    explains = pipeline.explains() and config.insights
    has_gradients = models[MAIN_PART].has_embedding_layer and any((contents / name).is_file() for name in PYTORCH_FILES)
    shapes[""] = {"request": mode.request, "reply": mode.reply} | ({"insight": mode.insight} if explains else {})
    apis = {path: api.translators[config.mode] for path, api in APIS.items() if config.mode in api.translators}
    shapes |= {path: {"request": api.request, "reply": api.reply} for path, api in apis.items()}
    return Interface(
        **vars(pipeline.labelling(config.read_mode_keys(pipeline.settings_type), models[MAIN_PART])),
        example=pipeline.example,
        signs=pipeline.signs,
        explains=explains,
        insight_methods=[each for each in METHODS if explains and (has_gradients or each != GRADIENTS)],
        takes_plain_text=pipeline.takes_plain_text,
        takes_inputs=pipeline.takes_inputs,
        variables=[*mode.variables, *[AUTO_TRUNCATE] * ("info" in apis)],
        schemas={
            path: {role: _inlined(TypeAdapter(kind).json_schema()) for role, kind in kinds.items()}
            for path, kinds in shapes.items()
        },
    )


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
