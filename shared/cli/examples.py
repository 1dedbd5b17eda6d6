"""List, export, import, audit and delete the stored examples.

The store holds the playground's attempts and any recorded traffic. It is the project's own
SQLite file, unless --examples or ROUNDSERVE_EXAMPLES_URL names another or a PostgreSQL database.

Examples:
  roundserve examples list sentiment --status disputed
  roundserve examples stats
  roundserve examples export sentiment --out data --seed 1
  roundserve examples import sentiment-attempts.jsonl --author writer-1
  roundserve examples audit
  roundserve examples queue sentiment/r2 --since 2026-03-01
  roundserve examples delete --field uid=a-17
"""

import json
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ConfigError, DataError, VerificationError
from ..examples import URL_HELP, default_file, location_of, open_store
from ..examples.receipts import Receipts, audit
from ..examples.records import ATTEMPTS, SOURCES, STATUSES, Filter, Rule, Source
from ..examples.splits import SPLITS
from ..files import read_json_object
from ..project.project import TASK_NAME
from ..project.store import Home
from ..terminal import printable, say
from . import _examples as shown
from ._arguments import home_of

if TYPE_CHECKING:
    from ..examples.store import ExampleStore


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, act: object, help: str) -> ArgumentParser:
        own = actions.add_parser(name, help=help, description=f"{help[0].upper()}{help[1:]}.")
        own.set_defaults(act=act)
        own.add_argument("--json", action="store_true", help="print one JSON object a line")
        _add_store(own)
        if name != "import":
            _add_filter(own)
        return own

    listing = action("list", _list, "show the examples, newest first")
    listing.add_argument("--status", choices=STATUSES)
    listing.add_argument("--limit", type=_count, metavar="N", help="only the newest N")
    action("stats", _stats, "count the examples of each round, and give its validated error rate")

    export = action("export", _export, "write a task's validated examples as train, dev and test files")
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    export.add_argument("--seed", type=int, default=0, help="decides the splits and the order (default: 0)")
    export.add_argument(
        "--splits", type=_shares, default="80/10/10", metavar="TRAIN/DEV/TEST", help="default: 80/10/10"
    )
    export.add_argument("--format", choices=("jsonl", "csv"), default="jsonl", help="csv is safe in a spreadsheet")
    export.add_argument("--person-field", default="uid", metavar="NAME", help="who sent a request (default: uid)")

    importing = action("import", _import, "keep the attempts of the playground's downloads")
    importing.add_argument("files", nargs="+", metavar="FILE", help="- is standard input")
    importing.add_argument(
        "--author", metavar="NAME", help="the name of the writer's token (default: the file's, or else your login)"
    )
    importing.add_argument("--encoding", metavar="NAME", help="if the files are not UTF-8")

    auditing = action("audit", _audit, "verify every stored receipt, and mark those that fail")
    auditing.add_argument("--dry-run", action="store_true", help="mark nothing")
    for each in (importing, auditing):
        each.add_argument("--jwks", type=Path, metavar="FILE", help="public keys, besides the keys of this machine")

    action("queue", _queue, "put recorded traffic up for review")

    delete = action("delete", _delete, "delete examples for good, with their reviews")
    delete.add_argument(
        "--field", action="append", type=_field, default=[], metavar="NAME=VALUE", help="of the request"
    )
    delete.add_argument("--all", action="store_true", help="needed to delete a whole task, round or store")
    delete.add_argument("--dry-run", action="store_true", help="only count them")


