"""The receipt: who answered and when, and the signature over it all."""

import time
from typing import Any

from .. import dynabench, signing
from ..errors import InvalidField
from ..fields import quoted
from ..keys import Keyring
from ..pipelines.base import Round


class Signer:
    def __init__(self, round: Round) -> None:
        self._config, self._record = round.config, round.record
        self._keyring = Keyring(round.record.task, round.record.round_id)
        self._keyring.signing_key()  # without a secret, fail the load and not the first request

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
        return {**reply, "signed": signing.signature_of(request, reply, key.secret)}


def check_signable(request: Any) -> None:
    """Refuse an integer, such as a 64-bit user id, that canonical JSON would round."""
    for name, value in request.items() if isinstance(request, dict) else ():
        if not _is_exact(value):
            raise InvalidField(f"{quoted(name)} holds an integer too large to sign exactly; send it as a string")


def _is_exact(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_exact, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, int) or signing.survives_as_double(value)
