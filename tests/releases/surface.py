"""Prints, as JSON, the command line and the public names of the roundserve that is installed at PYTHONPATH.

It runs as a script under every version, so it knows only the package's entry point and its public names.
Standard input has command lines to try, besides those that it makes up from the parser itself.
"""

import argparse
import contextlib
import functools
import inspect
import io
import itertools
import json
import os
import pkgutil
import sys
from importlib import import_module, metadata

SITE = os.environ["PYTHONPATH"]
NAMED_BY_PAGES = ["client.Refused"]
NAMED_BY_SETTINGS = ["archive.Record.load", "keys.Keyring.__init__", "keys.Keyring.signing_key"]


class Caught(BaseException):
    pass


@functools.cache
def parser_for(command):
    """The parser that the entry point would use."""

    def catch(parser, *_):
        raise Caught(parser)

    (installed,) = metadata.distributions(name="roundserve", path=[SITE])
    original, argparse.ArgumentParser.parse_args = argparse.ArgumentParser.parse_args, catch
    try:
        sys.argv = ["roundserve", command]
        installed.entry_points["roundserve"].load()()
    except Caught as caught:
        return caught.args[0]
    finally:
        argparse.ArgumentParser.parse_args = original


def parses(words):
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        try:
            parser_for(words[0]).parse_args(words)
        except SystemExit as error:
            return not error.code
    return True


def subcommands(parser):
    groups = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    return next((each.choices for each in groups), {})


def leaves(words, parser):
    if not subcommands(parser):
        yield words, [each for each in parser._actions if each.dest != "help"]
    for name, child in subcommands(parser).items():
        yield from leaves([*words, name], child)


def uses(action):
    """Ways to give an argument. Those that its parser refuses are dropped later."""
    values = [[str(each)] for each in action.choices or ["1", "0.5", "a=b"]]
    ways = {0: [[]], "?": [[], *values], "*": [[], *values, ["1", "1"]], "+": [*values, ["1", "1"]]}
    flags = [[flag] for flag in action.option_strings] or [[]]
    return [flag + way for flag in flags for way in ways.get(action.nargs, values)]


def made_up(words, actions):
    """Every use of each argument, alone and with each other one."""
    needed = [uses(each) for each in actions if each.required or not each.option_strings]
    optional = [use for each in actions if each.option_strings and not each.required for use in uses(each)]
    for base in itertools.product(*needed):
        for more in itertools.combinations([[], [], *optional], 2):
            yield [*words, *itertools.chain(*base, *more)]


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)] for each in parameters
    ]


def names(package):
    errors = import_module("roundserve.errors")
    paths = [name for name in {*dir(package), *getattr(package, "_HOMES", ())} if not name.startswith("_")]
    paths += [f"errors.{name}" for name in vars(errors) if not name.startswith("_")]
    for path in sorted({*paths, *NAMED_BY_PAGES, *NAMED_BY_SETTINGS}):
        value = pkgutil.resolve_name(f"roundserve.{path}")
        if inspect.ismodule(value) or not getattr(value, "__module__", "").startswith("roundserve"):
            continue
        if not inspect.isclass(value):
            yield path, {"parameters": signature(value)}
            continue
        yield path, {"bases": [base.__name__ for base in value.__mro__], "status": getattr(value, "status", None)}
        for name, member in inspect.getmembers(value, inspect.isfunction):
            if name == "__init__" or not name.startswith("_"):
                yield f"{path}.{name}", {"parameters": signature(member)}


def main():
    package, given = import_module("roundserve"), json.load(sys.stdin)
    assert package.__file__.startswith(SITE)
    for name in given["names"]:  # a version may load its names on first use, and list them nowhere
        with contextlib.suppress(AttributeError):
            setattr(package, name, getattr(package, name))
    defaults, lines = {}, list(given["lines"])
    for command in subcommands(parser_for("")):
        for words, actions in leaves([command], subcommands(parser_for(command))[command]):
            lines += [] if given["lines"] else made_up(words, actions)
            for at, each in enumerate(sorted(actions, key=lambda each: bool(each.option_strings))):
                defaults |= {" ".join([*words, flag]): repr(each.default) for flag in each.option_strings or [str(at)]}
    print(json.dumps({"defaults": defaults, "lines": list(filter(parses, lines)), "names": dict(names(package))}))


if __name__ == "__main__":
    main()