def _add_store(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the store")
    group.add_argument("--examples", metavar="URL", help=URL_HELP)
    group.add_argument("--store", type=Path, metavar="DIR", help="the examples of this folder of archives, no project")
    group.add_argument("--agreements", type=_count, metavar="N", help="that validate an example (default: 2)")
    group.add_argument(
        "--objections", type=_count, metavar="N", help="disagreements and flags it may have (default: 0)"
    )


def _add_filter(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("which examples (default: all)")
    group.add_argument("round", nargs="?", type=_round, default=(None, None), metavar="TASK[/rN]")
    group.add_argument("--id", action="append", type=_count, metavar="N", help="may be repeated")
    group.add_argument("--author", metavar="NAME")
    group.add_argument("--source", action="append", choices=SOURCES, help="may be repeated")
    group.add_argument("--fooled", action="store_true", default=None, help="those that the round got wrong")
    group.add_argument("--since", type=_time, metavar="DATE", help="as in 2026-03-01 or 2026-03-01T12:00, in UTC")
    group.add_argument("--before", type=_time, metavar="DATE")


def run(arguments: Namespace) -> None:
    home = None
    try:
        home = home_of(arguments)
    except ConfigError:
        if arguments.store:
            raise
    location = location_of(home, arguments.examples)
    given = {name: count for name in ("agreements", "objections") if (count := getattr(arguments, name)) is not None}
    may_be_new = arguments.act is _import or bool(home and location == str(default_file(home)))
    with open_store(home, location, rule=replace(Rule.from_environment(), **given), create=may_be_new) as store:
        arguments.act(store, arguments, home)


def _filter(arguments: Namespace) -> Filter:
    task, round = arguments.round
    return Filter(
        task=task,
        round=round,
        ids=arguments.id,
        author=arguments.author,
        sources=arguments.source,
        fooled=arguments.fooled,
        since=arguments.since,
        until=arguments.before,
    )


def _receipts(arguments: Namespace, home: Home | None) -> Receipts:
    return Receipts(home, read_json_object(arguments.jwks) if arguments.jwks else None)


def _list(store: "ExampleStore", arguments: Namespace, _: object) -> None:
    examples = store.stream(replace(_filter(arguments), status=arguments.status), newest_first=True)
    count = 0
    for count, example in enumerate(islice(examples, arguments.limit), 1):
        if count == 1 and not arguments.json:
            print(shown.HEADER)
        print(json.dumps(shown.as_json(example)) if arguments.json else shown.as_line(example))
    if not count:
        say(f"There is no such example in {store.name}")


def _stats(store: "ExampleStore", arguments: Namespace, _: object) -> None:
    where = _filter(arguments)
    kinds: dict[str, tuple[Source, ...]] = {"attempts": ATTEMPTS, "traffic": ("traffic",), "shadow": ("shadow",)}
    found = [
        (kind, summary)
        for kind, sources in kinds.items()
        if (wanted := [each for each in sources if each in (where.sources or SOURCES)])
        for summary in store.summary(replace(where, sources=wanted))
    ]
    if arguments.json:
        for kind, summary in found:
            print(json.dumps(asdict(summary) | {"kind": kind, "validated_error_rate": summary.validated_error_rate}))
    elif found:
        print(shown.statistics(found, store.rule))
    if not found:
        say(f"There is no such example in {store.name}")


def _export(store: "ExampleStore", arguments: Namespace, _: object) -> None:
    from ..examples.export import Options, export

    where = _filter(arguments)
    if where.task is None:
        summaries = store.summary(replace(where, sources=where.sources or SOURCES))
        if len(tasks := sorted({each.task for each in summaries if each.validated})) > 1:
            raise DataError(f"an export holds one task; name one of {', '.join(tasks)}")
        where = replace(where, task=next(iter(tasks), None))
    options = Options(
        shares=arguments.splits, seed=arguments.seed, format=arguments.format, person_field=arguments.person_field
    )
    result = export(store, where, arguments.out, options)
    if arguments.json:
        print(json.dumps(asdict(result)))
    else:
        for split, size in result.splits.items():
            print(f"{arguments.out / split}.{options.format}: {shown.counted(size, 'example')}")
    for note in shown.export_notes(result, options.shares):
        say(note)


def _import(store: "ExampleStore", arguments: Namespace, home: Home | None) -> None:
    from ..examples.downloads import import_downloads

    receipts = _receipts(arguments, home)
    result = import_downloads(store, arguments.files, receipts, author=arguments.author, encoding=arguments.encoding)
    for line in result.failed:
        say(printable(line))
    if result.failed:
        say(f"The signature failed on {shown.counted(len(result.failed), 'line')}. No such attempt is ever exported.")
    known = f"; {result.lines - result.added:,} repeated an attempt" * (result.lines > result.added)
    print(json.dumps(asdict(result)) if arguments.json else f"Imported {shown.counted(result.added, 'example')}{known}")


def _audit(store: "ExampleStore", arguments: Namespace, home: Home | None) -> None:
    counts: Counter[bool | None] = Counter()
    for finding in audit(store, _receipts(arguments, home), _filter(arguments), mark=not arguments.dry_run):
        counts[finding.verified] += 1
        if finding.fault:
            line = shown.one_line(f"Example {finding.id}, {finding.round}: {finding.fault}", 400)
            print(json.dumps(asdict(finding)) if arguments.json else line)
    if arguments.json:
        print(json.dumps({"verified": counts[True], "failed": counts[False], "unsigned": counts[None]}))
    else:
        unsigned = f"; {counts[None]:,} of the replies never had one" * bool(counts[None])
        print(f"Verified {shown.counted(counts[True], 'receipt')}{unsigned}")
    if counts[False]:
        marked = "" if arguments.dry_run else ". They are marked until an audit with the right keys clears them"
        raise VerificationError(
            f"{counts[False]:,} of {counts[False] + counts[True]:,} receipts did not verify{marked}"
        )


def _queue(store: "ExampleStore", arguments: Namespace, _: object) -> None:
    count = store.put_up_for_review(_filter(arguments))
    print(json.dumps({"queued": count}) if arguments.json else f"Put {shown.counted(count, 'request')} up for review")


def _delete(store: "ExampleStore", arguments: Namespace, _: object) -> None:
    where, fields = _filter(arguments), dict(arguments.field)
    if len(fields) < len(arguments.field):
        raise ConfigError("--field names a field twice, and a request must match every one; run this once for each")
    if replace(where, task=None, round=None) == Filter() and not (fields or arguments.all or arguments.dry_run):
        raise ConfigError("say which examples to delete, as with --id, --field, --author or --before, or pass --all")
    count = store.erase(where, fields, dry_run=arguments.dry_run)
    said = f"{'Would delete' if arguments.dry_run else 'Deleted'} {shown.counted(count, 'example')}"
    print(json.dumps({"matched": count, "deleted": 0 if arguments.dry_run else count}) if arguments.json else said)


def _round(name: str) -> tuple[str, int | None]:
    if not (named := re.fullmatch(rf"({TASK_NAME.pattern})(?:/r([0-9]+))?", name)):
        raise ArgumentTypeError(f"name a task or round, as in sentiment/r1, not {name!r}")
    return named[1], int(named[2]) if named[2] else None


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"write a date as in 2026-03-01 or 2026-03-01T12:00, not {text!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _field(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not (name and equals and value):
        raise ArgumentTypeError(f"write NAME=VALUE, not {setting!r}")
    return name, value


def _shares(text: str) -> dict[str, float]:
    with suppress(ValueError, ZeroDivisionError):
        parts = [float(each.removesuffix("%")) for each in re.split("[/,:]", text)]
        if all(0 <= each <= 100 for each in parts) and round(sum(parts), 6) in (1, 100):
            return {name: round(each / sum(parts), 6) for name, each in zip(SPLITS, parts, strict=True)}
    raise ArgumentTypeError(f"give three shares that add up to 100, as in 80/10/10, not {text!r}")
