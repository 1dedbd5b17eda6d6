"""One real server with a tiny round of each kind, the real command in front of it, and real Chromium."""

import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from shared.build.rounds import build
from shared.examples import open_store
from shared.examples.records import Filter
from tests.build.test_onnx_sources import export
from tests.support.projects import add_round, empty_project
from tests.support.servers import playground, serving

PATIENCE_MS = 120_000  # a round loads torch for its first insight
GATEWAY_HOST = "team.localhost"  # Chromium takes it for loopback, and the playground for any other name
NLI_LABELS = ("entailment", "neutral", "contradiction")
TOPICS = ("food", "films", "pets")


@pytest.fixture(scope="package")
def models(checkpoint, tmp_path_factory):
    return {
        "graph/r1": export(checkpoint(), tmp_path_factory.mktemp("onnx") / "model"),
        "sentiment/r1": checkpoint(),
        "sentiment/r2": checkpoint(seed=1),
        "nli/r1": checkpoint(labels=NLI_LABELS),
        "topics/r1": checkpoint(labels=TOPICS, problem_type="multi_label_classification"),
        "qa/r1": checkpoint(head="span"),
        "embed/r1": checkpoint(head="hidden"),
        "entities/r1": checkpoint(head="token", labels=("O", "B-PER", "B-LOC")),
        "rerank/r1": checkpoint(labels=("score",)),
        "policy/r1": checkpoint(labels=NLI_LABELS),
        "ner/r1": checkpoint(head="token", labels=("O", "B-PER", "B-LOC")),
        "sparse/r1": checkpoint(head="masked"),
    }


@pytest.fixture(scope="package")
def site(tmp_path_factory, models, checkpoint):
    project = empty_project(tmp_path_factory.mktemp("playground"))
    document = {"text": "<i>The Shed</i>", "metadata": {"definition": "where the key is", "aliases": ["crème"]}}
    (project.root / "documents.jsonl").write_text(json.dumps(document))
    parts = {"retriever": str(models["embed/r1"]), "reader": str(checkpoint(labels=("score",)))}
    keys = {
        "sentiment/r1": {"max_length": 32, "insight_tolerance": 0.001},
        "sentiment/r2": {"limits": {"characters": 500}},
        "nli/r1": {"mode": "nli", "signature": "dynabench-sha1"},
        "qa/r1": {"mode": "question_answering", "insight_tolerance": 0.001},
        "embed/r1": {"mode": "embedding"},
        "entities/r1": {"mode": "entity_linking", "annotation_type": "word", "min_score": -1000, **parts},
        "rerank/r1": {"mode": "rerank"},
        "policy/r1": {"mode": "zero_shot", "candidate_labels": list(TOPICS)},
        "ner/r1": {"mode": "token_classification", "signature": "ed25519"},
        "sparse/r1": {"mode": "sparse_embedding"},
    }
    for name, model in models.items():
        build(add_round(project, name, model, **{"max_length": 64} | keys.get(name, {})))
    add_round(project, "sentiment/r0", checkpoint())  # in the project, but not served
    return project


@pytest.fixture(scope="package")
def server(site, models):
    with serving(site, *models, "--backend", "fastapi") as server:
        yield server


@pytest.fixture(scope="package")
def url(site, server):
    with playground(site) as url:
        yield url


@pytest.fixture(scope="package")
def window():
    """A tab costs half of what a window does, and all that the page keeps belongs to its tab."""
    path = shutil.which("chromium")
    if not path and os.environ.get("CI") != "true":
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        window = browser.new_context(ignore_https_errors=True)
        window.new_page()  # it would close with its last tab
        yield window


@pytest.fixture
def store(site):
    """The project's own, which each test finds empty."""
    with open_store(site) as store:
        yield store
        if store.count():
            store.erase(Filter())


@pytest.fixture(params=["store", "tab"])
def either_url(request, url, server):
    """The command keeps attempts in the store, and the page that the server mounts keeps them in the tab."""
    return url if request.param == "store" else re.search(r"Playground: (\S+)", server.banner)[1]


@pytest.fixture
def new_page(window, store):
    """Fails the test on a script's error, a breach of the content policy, or a request that leaves this machine."""
    pages, faults = [], []
    local = ("http://127.0.0.1:", f"https://{GATEWAY_HOST}:", "blob:", "file:")

    def new_page():
        pages.append(page := window.new_page())
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        return page

    yield new_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()
