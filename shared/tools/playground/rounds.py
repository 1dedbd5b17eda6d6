"""What the page is told about rounds: which are served, what each is like, and whether it signed a reply."""

import json
from contextlib import suppress
from typing import Any

from ... import dynabench
from ...archive import MAIN_PART, Record
from ...errors import ArchiveError, ConfigError, ServerError, VerificationError
from ...keys import Keyring
from ...pipelines import pipeline_for
from ...verification import verify, verify_dynabench
from ..project import Project, RoundFolder
from ..server.address import Address, message_of


def served_rounds(project: Project, address: Address) -> list[RoundFolder]:
    """The project's rounds that the server has."""
    rounds = project.rounds()
    if address.management_url is None:
        return [each for each in rounds if _answers(address, each)]
    loaded = {task: _loaded(address, task) for task in {each.task for each in rounds}}
    return [each for each in rounds if each.version in loaded[each.task]]


def _loaded(address: Address, task: str) -> list[str]:
    status, reply = address.manage("GET", f"models/{task}/all", timeout=60)
    if status not in (200, 404):
        raise ServerError(f"{address.management_url} answered {status}: {message_of(reply)}")
    return [each["modelVersion"] for each in json.loads(reply)] if status == 200 else []


def _answers(address: Address, round: RoundFolder) -> bool:
    """A served round refuses an empty request for its missing fields, which runs no model."""
    status, reply = address.post(f"predictions/{round.name}", {}, timeout=60)
    if status in (400, 401, 403):  # TorchServe says 400 for a wrong token
        raise ServerError(f"{address.url} answered {status}: {message_of(reply)}; is ROUNDSERVE_TOKEN its token?")
    return status != 404


def describe(round: RoundFolder) -> dict[str, Any]:
    config = round.config()
    labels = config.get("labels", [])
    with suppress(ArchiveError, KeyError):  # built on another machine: the page learns them from the first reply
        labels = labels or Record.load(round.archive).models[MAIN_PART].labels
    return {
        "name": round.name,
        "task": round.task,
        "version": round.version,
        "current": round == Project(round.root).current(round.task),
        "mode": config.mode,
        "model": config.model_name,
        "labels": labels,
    }


def check_signature(round: RoundFolder, request: Any, reply: Any) -> dict[str, Any] | None:
    """None for a mode that signs nothing. The scheme is the round's own: a reply cannot choose a weaker one."""
    config = round.config()
    if not pipeline_for(config.mode).signs:
        return None
    try:
        if config.signature == dynabench.SCHEME:
            secret = Keyring(round.task, round.number).signing_key().secret
            ids = {"task_id": config.my_task_id, "round_id": round.number}
            verify_dynabench(request, reply, mode=config.mode, secret=secret, **ids)
            return {"verified": True, "detail": f"Signed by {round.name} with the weak {dynabench.SCHEME} scheme"}
        verify(request, reply, task=round.task, round_id=round.number)
    except (VerificationError, ConfigError) as error:
        return {"verified": False, "detail": str(error)}
    return {"verified": True, "detail": f"Signed by {round.name} with key {reply['key_id']}"}
