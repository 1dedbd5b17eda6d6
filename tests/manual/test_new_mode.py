"""The architecture page's example mode, added to a copy of the package as the page says, and used by real commands."""

import json
import re
import shutil

import pytest

from shared import verify
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.manual import blocks
from tests.support.openapi import check_exchange
from tests.support.projects import CHECKOUT
from tests.support.servers import roundserve, serving

pytestmark = pytest.mark.server

LABELS = ("O", "PER", "LOC")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    shutil.copytree(CHECKOUT / "shared", site / "shared")
    page = (CHECKOUT / "docs/architecture.md").read_text()
    path, name = re.search(r'Save it as `(\S+)`,\s+and\s+add\s+`("\w+")`\s+to\s+`MODES`', page).groups()
    (site / path).parent.mkdir()
    (site / path).write_text(blocks("architecture.md", "python")[0])
    listing = site / "shared/pipelines/__init__.py"
    listing.write_text(listing.read_text().replace("MODES = [\n", f"MODES = [\n    {name},\n"))
    return str(site)


@pytest.fixture(scope="module")
def models(checkpoint):
    return [checkpoint("bert", "token", LABELS, seed=seed) for seed in (0, 1)]


@pytest.fixture(scope="module")
def command(site, module_project, models):
    """Runs the copy, in a project where it has made and built two rounds."""

    def command(*words):
        done = roundserve(module_project.root, *words, PYTHONPATH=site)
        assert done.returncode == 0, done.stderr
        return done.stdout

    command("new-round", "tags", "--mode", "tagging", "--model", models[0])
    command("new-round", "tags", "--model", models[1])
    command("build", "tags/r1", "tags/r2")
    return command


@pytest.fixture(scope="module")
def server(site, module_project, command):
    with serving(module_project, "tags/r1", "--backend", "fastapi", PYTHONPATH=site) as server:
        yield server


@pytest.fixture(scope="module")
def expected(models):
    """For each round, the tags that transformers gives each of `SENTENCES`."""

    def tags(reference, text):
        encoded, best = reference.encode(text).encodings[0], reference.logits(text).argmax(-1)
        rows = zip(encoded.offsets, best, encoded.special_tokens_mask, strict=True)
        return [[*at, LABELS[index]] for at, index, is_special in rows if index and not is_special]

    return [[tags(reference, text) for text in SENTENCES] for reference in (Reference(m, "token") for m in models)]


@pytest.fixture(scope="module")
def names(expected):
    return [[" ".join(name for *_, name in tags) for tags in round] for round in expected]


@pytest.fixture(scope="module")
def table(module_project, names):
    """The first round is right on every row."""
    rows = [{"text": text, "label": label} for text, label in zip(SENTENCES, names[0], strict=True) if label]
    (module_project.root / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "rows.jsonl"


def test_it_serves_the_tags_of_transformers_and_signs_them(server, expected):
    requests = [{"text": text} for text in SENTENCES]
    replies = [verify(each, server.ask("/predictions/tags", each), task="tags", round_id=1) for each in requests]
    assert [reply["tags"] for reply in replies] == expected[0]
    assert any(expected[0])


@pytest.mark.parametrize(("route", "keys"), [("explanations", {}), ("predictions", {"insight": True})])
def test_it_refuses_an_insight(server, route, keys):
    assert "insight" in server.ask(f"/{route}/tags", {"text": "good day", **keys}, 422)["message"]


def test_the_openapi_document_has_its_shapes(server):
    document, request = server.ask("/openapi.json", None, method="GET"), {"text": SENTENCES[0]}
    check_exchange(document, "/predictions/tags/r1", request, server.ask("/predictions/tags/r1", request))
    assert "/explanations/tags/r1" not in document["paths"]
    assert "<b>tags</b>" in server.send("/docs", method="GET")[2].decode()


def test_it_is_scored_and_compared(command, table, names):
    pairs = [(first, second) for first, second in zip(*names, strict=True) if first]
    broken = sum(first != second for first, second in pairs)
    scored = [json.loads(line) for line in command("score", "tags/r2", table).splitlines()]
    assert [row["tags"] for row in scored] == [second for _, second in pairs]

    found = json.loads(command("compare", "tags/r1", "tags/r2", table, "--json"))
    exact = found["metrics"]["exact_match"]
    assert (exact["before"], exact["after"]) == pytest.approx((1, 1 - broken / len(pairs)))
    assert (found["fixed"], found["broken"]) == (0, broken) != (0, 0)
