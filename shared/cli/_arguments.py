"""Arguments that several commands share."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..client import base_url
from ..errors import ConfigError, DataError, ServerError
from ..project.address import Address
from ..project.project import TASK_NAME, Project
from ..project.store import Home, Store


def add_selection(parser: ArgumentParser) -> None:
    default = "default: the current round of DEFAULT_TASKS in settings.py"
    parser.add_argument("rounds", nargs="*", metavar="TASK[/rN]", help=default)
    parser.add_argument("--all", action="store_true", help="every round of every task")


def add_server(parser: ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--url", help="a server other than this project's; its token is read from ROUNDSERVE_TOKEN")
    where.add_argument("--store", type=Path, metavar="DIR", help="this folder of archives and its servers, no project")


def add_management(parser: ArgumentParser) -> None:
    add_server(parser)
    parser.add_argument(
        "--management-url",
        metavar="URL",
        help="with --url, that server's management port (default: ROUNDSERVE_MANAGEMENT_URL); "
        "its token is read from ROUNDSERVE_MANAGEMENT_TOKEN, or else ROUNDSERVE_TOKEN",
    )


def remote_of(arguments: Namespace) -> Address | None:
    """The server that --url names, with its management port."""
    if not (arguments.url or arguments.management_url):
        return None
    url = arguments.management_url or os.environ.get("ROUNDSERVE_MANAGEMENT_URL")
    if not (arguments.url and url):
        raise ConfigError("give both --url and --management-url; the management port is usually the next one up")
    address = Address.find(arguments.url)
    token = os.environ.get("ROUNDSERVE_MANAGEMENT_TOKEN") or address.token
    return replace(address, management_url=base_url(url), management_token=token)


def home_of(arguments: Namespace, *, changes: bool = False) -> Home:
    """The store named; else this project; else the one store that is being served."""
    if arguments.store:
        store = Store.at(arguments.store)
        project = Project(store.archives.parent)  # whose own files say which round is current
        return project if changes and project.exists and project.archives == store.archives else store
    try:
        return Project.find()
    except ConfigError as error:
        stores = sorted({str(each.store) for each in Address.of_stores()})
        if len(stores) != 1:
            raise ConfigError(f"{error}. Or pass --store {' or '.join(stores) or 'DIR'}") from None
        return Store.at(Path(stores[0]))


def servers_of(place: Home | Address) -> list[Address]:
    """For a command that has nothing to do without one. It tries no other address, which may be another project's."""
    if isinstance(place, Address):
        return [place]
    if servers := [replace(each, store=str(place.archives)) for each in Address.running(place) if each.management_url]:
        return servers
    whose, flag = ("this project", "") if isinstance(place, Project) else (place.archives, " --store")
    raise ServerError(
        f"no server of {whose} is running, and no other address was tried; start one with `roundserve serve{flag}`, "
        "or name one with --url and --management-url"
    )


def task_in(text: str) -> str:
    if not TASK_NAME.fullmatch(task := text.strip("/").removeprefix("tasks/")):
        raise ConfigError(f"name a task alone, such as sentiment, not {text!r}")
    return task


def add_request(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK[/rN]")
    parser.add_argument(
        "text",
        metavar="TEXT",
        help="the text, hypothesis, question or query; - reads all of standard input as one text",
    )
    beside = parser.add_mutually_exclusive_group()
    beside.add_argument("--context", metavar="TEXT", help="the premise or passage")
    beside.add_argument("--document", action="append", metavar="TEXT", help="one to rank for the query; give several")
    add_labels(parser)
    parser.add_argument("--json", action="store_true", help="print the server's reply as it is")
    add_server(parser)


def text_in(arguments: Namespace) -> str:
    try:
        text: str = sys.stdin.buffer.read().decode("utf-8-sig") if arguments.text == "-" else arguments.text
    except UnicodeDecodeError as error:
        raise ConfigError(f"standard input is not UTF-8 (byte {error.start}); convert it, as with iconv") from None
    return text


def request_of(arguments: Namespace, text: str) -> str | dict[str, Any]:
    """A text alone is a request that every one-text task accepts."""
    if fields_of(arguments) and not (arguments.url or arguments.store):
        with suppress(ConfigError):  # a server's round need not be one of a project here
            check_labels(arguments, arguments.round, Project.find().round(arguments.round).config().mode)
    if arguments.document:
        return {"query": text, "documents": arguments.document, **fields_of(arguments)}
    fields = fields_of(arguments) | ({} if arguments.context is None else {"context": arguments.context})
    return {**fields, "hypothesis": text} if fields else text


def add_labels(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("for a zero_shot round (default: as the round has them)")
    group.add_argument("--labels", type=names_in, metavar="A,B,...", help="the labels to try")
    group.add_argument("--template", metavar="TEXT", help='the sentence that a label goes into: "This is about {}."')
    group.add_argument("--multi-label", action=BooleanOptionalAction, help="judge each label by itself")


def fields_of(arguments: Namespace) -> dict[str, Any]:
    """What the flags of `add_labels` put into a request."""
    given = {"candidate_labels": arguments.labels, "hypothesis_template": arguments.template}
    given["multi_label"] = arguments.multi_label
    return {name: value for name, value in given.items() if value is not None}


def check_labels(arguments: Namespace, round_name: str, mode: str) -> None:
    from ..pipelines import mode_named  # slow to import, and seldom needed

    if fields_of(arguments).keys() - mode_named(mode).request_fields:
        raise DataError(f"--labels, --template and --multi-label are for zero_shot, and {round_name} does {mode}")


def names_in(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


def pairs_in(text: str) -> dict[str, str]:
    """``A=B,C=D``"""
    pairs: dict[str, str] = {}
    for pair in names_in(text) or [""]:
        old, _, new = (part.strip() for part in pair.partition("="))
        if not (old and new):
            raise ArgumentTypeError(f"write two names with = between them, as in NEGATIVE=Violating; not {pair!r}")
        if old.casefold() in map(str.casefold, pairs):
            raise ArgumentTypeError(f"{old!r} is given twice")
        pairs[old] = new
    return pairs
