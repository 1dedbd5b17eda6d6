"""Check that replies came from the task and round that you expect, for their requests.

With --jwks, only its public keys count. Otherwise keys are looked up as the server does:
ROUNDSERVE_SECRET_<TASK>_R<N>, ROUNDSERVE_SECRET, then the secrets file, and likewise private keys.
The exit status is 0 only if every reply verifies.

Examples:
  roundserve verify sentiment/r1 --request request.json --reply reply.json
  roundserve verify sentiment --request request.json --max-age 300 --expect uid=a-17 < reply.json
  roundserve verify hs sentiment/r1 --rows examples.jsonl
  roundserve verify hs --rows examples.jsonl --jwks jwks.json --recompute --store archives
"""

import json
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..ed25519 import from_jwks
from ..errors import ConfigError, VerificationError
from ..files import RepeatedKey, json_fault, read_json_object, without_repeats
from ..keys import Keyring
from ..verification import verify, verify_dynabench

if TYPE_CHECKING:
    from ..build.recompute import Recomputer

_DYNABENCH_MODES = ("sequence_classification", "nli", "question_answering")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "rounds", nargs="+", type=_round, metavar="TASK[/rN]", help="what you expect; TASK accepts any of its rounds"
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--request", metavar="FILE", help="the body that was sent: JSON, or plain text")
    source.add_argument("--rows", metavar="FILE", help='JSON Lines with "request" and "reply"; - is standard input')
    parser.add_argument("--reply", default="-", metavar="FILE", help="the reply to --request (default: standard input)")
    parser.add_argument("--plain", action="store_true", help="the request was sent as text, though it is in quotes")
    parser.add_argument("--max-age", type=float, metavar="SECONDS", help="refuse an older reply")
    parser.add_argument(
        "--expect",
        action="append",
        type=_field,
        default=[],
        metavar="NAME=TEXT",
        help="a field that the request must have, or NAME:=JSON for other types; may be repeated",
    )
    parser.add_argument("--task-id", type=int, metavar="N", help="the task id that you expect")
    parser.add_argument("--model", metavar="DIGEST", help="the digest that you expect, as `roundserve list` shows it")
    parser.add_argument("--jwks", type=Path, metavar="FILE", help="the public keys, from `roundserve keys public`")
    again = parser.add_argument_group("to check the answer too")
    again.add_argument("--recompute", action="store_true", help="run the request on the archive that the reply names")
    again.add_argument("--store", type=Path, metavar="DIR", help="look for that archive here, not in this project")
    again.add_argument(
        "--tolerance", type=float, metavar="X", help="how far a number may be off (default: 0.001 in fp32, else 0.1)"
    )
    parser.add_argument(
        "--dynabench",
        choices=_DYNABENCH_MODES,
        metavar="MODE",
        help=f"check the weak dynabench-sha1 scheme instead, for a round of this mode: {', '.join(_DYNABENCH_MODES)}",
    )


def run(arguments: Namespace) -> None:
    _check_flags(arguments)
    checker = _Checker(arguments)
    if arguments.rows is not None:
        _verify_rows(arguments.rows, checker)
    else:
        request = _request(_read(arguments.request), plain=arguments.plain)
        print(f"Verified: {checker.check(request, _parse(_read(arguments.reply), 'the reply'))}")
    if checker.recomputer:
        print(checker.recomputer.summary())


def _check_flags(arguments: Namespace) -> None:
    if len(dict(arguments.expect)) < len(arguments.expect):
        raise ConfigError("--expect names a field twice, and a field has one value; keep one")
    if arguments.rows is not None and (arguments.reply != "-" or arguments.plain):
        raise ConfigError("--reply and --plain go with --request; --rows would leave them unchecked")
    if arguments.request == arguments.reply == "-":
        raise ConfigError("standard input cannot be both the request and the reply; name a file for one")
    if arguments.dynabench:
        if len(arguments.rounds) > 1 or None in (arguments.rounds[0][1], arguments.task_id):
            raise ConfigError("--dynabench needs one TASK/rN and --task-id, because its signature names neither")
        if arguments.expect or arguments.model or arguments.max_age is not None:
            raise ConfigError("that scheme signs no time, digest or extra field; drop --max-age, --model and --expect")
        if arguments.jwks or arguments.recompute:
            raise ConfigError("that scheme has no public key and signs no digest; drop --jwks and --recompute")
    if not arguments.recompute and (arguments.store or arguments.tolerance is not None):
        raise ConfigError("--store and --tolerance go with --recompute")
    if not 0 <= (arguments.tolerance or 0) < 1:
        raise ConfigError("--tolerance must be at least 0, and below 1")


