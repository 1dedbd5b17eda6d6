"""Checking the receipts of stored or imported exchanges, by whichever scheme and key each was signed with."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from .. import dynabench
from ..config import RoundConfig
from ..ed25519 import from_jwks
from ..errors import ArchiveError, ConfigError, VerificationError
from ..keys import Key, Keyring, PrivateKey, jwks_of
from ..project.store import Home
from ..verification import verify, verify_dynabench
from .records import Example, Filter

if TYPE_CHECKING:
    from .store import ExampleStore

_DYNABENCH_DIGITS = 40


class Receipts:
    def __init__(self, home: Home | None, jwks: Mapping[str, Any] | None = None) -> None:
        """Keys are looked up as a server does. Those of `jwks` count too."""
        if jwks is not None:
            from_jwks(jwks)
        self._home, self._public = home, jwks["keys"] if jwks else []
        self.config, self._keys = cache(self._read_config), cache(self._read_keys)

    def _read_config(self, task: str, round: int) -> RoundConfig | None:
        with suppress(ConfigError, ArchiveError):  # a receipt outlives its round
            return self._home.round(f"{task}/r{round}").config() if self._home else None
        return None

    def _read_keys(self, task: str, round: int) -> dict[str, Any]:
        """As arguments of `verify`, which would otherwise read the files again for each row."""
        secrets, private = (
            ring.keys() if ring.exists else [] for ring in (Keyring(task, round, Key), Keyring(task, round, PrivateKey))
        )
        if not (secrets or private or self._public):
            raise ConfigError(f"there is no key here for {task}/r{round}; set ROUNDSERVE_SECRETS_FILE, or pass --jwks")
        public = [*jwks_of(private)["keys"], *self._public]
        secret = [key.secret for key in secrets if key.retired_at is None]
        return {"secret": secret or None, "jwks": {"keys": public} if public else None}

    def fault(self, task: str, round: int, request: Any, reply: Any) -> str | None:
        """Why the reply must not be trusted, if so. Raises `ConfigError` where there is no key to tell by."""
        if not is_signed(reply):
            return "the reply is not signed"
        keys = self._keys(task, round)
        try:
            if len(str(reply["signed"])) == _DYNABENCH_DIGITS:
                self._verify_dynabench(task, round, request, reply, keys["secret"])
                return None
            try:
                verify(request, reply, task=task, round_id=round, **keys)
            except VerificationError:
                if self._public:
                    raise
                verify(request, reply, task=task, round_id=round)  # which can tell a retired key from an unknown one
        except VerificationError as error:
            return str(error)
        return None

    def _verify_dynabench(self, task: str, round: int, request: Any, reply: Any, secrets: list[str] | None) -> None:
        """Only the round's own settings can allow the weak scheme."""
        config = self.config(task, round)
        if config is None or config.signature != dynabench.SCHEME:
            raise VerificationError(f"it is signed by {dynabench.SCHEME}, and no {task}/r{round} here uses that scheme")
        if not secrets:
            raise VerificationError("there is no secret here that could have signed it")
        verify_dynabench(request, reply, task_id=config.my_task_id, round_id=round, mode=config.mode, secret=secrets)


def is_signed(reply: Any) -> bool:
    return isinstance(reply, Mapping) and "signed" in reply


@dataclass(frozen=True)
class Finding:
    id: int
    round: str
    verified: bool | None
    """None for a reply that never had a receipt, such as one to a list of texts."""
    fault: str | None = None


def audit(store: "ExampleStore", receipts: Receipts, where: Filter, *, mark: bool = True) -> Iterator[Finding]:
    """One finding for each stored reply. `mark` keeps a new failure in the store, and clears one that now verifies."""
    for example in store.stream(where):
        findings = [_check(receipts, example, example.round, example.reply, example.verified)]
        if example.other_round is not None and example.other_reply is not None:
            findings.append(_check(receipts, example, example.other_round, example.other_reply, example.other_verified))
        own, other = findings[0].verified, findings[1].verified if findings[1:] else example.other_verified
        if mark and (own is False, other is False) != (example.verified is False, example.other_verified is False):
            store.mark(example.id, verified=own, other_verified=other)
        yield from findings


def _check(receipts: Receipts, example: Example, round: int, reply: Any, verified: bool | None) -> Finding:
    name = f"{example.task}/r{round}"
    has_trace = isinstance(reply, Mapping) and "key_id" in reply
    if verified is None and not (is_signed(reply) or has_trace):
        return Finding(example.id, name, None)
    fault = receipts.fault(example.task, round, example.request, reply)
    return Finding(example.id, name, fault is None, fault)
