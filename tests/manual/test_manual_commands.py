"""Runs the commands of the reference pages, in the starter project with tiny checkpoints in place of its own."""

import json
import shlex
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest

from shared.build.rounds import build_selection
from shared.cli._main import main
from shared.project.project import Project
from tests.build.locks.test_adapters import train
from tests.support.checkpoints import SENTENCES, WORDS
from tests.support.manual import PAGES, blocks
from tests.support.projects import add_round
from tests.support.servers import serving

pytestmark = pytest.mark.server

# One server stands in for each page's own. The tests of each host, and of the playground, start those.
NOT_RUN_HERE = ("roundserve serve", "roundserve playground")
RUN_ELSEWHERE = ("README.md", "guide.md", "examples.md", "training.md")


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line for line in lines if line.startswith(("roundserve", "curl")) and not line.startswith(NOT_RUN_HERE)]


@pytest.fixture(scope="module")
def starter(tmp_path_factory, checkpoint):
    project = Project.create(tmp_path_factory.mktemp("manual"))
    shutil.rmtree(project.root / "tasks/nli")
    shutil.rmtree(project.root / "tasks/topics/r2")
    tagger = checkpoint("bert", "token", ("O", "B-PER", "I-PER"))
    stand_ins = {
        "sequence_classification": {"model_name": checkpoint("bert")},
        "question_answering": {"model_name": checkpoint("bert", "span")},
        "embedding": {"model_name": checkpoint("bert", "hidden")},
        "rerank": {"model_name": checkpoint("bert", labels=("relevant",))},
        "zero_shot": {"model_name": checkpoint("bert", labels=("entailment", "neutral", "contradiction"))},
        "token_classification": {"model_name": tagger},
        "entity_linking": {
            "model_name": tagger,
            "retriever": checkpoint("bert", "hidden"),
            "reader": checkpoint("bert", labels=("relevant",)),
        },
    }
    for round in project.rounds():
        path = round.directory / "setup_config.json"
        keys = json.loads(path.read_text())
        path.write_text(json.dumps(keys | stand_ins[keys["mode"]], default=str))
    add_round(project, "sentiment/r2", checkpoint("bert", seed=1))
    shutil.copytree(checkpoint("bert", "masked"), project.root / "my-splade")
    train(project.root / "runs/adapter", checkpoint("bert"))
    add_round(project, "terms/r1", project.root / "my-splade", mode="sparse_embedding")
    build_selection(project, [], everything=True)
    return project


@pytest.fixture(scope="module")
def server(starter):
    with serving(starter, "--all", "--no-auth", "--backend", "fastapi") as server:
        request = {"hypothesis": "It is a good day"}
        reply = server.ask("/predictions/hs/r4", request)
        attempt = json.dumps({**request, "request": request, "reply": reply})
        files = {
            "request.json": json.dumps(request),
            "reply.json": json.dumps(reply),
            "examples.jsonl": attempt,
            "hs-attempts.jsonl": attempt,
            "my-documents.jsonl": '{"text": "Paris"}',
            "queries.jsonl": json.dumps({"query": SENTENCES[0], "documents": SENTENCES[1:3]}),
            "comments.csv": "text\n" + "".join(f'"{text}"\n' for text in SENTENCES),
            "labelled.csv": "text,label\n" + "".join(f"{text} {at},{at % 2}\n" for at, text in enumerate(WORDS * 3)),
            "reviews.csv": "text,label,source\n" + "".join(f'"{text}",positive,web\n' for text in SENTENCES),
        }
        for name, text in files.items():
            (starter.root / name).write_text(text)
        yield server


@pytest.mark.parametrize("page", [page.name for page in PAGES if page.name not in RUN_ELSEWHERE and commands(page)])
def test_every_command_succeeds(server, starter, page, monkeypatch, capfd):
    monkeypatch.chdir(starter.root)
    for line in commands(page):
        program, *words = shlex.split(line, comments=True)
        if program == "curl":
            address, _, path = words[0].partition("/")
            assert address == "localhost:8080"
            url = f"{urlsplit(server.address.url).netloc}/{path}"
            assert json.loads(subprocess.check_output(["curl", "--silent", "--fail", url, *words[1:]])), line
        else:
            assert main(words) == 0, (line, capfd.readouterr().err)
