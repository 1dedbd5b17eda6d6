"""What is asked of each version, and how today's answers are held to a release's."""

import hashlib
import json
import os
import re
import shutil
from itertools import product
from urllib.parse import quote

import pytest

from tests.support.openapi import check_exchange

from .installed import require

TEXT = {"hypothesis": "It is a g00d day", "insight": False, "uid": "a-17"}
ENTITIES = {"text": "Pebble is in the Blue Shed."}
REQUESTS = {
    "sentiment/r1": TEXT,
    "sentiment/r2": TEXT,
    "nli/r1": {"context": "All the cups are blue.", "hypothesis": "No cup is blue."},
    "qa/r1": {"context": "The key is in the shed.", "hypothesis": "Where is the key?"},
    "embed/r1": {"sentences": ["The soup was cold.", "crème brûlée"]},
    "entities/r1": ENTITIES,
    "hs/r2": TEXT,
    "hs/r4": TEXT,
    "overriding/r1": TEXT,
    "handwritten/r1": TEXT,
}
OWN_CODE = ["overriding/r1", "handwritten/r1"]
STANDARD = [name for name in REQUESTS if name not in OWN_CODE]
EXPORTED = [name for name in STANDARD if not name.startswith("hs/")]
EXPLAINED = ["sentiment/r1", "handwritten/r1"]
"""Few, since each process that gives an insight must load transformers."""
PLATFORMS = ("lambda", "huggingface")

TABLES = {
    "reviews.jsonl": [
        {"text": text, "label": label}
        for text in ("The soup was cold.", "It is a good day", "A dull plot")
        for label in ("negative", "positive")
    ],
    "pairs.jsonl": [REQUESTS["nli/r1"] | {"label": "neutral"}],
    "questions.jsonl": [REQUESTS["qa/r1"] | {"label": "the shed"}],
    "texts.jsonl": [ENTITIES],
}
SCORED = {
    "sentiment/r1": "reviews.jsonl",
    "sentiment/r2": "reviews.jsonl",
    "nli/r1": "pairs.jsonl",
    "qa/r1": "questions.jsonl",
    "embed/r1": "texts.jsonl",
    "entities/r1": "texts.jsonl",
}
_CHANGING = {"issued_at", "signed", "pid", "id", "rows_a_second", "milliseconds_alone"}


def check_kept(now, then, place="reply"):
    """`now` has all that `then` had, with the same values. It may have more keys."""
    if isinstance(then, dict):
        assert isinstance(now, dict) and not then.keys() - now.keys(), f"{place} was {then} and is {now}"
        for key, value in then.items():
            if key not in _CHANGING:
                check_kept(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        assert isinstance(now, list) and len(now) == len(then), f"{place} was {then} and is {now}"
        for index, pair in enumerate(zip(now, then, strict=True)):
            check_kept(*pair, f"{place}[{index}]")
    else:
        assert now == (pytest.approx(then, abs=1e-4) if isinstance(then, float) else then), place


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def archives(user):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in user.project.glob("archives/**/*.mar")}


def insight_of(name):
    return REQUESTS[name] | {"insight": True} | ({} if name == "qa/r1" else {"target": 1})


def answers(server, rounds, explained=EXPLAINED):
    found = {name: server.ask(name, REQUESTS[name]) for name in rounds}
    return found | {f"{name} insight": server.ask(name, insight_of(name)) for name in rounds if name in explained}


def check_answers(user, found, then):
    """The replies are the release's, digests and key included, and `user` verifies those that are signed."""
    check_kept(found, {name: then[name] for name in found})
    rows = {name: {"request": REQUESTS[name], "reply": reply} for name, reply in found.items() if "signed" in reply}
    rows.pop("handwritten/r1", None)  # it has a scheme of its own
    if dynabench := rows.pop("nli/r1", None):
        user.run("verify", "nli/r1", "--dynabench", "nli", "--task-id", 1, "--rows", "-", input=json_lines([dynabench]))
    if rows:
        user.run("verify", *rows, "--rows", "-", input=json_lines(rows.values()))


