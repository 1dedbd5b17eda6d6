"""Scratch projects, and their rounds opened in this process."""

import json
import shutil
from pathlib import Path

from shared.archive.protocol import Request, Route
from shared.archive.unpacking import unpack
from shared.build.rounds import build
from shared.project.project import Project
from shared.service import Service

CHECKOUT = Path(__file__).resolve().parents[2]
SECRET = "a-secret-for-the-tests-only"
HANDLER = (CHECKOUT / "tasks/sentiment/r1/handler.py").read_text()


def empty_project(root):
    (root / "tasks").mkdir(parents=True)
    for name in ("settings.py", "config.properties"):
        shutil.copy(CHECKOUT / name, root)
    return Project(root)


def add_round(project, name, model, handler=HANDLER, **keys):
    """Write the round `name`, such as "sentiment/r1"; `keys` go to its setup_config.json."""
    directory = project.root / "tasks" / name
    directory.mkdir(parents=True, exist_ok=True)
    number = int(name.rpartition("/r")[2])
    config = {"my_task_id": 3, "my_round_id": number, "model_name": str(model), "mode": "sequence_classification"}
    (directory / "setup_config.json").write_text(json.dumps(config | keys))
    (directory / "handler.py").write_text(handler)
    return project.round(name)


def open_round(round, **options):
    """Build the round, and return this checkout's Service on its unpacked archive."""
    build(round)
    directory = round.root / "unpacked" / round.name
    unpack(round.archive, directory)
    return Service(directory, **options)


def as_request(body, content_type="application/json", **route):
    return Request(body if isinstance(body, bytes) else json.dumps(body).encode(), content_type, Route(**route))


def ask_all(service, bodies, **options):
    """Send the bodies as one batch; returns (status, reply) for each."""
    responses = service.answer([as_request(body, **options) for body in bodies])
    return [(response.status, json.loads(response.body)) for response in responses]


def ask(service, body, status=200, **options):
    """The reply to one body, which must have this status."""
    ((found, reply),) = ask_all(service, [body], **options)
    assert found == status, reply
    return reply
