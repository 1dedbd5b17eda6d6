"""Writing an archive again around the same weights, under the same digest. No checkpoint is needed."""

import json
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..archive.record import ARCHIVE_FORMAT, amend_record, hash_files
from ..archive.unpacking import unpack
from ..config import CONFIG_FILE
from ..errors import BuildError
from ..files import write_json
from ..terminal import say, working
from .freshness import Built
from .interface import interface_of
from .pack import add_runtime, library_versions, pack
from .samples import read_samples
from .trial import ask_handler

_TOLERANCE = 1e-5
_CHANGING = ("issued_at", "signed")


def with_settings(built: Built, settings: dict[str, Any], archive: Path) -> None:
    """`settings` differ from the archive's only in keys that change no answer."""
    with _reopened(built, archive) as contents:
        write_json(contents / CONFIG_FILE, settings)


def with_new_code(built: Built, archive: Path) -> None:
    name = built.record.name
    with working(f"Repacking {name} with today's code"), _reopened(built, archive) as contents:
        add_runtime(contents, built.record.handler)
        built.lock.save(contents)
        interface = asdict(interface_of(contents, built.record.models))
        amend_record(contents, format=ARCHIVE_FORMAT, libraries=library_versions(), interface=interface)
    bodies = _requests(built.record.interface.example)
    with working(f"Comparing the answers of {name} before and after"):
        before, after = ask_handler(built.archive, bodies), ask_handler(archive, bodies)
    for body, (old_status, old), (status, new) in zip(bodies, before, after, strict=True):
        if old_status != status or (status == 200 and not _same(_parsed(old), _parsed(new))):
            raise BuildError(
                f"today's code gives another answer to {json.dumps(body)[:200]}, so the archive stays as it is. "
                f"It was {old_status} {old[:200]!r}, and would be {status} {new[:200]!r}. Make a new round instead."
            )
    answered = sum(status == 200 for status, _ in after)
    if not answered:
        raise BuildError("its handler answers none of the usual requests, so nothing shows that it would stay the same")
    say(f"The same answers to {answered} requests, within {_TOLERANCE:g}")


@contextmanager
def _reopened(built: Built, archive: Path) -> Iterator[Path]:
    contents = archive.with_name("contents")
    unpack(built.archive, contents)
    shutil.rmtree(contents / "MAR-INF")
    (contents / "model-config.yaml").unlink()
    yield contents
    amend_record(contents, files=hash_files(contents))
    pack(contents, archive)


def _requests(example: dict[str, Any]) -> list[dict[str, Any]]:
    """The mode's example with other texts in it: short ones, and one past any model's length. Then an insight."""
    pairs = read_samples(None, pairs=True)
    pairs.append([" ".join(first for first, _ in pairs), pairs[0][1]])

    def filled(name: str, value: Any, first: str, second: str) -> Any:
        text = second if example.get("context") and name != "context" else first
        return [first, second] if isinstance(value, list) else text if value and isinstance(value, str) else value

    bodies = [{name: filled(name, value, *pair) for name, value in example.items()} for pair in pairs]
    return [example, *bodies, example | {"insight": True, "target": 0, "steps": 8}]


def _parsed(reply: bytes) -> Any:
    with suppress(ValueError):
        return json.loads(reply)
    return reply


def _same(old: Any, new: Any) -> bool:
    """A reply may gain fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and (key in _CHANGING or _same(value, new[key])) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, abs_tol=_TOLERANCE)
    return bool(old == new)
