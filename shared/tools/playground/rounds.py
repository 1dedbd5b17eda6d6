"""What the page is told about rounds: which are served, what each is like, and whether it signed a reply."""

from typing import Any

from ... import dynabench
from ...archive import MAIN_PART, Record
from ...client import message_of
from ...config import RoundConfig
from ...errors import ConfigError, RoundserveError, ServerError, VerificationError
from ...keys import Keyring
from ...pipelines import pipeline_for
from ...pipelines.sequence_classification import Classification, Settings
from ...verification import verify, verify_dynabench
from ..server.address import Address
from ..server.store import Home, Round


def served_rounds(home: Home, address: Address) -> list[Round]:
    """The project's or the store's rounds that the server has."""
    rounds = home.rounds()
    if address.management_url is None:
        return [each for each in rounds if _answers(address, each)]
    loaded = {task: address.loaded(task) for task in {each.task for each in rounds}}
    return [each for each in rounds if each.version in loaded[each.task]]


def _answers(address: Address, round: Round) -> bool:
    """A served round refuses an empty request for its missing fields, which runs no model."""
    status, reply = address.post(f"predictions/{round.name}", {}, timeout=60)
    if status in (400, 401, 403):  # TorchServe says 400 for a wrong token
        raise ServerError(f"{address.url} answered {status}: {message_of(reply)}; is ROUNDSERVE_TOKEN its token?")
    return status != 404


def describe(home: Home, round: Round) -> dict[str, Any]:
    config = round.config()
    return {
        "name": round.name,
        "task": round.task,
        "version": round.version,
        "current": round == home.current(round.task),
        "mode": config.mode,
        "model": config.model_name,
        **(_labelling(round, config) if issubclass(pipeline_for(config.mode), Classification) else {}),
    }


def _labelling(round: Round, config: RoundConfig) -> dict[str, Any]:
    """The writer says which label is meant before any reply has listed them."""
    try:
        spec = Record.load(round.archive).models[MAIN_PART]
        decider = config.read_mode_keys(Settings).decider(spec)
    except (RoundserveError, KeyError):  # built on another machine, or with a handler and keys of its own
        return {"labels": config.get("labels", []), "scoring": config.get("function_to_apply", "softmax")}
    return {"labels": decider.labels.names, "scoring": decider.function}


def check_signature(round: Round, request: Any, reply: Any) -> dict[str, Any] | None:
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
        verify(request, reply, task=round.task, round_id=round.number, task_id=config.my_task_id)
    except (VerificationError, ConfigError) as error:
        return {"verified": False, "detail": str(error)}
    return {"verified": True, "detail": f"Signed by {round.name} with key {reply['key_id']}"}