class _Checker:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._jwks = read_json_object(arguments.jwks) if arguments.jwks else None
        if self._jwks is not None:
            from_jwks(self._jwks)
        self.recomputer = _recomputer(arguments) if arguments.recompute else None

    def check(self, request: Any, reply: Any) -> str:
        """Returns the round and key that signed."""
        origin = _verify(request, reply, self._arguments, self._jwks)
        if self.recomputer:  # only now, so that a forged reply picks no archive to run
            self.recomputer.check(request, reply)
        return origin


def _recomputer(arguments: Namespace) -> "Recomputer":
    try:
        from ..build.recompute import Recomputer
        from ._arguments import home_of
    except ModuleNotFoundError as error:  # as in a backend's light install
        raise ConfigError(f"--recompute runs the model, and {error.name} is not installed; pip install .") from None
    return Recomputer(home_of(arguments).archives, arguments.tolerance)


def _verify_rows(name: str, checker: _Checker) -> None:
    verified: Counter[str] = Counter()
    failed = 0
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = _parse(line, "the row")
                if not isinstance(row, dict) or not row.keys() >= {"request", "reply"}:
                    raise VerificationError('the row must be an object with "request" and "reply"')
                verified[checker.check(row["request"], row["reply"])] += 1
            except VerificationError as error:
                failed += 1
                print(f"Line {number}: {error}")
    for origin, count in sorted(verified.items()):
        print(f"Verified {count}: {origin}")
    if failed:
        raise VerificationError(f"{failed} of {failed + verified.total()} rows did not verify")
    if not verified:
        raise VerificationError("there are no rows to verify")


def _verify(request: Any, reply: Any, arguments: Namespace, jwks: Mapping[str, Any] | None) -> str:
    task, round_id = _expected_round(reply, arguments.rounds)
    if arguments.dynabench:
        assert round_id is not None
        secrets = [key.secret for key in Keyring(task, round_id).keys() if key.retired_at is None]  # noqa: SIM118
        mode = arguments.dynabench
        verify_dynabench(request, reply, task_id=arguments.task_id, round_id=round_id, mode=mode, secret=secrets)
        return f"{task}/r{round_id}, by the dynabench-sha1 scheme"
    checks = {"max_age": arguments.max_age, "task_id": arguments.task_id, "model": arguments.model}
    verify(request, reply, task=task, round_id=round_id, expect=dict(arguments.expect), jwks=jwks, **checks)
    return f"{task}/r{reply['round_id']}, key {reply['key_id']}"


def _expected_round(reply: Any, allowed: list[tuple[str, int | None]]) -> tuple[str, int | None]:
    """The allowed round that the reply claims to be from; else the first, which will refuse it."""
    claim = reply if isinstance(reply, Mapping) else {}
    fitting = (each for each in allowed if each[0] == claim.get("task") and each[1] in (None, claim.get("round_id")))
    return next(fitting, allowed[0])


def _request(body: bytes, *, plain: bool) -> Any:
    """As a server reads it: a JSON object or string is parsed, and any other body is the text."""
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise VerificationError("the request is not UTF-8, so no server has signed it") from None
    if not plain and text.lstrip().startswith(("{", '"')):
        with suppress(ValueError, RecursionError):
            return _loads(text)
    return text


def _read(name: str) -> bytes:
    return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()


def _parse(content: bytes, what: str) -> Any:
    try:
        return _loads(content)
    except (ValueError, RecursionError) as error:
        raise VerificationError(f"{what} is not JSON: {json_fault(error)}") from None


def _loads(content: str | bytes) -> Any:
    try:
        return json.loads(content, object_pairs_hook=without_repeats)
    except RepeatedKey:
        raise VerificationError(
            "a field is given twice, so another parser may read a value that was not signed"
        ) from None


def _round(name: str) -> tuple[str, int | None]:
    if not (named := re.fullmatch(r"([a-z0-9_-]+)(?:/r([0-9]+))?", name)):
        raise ArgumentTypeError(f"name a task or round, as in sentiment/r1, not {name!r}; a file goes after --rows")
    return named[1], int(named[2]) if named[2] else None


def _field(setting: str) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    with suppress(ValueError, RecursionError):
        if equals:
            return (name[:-1], json.loads(value)) if name.endswith(":") else (name, value)
    raise ArgumentTypeError(f"write NAME=TEXT or NAME:=JSON, not {setting!r}")