def check_schemas(server, answers):
    """The server's OpenAPI document describes these answers, and the requests that got them."""
    document = server.send("GET", "/openapi.json")[1]
    for key, reply in answers.items():
        name, _, insight = key.partition(" ")
        route, request = ("explanations", insight_of(name)) if insight else ("predictions", REQUESTS[name])
        check_exchange(document, f"/{route}/{name}", request, reply)
    request, path = {"input": ["tea"]}, "embed/r1/v1/embeddings"
    check_exchange(document, f"/predictions/{path}", request, server.ask(path, request))


def score(user, name):
    rows = user.rows("score", name, SCORED[name], "--metrics", user.home / "metrics.json")
    return {"rows": rows, "metrics": json.loads((user.home / "metrics.json").read_text())}


def compare(user):
    return json.loads(user.run("compare", "sentiment/r1", "sentiment/r2", "reviews.jsonl", "--json"))


def ask_by_command(user):
    return [user.rows(command, "sentiment", "A dull plot", "--json") for command in ("predict", "explain")]


def export(user, name, platform, folder):
    insights = ["--insights"] * (name in EXPLAINED and platform == "lambda")
    user.run("export", name, "--for", platform, "--out", folder, *insights)


def routes(schema, pages):
    """[method, path, body] for each route of an OpenAPI schema, and for each that the pages name."""
    named = {(method.upper(), path) for path, methods in schema["paths"].items() for method in methods}
    for method, path in re.findall(r"`(GET|POST|PUT|DELETE) (/[^`]*)`", pages):
        named |= {(method, re.sub(r"\[(.*?)\]", optional, path)) for optional in ("", r"\1")}
    calls = {}
    for method, path in named:
        task, body = ("embed", {"input": "tea", "model": "embed"}) if "embeddings" in path else ("sentiment", TEXT)
        body = ENTITIES if "relik" in path else body
        blanks = {
            "[<{]task[>}]": task,
            "r<N>|{round}": "r2" if path.startswith("/models") else "r1",
            "<file.*?>": "sentiment-r2.mar",
            "=N": "=1",
            "…": quote(ENTITIES["text"]),
        }
        for blank, value in blanks.items():
            path = re.sub(blank, value, path)
        calls[method, path] = body if method == "POST" and not path.startswith("/models") else None
    # Management comes last: it unloads sentiment/r2, loads it again, and makes it current.
    order = [*product([False, True], ["DELETE", "POST", "PUT", "GET"])]
    ordered = sorted(calls, key=lambda call: (order.index((call[1].startswith("/models"), call[0])), call[1]))
    return [[*call, calls[call]] for call in ordered]


def metric_names(server):
    return sorted(set(re.findall(r"(?m)^# TYPE (.*)", server.send("GET", "/metrics")[1])))


def has_chromium():
    return shutil.which("chromium") or os.environ.get("CI") == "true"


def attempts(user):
    """The download of a playground after one attempt."""
    from playwright.sync_api import expect, sync_playwright

    require(shutil.which("chromium"), "Chromium is not installed")
    with user.started("playground", "--no-browser") as line, sync_playwright() as playwright:
        options = {"executable_path": shutil.which("chromium"), "args": ["--disable-gpu", "--disable-quic"]}
        page = playwright.chromium.launch(**options).new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{line.split()[-1]}#sentiment")
        page.get_by_label("Text").first.fill("The soup was good.")
        page.get_by_role("radio", name="negative").check()
        page.get_by_role("button", name="Run").click()
        expect(page.get_by_text("Signature verified")).to_be_visible(timeout=120_000)
        with page.expect_download() as started:
            page.get_by_role("button", name="Download").click()
        return [json.loads(row) for row in started.value.path().read_bytes().splitlines()]
