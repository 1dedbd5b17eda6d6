"""The OpenAPI schema, and a page made from it that loads nothing."""

import json
import re
from collections.abc import Sequence
from html import escape
from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse, JSONResponse

TEXT = {
    "classification": {"hypothesis": "It is a good day"},
    "bulk classification": {"inputs": ["It is a good day", "The soup was cold."]},
    "inference": {"context": "All the cups are blue.", "hypothesis": "No cup is blue."},
    "question answering": {"context": "The key is in the shed.", "question": "Where is the key?"},
    "embeddings": {"sentences": ["It is a good day"]},
}
OPENAI = {"embeddings": {"model": "embed", "input": ["It is a good day"]}}
ENTITIES = {"entity linking": {"text": "Marie Curie worked in Paris."}}

_ERRORS = {
    "400": "The body is not JSON, or not UTF-8",
    "401": "The token is missing or wrong",
    "404": "No such task, round or route",
    "413": "Past a limit",
    "422": "A field is missing, empty, ill-typed or out of range",
    "503": "A queue is full, or no worker is ready; try again",
}
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>roundserve API</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<style>body{font:16px/1.5 system-ui;max-width:50rem;margin:auto;padding:1rem}h2{font:bold 1rem monospace;
margin-top:2rem}pre{white-space:pre-wrap}</style>
<h1>roundserve API</h1><p>Made from the <a href="openapi.json">OpenAPI schema</a>.</p>"""


def operation(path: str, examples: dict[str, Any] | None, query: Sequence[str] = ()) -> dict[str, Any]:
    """What FastAPI cannot read from the signature of a route that takes its request raw."""
    parameters = [{"name": name, "in": "path", "required": True} for name in re.findall(r"\{(\w+)\}", path)]
    parameters += [{"name": name, "in": "query"} for name in query]
    extra: dict[str, Any] = {
        "parameters": [{**each, "schema": {"type": "string"}} for each in parameters],
        "responses": {status: {"description": text} for status, text in _ERRORS.items()},
        "security": [{"token": []}],
    }
    if examples:
        content = {"schema": {}, "examples": {name: {"value": value} for name, value in examples.items()}}
        extra["requestBody"] = {"required": True, "content": {"application/json": content}}
    return extra


def add_pages(app: FastAPI) -> None:
    """Call this after the last route is added."""
    schema = app.openapi()
    schema.setdefault("components", {})["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    page = _page(schema)
    app.add_route("/openapi.json", lambda _: JSONResponse(schema))
    app.add_route("/docs", lambda _: HTMLResponse(page))


def _page(schema: dict[str, Any]) -> str:
    parts = [_HEAD]
    for path, methods in schema["paths"].items():
        for method, entry in methods.items():
            parts.append(f"<h2>{method.upper()} {escape(path)}</h2><p>{escape(entry['description'])}</p>")
            if query := [each["name"] for each in entry.get("parameters", ()) if each["in"] == "query"]:
                parts.append(f"<p>Query: <code>{escape(', '.join(query))}</code></p>")
            if body := entry.get("requestBody"):
                examples = body["content"]["application/json"]["examples"]
                lines = [f"{name}: {json.dumps(each['value'])}" for name, each in examples.items()]
                parts.append("<pre>" + escape("\n".join(lines)) + "</pre>")
    parts += ["<h2>Errors</h2><ul>", *(f"<li>{status}: {text}" for status, text in _ERRORS.items()), "</ul>"]
    return "\n".join(parts)
