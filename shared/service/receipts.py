"""The receipt: who answered and when, and the signature over it all."""

import logging
import time
from typing import Any

import orjson

from .. import dynabench, signing
from ..errors import ConfigError, InvalidField
from ..fields import flag, quoted
from ..keys import Keyring, kind_for
from ..pipelines.base import Reply, Round
from . import wire

logger = logging.getLogger("roundserve")


class Signer:
    def __init__(self, round: Round) -> None:
        self._config, self._record = round.config, round.record
        self._keyring = Keyring(round.record.task, round.record.round_id, kind_for(round.config.signature))

    def require_key(self) -> None:
        """Raises a ConfigError unless it could sign now."""
        _ = self._keyring.signing_key().id

    def check_offered(self) -> None:
        """Refuse a request for a receipt that could not be signed, while its status can still be set."""
        if self._config.signature == dynabench.SCHEME:
            raise InvalidField(
                f"{self._record.name} signs by {dynabench.SCHEME}, which covers only single predictions; "
                'leave "receipt" out'
            )
        try:
            self.require_key()
        except ConfigError as error:
            logger.warning("A request for a receipt was refused: %s", error)  # it names paths, so not for the client
            kind = self._keyring.kind
            raise InvalidField(
                f'"receipt" needs a {kind.noun} to sign with, and this deployment has none that it can use. '
                f"Leave it out, or give the server {kind.variable} or a {kind.noun}s file"
            ) from None

    def sign(self, request: Any, reply: dict[str, Any]) -> dict[str, Any]:
        key = self._keyring.signing_key()
        reply = {
            **reply,
            "task": self._record.task,
            "task_id": self._config.my_task_id,
            "round_id": self._config.my_round_id,
            "model": self._record.digest,
            "key_id": key.id,
            "issued_at": int(time.time()),
        }
        if self._config.signature == dynabench.SCHEME:
            return {**reply, "signed": dynabench.signature_of(request, reply, key.secret, self._config.mode)}
        return {**reply, "signed": key.sign(signing.message_of(request, reply))}

    def sign_any(self, request: Any, reply: Reply) -> dict[str, Any]:
        """Signs the numbers that a client will parse: a float32 is written with fewer digits than its exact value."""
        parsed = orjson.loads(wire.encode(reply))
        try:
            return self.sign(request, parsed if isinstance(parsed, dict) else {"results": parsed})
        except ValueError:
            raise InvalidField(
                "the reply holds an integer too large to sign exactly, such as a document's id; "
                'leave "receipt" out, or build the round with that as a string'
            ) from None


def asks_for_receipt(body: Any) -> bool:
    return isinstance(body, dict) and flag(body, "receipt")


def refuse_receipt(body: Any, path: str) -> None:
    """For another server's route, whose reply has no place for one."""
    if asks_for_receipt(body):
        raise InvalidField(f'/{path} gives no receipts; leave "receipt" out, or ask at the round\'s own URL')


def check_signable(request: Any) -> None:
    """Refuse an integer, such as a 64-bit user id, that canonical JSON would round."""
    for name, value in request.items() if isinstance(request, dict) else ():
        if not _is_exact(value):
            raise InvalidField(f"{quoted(name)} holds an integer too large to sign exactly; send it as a string")


def _is_exact(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_exact, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, int) or signing.survives_as_double(value)
