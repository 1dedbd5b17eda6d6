"""Loading a handler as TorchServe does, in a process of its own, to see what it is and what it answers."""

import ast
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..archive.record import HandlerKind
from ..archive.unpacking import scratch_directory, unpack
from ..errors import BuildError
from ..keys import key_files
from ..project.project import RoundFolder
from ..project.secrets import ensure_private_key
from ..terminal import printable, say
from .inputs import round_code
from .pack import copy_files, runtime_files

_SCRIPT = Path(__file__).with_name("trial_script.py")
_SECONDS = 600
_NAMING = ("id", "attr", "name")
"""Where a node of Python's syntax tree keeps a name."""


def handler_kind(round: RoundFolder) -> HandlerKind:
    path, code = round.directory / "handler.py", round_code(round)
    if not path.is_file():
        raise BuildError(f"{path} is missing; copy it from another round")
    try:
        trees = {name: ast.parse(file.read_bytes(), file) for name, file in code.items()}
    except SyntaxError as error:
        raise BuildError(f"{error.filename} line {error.lineno}: {error.msg}") from None
    if len(trees) == 1 and _is_plain(trees["handler.py"]):
        return "standard"
    with scratch_directory() as scratch:
        copy_files({**runtime_files("overriding"), "settings.py": round.root / "settings.py", **code}, Path(scratch))
        try:
            kind, classes = _run(Path(scratch), "kind", None)
        except BuildError as error:
            # It may need the model's files, or a library that only the server has. Either way it has code of its own.
            say(f"Note: {path} cannot be imported here, so only a server can try it. {error}")
            names = {getattr(node, key, "") for tree in trees.values() for node in ast.walk(tree) for key in _NAMING}
            return "overriding" if "RoundHandler" in names else "hand-written"
    if kind != "hand-written" and classes != 1:
        raise BuildError(f"{path} defines {classes} classes and TorchServe takes one; move others to another file")
    found: HandlerKind = kind
    return found


def _is_plain(tree: ast.Module) -> bool:
    """The usual handler runs nothing, so it need not be loaded, which takes seconds."""

    def acts(statement: ast.stmt) -> bool:
        is_comment = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        return not (is_comment or isinstance(statement, ast.Pass))

    match list(filter(acts, tree.body)):
        case [ast.ImportFrom() as imported, ast.ClassDef(bases=[base], keywords=[], decorator_list=[], body=body)]:
            is_ours = (ast.unparse(imported), ast.unparse(base)) == ("from shared import RoundHandler", "RoundHandler")
            return is_ours and not any(map(acts, body))
    return False


def ask_handler(archive: Path, bodies: Sequence[Any]) -> list[tuple[int, bytes]]:
    """The status and reply that the archive's own handler gives each body, with no server."""
    with scratch_directory() as scratch:
        ensure_private_key(unpack(archive, Path(scratch)))
        return [(status, reply.encode()) for status, reply in _run(Path(scratch), "ask", bodies)]


def _run(directory: Path, action: str, given: Any) -> Any:
    result = directory / ".result.json"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        done = subprocess.run(
            [sys.executable, "-P", _SCRIPT, action, result],
            cwd=directory,
            env=environment | key_files(),
            input=json.dumps(given).encode(),
            capture_output=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BuildError(f"The handler was not done after {_SECONDS} seconds") from None
    if not result.exists():
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise BuildError(f"The handler failed with {printable(cause)}")
    if b"A request failed with" in done.stderr:  # the replies point to a log, and this is it
        say(printable(done.stderr.decode(errors="replace").strip()))
    return json.loads(result.read_bytes())
