"""The ``roundserve`` command. Each module beside this whose name starts with a letter is one subcommand."""

import argparse
import ast
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from .. import __version__
from ..errors import ConfigError, RoundserveError
from ..files import in_words, writing

_DESCRIPTION = "Signed predictions, word attributions and embeddings from TorchServe model archives."
_EXAMPLE = """\
Example:
  roundserve init demo && cd demo
  roundserve serve sentiment
  roundserve predict sentiment "It is a good day"    # in a second terminal
"""
_CLIENTS = ("explain", "predict", "verify")
"""The commands that only ask a server or read its replies."""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal's encoding may lack a character
    try:
        arguments = parser_for(words[0] if words else "").parse_args(words)
        try:
            return arguments.run(arguments) or 0
        finally:
            _flush()
    except BrokenPipeError:  # as in `roundserve ... | head`
        _discard_output()
        return 141
    except (RoundserveError, OSError) as error:
        print(f"roundserve: {in_words(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _flush() -> None:
    """Left to Python's exit, a failure would be reported as an ignored exception, with no file."""
    try:
        with writing("standard output"):
            print(end="", flush=True)
    except OSError:
        _discard_output()
        raise


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def parser_for(chosen: str) -> argparse.ArgumentParser:
    """Only the chosen command is imported: help is instant, and `verify` needs none of the heavy libraries."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("roundserve", description=_DESCRIPTION, epilog=_EXAMPLE, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"roundserve {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        name = path.stem.replace("_", "-")
        text = ast.get_docstring(ast.parse(path.read_bytes())) or ""
        description, heading, example = text.partition("Example")
        command = commands.add_parser(
            name,
            help=text.partition("\n")[0],
            description=description,
            epilog=heading + example,
            formatter_class=layout,
        )
        if name == chosen:
            _check_system(name)
            module = import_module(f"{__package__}.{path.stem}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _check_system(command: str) -> None:
    if sys.platform == "win32" and command not in _CLIENTS:
        raise ConfigError(
            f"`{command}` needs Linux or macOS. On Windows, run `wsl --install`, and install roundserve inside WSL."
        )
