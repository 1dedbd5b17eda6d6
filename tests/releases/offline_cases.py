"""test_stored.py runs this in namespaces with no network, and names the backend and the folders in variables."""

import json
import os
from pathlib import Path

from tests.server.namespaces import check_isolated

from . import usage
from .installed import User


def test_serve():
    check_isolated()
    backend, site, home, noted = json.loads(os.environ["CASE"])
    user, then = User(Path(site), Path(home)), json.loads(Path(noted).read_text())
    rounds = usage.REQUESTS if backend == "torchserve" else usage.STANDARD
    with user.serving(backend, *rounds) as server:
        found = usage.answers(server, rounds)
        usage.check_answers(user, found, then["answers"])
        if backend != "torchserve":
            usage.check_schemas(server, {name: then["answers"][name] for name in (*found, "qa/r1 insight")})
        assert server.ask("sentiment", usage.TEXT)["round_id"] == 1, "the promoted round is not the newest"
