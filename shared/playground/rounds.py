"""What the page is told about rounds: which are served, what each is like, and whether it signed a reply."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import dynabench, ed25519
from ..archive.record import Interface, Labelling, Record
from ..client import message_of
from ..errors import ArchiveError, ConfigError, NotFound, ServerError, VerificationError
from ..fields import quoted
from ..keys import Keyring, PrivateKey, jwks_of
from ..pipelines import mode_named
from ..project.address import Address
from ..project.store import Home, Round
from ..schema import keys_of
from ..verification import verify, verify_dynabench


class Served:
    """The rounds that a server has, as they were when the page last asked."""

    def __init__(self, address: Address, home: Home, find: Callable[[], list[Round]]) -> None:
        self.address, self._home, self._find = address, home, find
        self._listed: dict[str, Round] = {}

    def refresh(self) -> list[Round]:
        self._listed = {each.name: each for each in sorted(self._find(), key=lambda each: (each.task, each.number))}
        return list(self._listed.values())

    def rounds(self) -> list[Round]:
        return list(self._listed.values()) or self.refresh()

    def named(self, name: str) -> Round:
        round = self._listed.get(name) or next((each for each in self.refresh() if each.name == name), None)
        if round is None:
            raise NotFound(f"{quoted(name)} is not served; reload the page to see the rounds that are")
        return round

    def describe(self, round: Round) -> dict[str, Any]:
        return describe(self._home, round)

    def predict(self, round: Round, request: Any) -> dict[str, Any]:
        reply = self.address.ask("predictions", round.name, request)
        return {"reply": reply, "signature": check_signature(round, request, reply)}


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
    config, (labelling, _) = round.config(), _interface(round)
    return {
        "name": round.name,
        "task": round.task,
        "version": round.version,
        "current": round == home.current(round.task),
        "mode": config.mode,
        "model": config.model_name,
        "characters": config.limits.characters,
        # Without an archive there is no telling, and the server is left to choose.
        "methods": labelling.insight_methods if isinstance(labelling, Interface) else [],
        # The writer says which label is meant before any reply has listed them.
        **({"labels": labelling.labels, "scoring": labelling.function} if labelling.function else {}),
    }


def _interface(round: Round) -> tuple[Labelling, bool]:
    """Its labels, and whether it signs. A round that was built on another machine has only its settings to tell."""
    with suppress(ArchiveError):
        interface = Record.load(round.archive).interface
        return interface, interface.signs
    config = round.config()
    pipeline = mode_named(config.mode).pipeline
    function = config.get("function_to_apply", "softmax") if "labels" in keys_of(pipeline.settings_type) else None
    return Labelling(config.get("labels", []), function), pipeline.signs


def check_signature(round: Round, request: Any, reply: Any) -> dict[str, Any] | None:
    """None where no signature is due. The scheme is the round's own: a reply cannot choose a weaker one."""
    config = round.config()
    if not (_interface(round)[1] or (isinstance(request, dict) and request.get("receipt") is True)):
        return None
    try:
        if config.signature == dynabench.SCHEME:
            secret = Keyring(round.task, round.number).signing_key().secret
            ids = {"task_id": config.my_task_id, "round_id": round.number}
            verify_dynabench(request, reply, mode=config.mode, secret=secret, **ids)
            return {"verified": True, "detail": f"Signed by {round.name} with the weak {dynabench.SCHEME} scheme"}
        jwks = None
        if config.signature == ed25519.SCHEME:
            jwks = jwks_of(Keyring(round.task, round.number, PrivateKey).keys())
        verify(request, reply, task=round.task, round_id=round.number, task_id=config.my_task_id, jwks=jwks)
    except (VerificationError, ConfigError) as error:
        return {"verified": False, "detail": str(error)}
    return {"verified": True, "detail": f"Signed by {round.name} with key {reply['key_id']}"}
