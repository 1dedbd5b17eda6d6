"""A user of a released commit makes all that it can store, notes its answers, and deletes the checkpoints."""

import json
import re
import shutil

from . import usage

DOCUMENTS = [
    {"id": 1, "text": "Blue Shed", "metadata": {"definition": "a shed", "aliases": ["the shed"]}},
    {"id": 2, "text": "Pebble", "metadata": {"definition": "a cat"}},
]


def make_project(user, source, checkpoint):
    """The release's starter project, with tiny checkpoints in place of its own."""

    def model(*arguments, **options):
        made = checkpoint(*arguments, **options)
        shutil.copytree(made, user.project / "models" / made.name, dirs_exist_ok=True)
        return f"models/{made.name}"

    user.project.mkdir()
    user.run("init")
    tasks = user.project / "tasks"
    plain = (tasks / "sentiment/r1/handler.py").read_text()
    shutil.rmtree(tasks)
    handlers = {
        "overriding/r1": re.search(r"(?s)```python\n(.*?)```", (source / "docs/handlers.md").read_text())[1],
        "handwritten/r1": next(source.glob("tests/**/handwritten_handler.py")).read_text(),
    }
    rounds = {
        "sentiment/r1": {},
        "sentiment/r2": {"precision": "int8", "sample_file": "reviews.jsonl", "min_agreement": 0.5},
        "nli/r1": {
            "mode": "nli",
            "my_task_id": 1,
            "model_name": model("roberta", labels=("entailment", "neutral", "contradiction")),
            "signature": "dynabench-sha1",
        },
        "qa/r1": {"mode": "question_answering", "model_name": model("bert", "span")},
        "embed/r1": {"mode": "embedding", "model_name": model("bert", "hidden")},
        "entities/r1": {
            "mode": "entity_linking",
            "model_name": model("bert", "token", ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")),
            "retriever": model("bert", "hidden"),
            "reader": model("bert", labels=("score",)),
            "min_score": -1000,
        },
        "hs/r2": {"save_mode": "ctranslate2"},
        "hs/r4": {"save_mode": "torchscript"},
        "overriding/r1": {},
        "handwritten/r1": {"save_mode": "pretrained"},
    }
    common = {"my_task_id": 3, "mode": "sequence_classification", "model_name": model("bert"), "max_length": 64}
    for name, keys in rounds.items():
        (tasks / name).mkdir(parents=True)
        (tasks / name / "setup_config.json").write_text(json.dumps(common | {"my_round_id": int(name[-1])} | keys))
        (tasks / name / "handler.py").write_text(handlers.get(name, plain))
    for name, rows in (usage.TABLES | {"tasks/entities/r1/documents.jsonl": DOCUMENTS}).items():
        (user.project / name).write_text(usage.json_lines(rows))
    user.run("build", "--all")
    user.run("promote", "sentiment/r1")


def use(user, source):
    """Returns what the release answered. Its exports are left in `user.home`."""
    then = {"list": user.rows("list", "--json"), "compare": usage.compare(user), "keys": {}}
    then["score"] = {name: usage.score(user, name) for name in usage.SCORED}
    for platform in usage.PLATFORMS:
        for name in usage.EXPORTED:
            usage.export(user, name, platform, user.home.with_name(platform) / name)
    with user.serving("fastapi", *usage.STANDARD) as server:
        for state in ("retired", "rotated"):
            then["keys"][state] = server.ask("sentiment/r1", usage.TEXT)
            user.run("keys", "rotate")
        then["keys"]["list"] = user.run("keys", "retire", then["keys"]["retired"]["key_id"])
        then["answers"] = usage.answers(server, usage.STANDARD, [*usage.EXPLAINED, "qa/r1"])
        then["commands"] = usage.ask_by_command(user)
        then["attempts"] = usage.attempts(user) if usage.has_chromium() else None
        pages = "".join(page.read_text() for page in source.glob("docs/*.md"))
        calls = usage.routes(server.send("GET", "/openapi.json")[1], pages)
        then["routes"] = [[call, server.send(*call)] for call in calls]
        then["metrics"] = usage.metric_names(server)
    with user.serving("torchserve", *usage.OWN_CODE) as server:
        then["answers"] |= usage.answers(server, usage.OWN_CODE)
    then["archives"] = usage.archives(user)
    shutil.rmtree(user.project / "models")
    return then
