"""Holds a server's OpenAPI document to what the server really takes and gives."""

import functools
import json

from jsonschema import Draft202012Validator


def content_of(document, path):
    """What the document says of the request, and of the reply."""
    operation = document["paths"][path]["post"]
    return [part["content"]["application/json"] for part in (operation["requestBody"], operation["responses"]["200"])]


def check_exchange(document, path, request, reply):
    """Both fit their schemas, which name every key of the reply and do not admit just anything."""
    takes, gives = (content["schema"] for content in content_of(document, path))
    for schema, value in ((takes, request), (_closed(gives), reply)):
        validator = _validator(json.dumps(schema))
        validator.validate(value)
        assert not validator.is_valid({}) and not validator.is_valid(7), path


@functools.cache  # checking a schema takes far longer than using it
def _validator(text):
    Draft202012Validator.check_schema(schema := json.loads(text))
    return Draft202012Validator(schema)


def _closed(schema):
    if isinstance(schema, list):
        return list(map(_closed, schema))
    if not isinstance(schema, dict):
        return schema
    closing = {"additionalProperties": False} if "properties" in schema else {}
    return closing | {key: _closed(value) for key, value in schema.items()}
