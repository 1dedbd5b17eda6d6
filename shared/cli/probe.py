"""Show how often a round changes its answer when a text is disguised or mistyped.

Each text of the file is rewritten in several ways that a person reads through: fullwidth and bold
letters, look-alikes, invisible characters, joined symbols, typos, case and spacing. It needs no labels
and no server. The exit status is 3 if a rewrite changes more answers than --max-changed allows.

Examples:
  roundserve probe sentiment/r1 comments.csv
  roundserve probe sentiment/r2 comments.csv --rewrites look-alikes,symbol --max-changed 2%
"""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from ..archive.record import Record
from ..evaluate.probe.probing import Effect, Probing
from ..evaluate.probe.rewrites import REWRITES, rewrites_named
from ..evaluate.score.tally import SUMMARY_FORMAT
from ..pipelines.metrics import counted
from ..pipelines.scorer import one_line
from ..terminal import printable, say, table
from ._arguments import fields_of, names_in
from ._gates import PAST_A_LIMIT
from ._shares import share_as_limit
from ._tables import add_table, open_rounds, opened_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK[/rN]")
    add_table(parser)
    parser.set_defaults(label_column="")
    parser.add_argument("--rewrites", type=names_in, metavar="A,B,...", help=f"default: all of {', '.join(REWRITES)}")
    parser.add_argument("--max-changed", type=share_as_limit, metavar="X", help="for each rewrite: 0.02 or 2%%")
    parser.add_argument("--examples", type=int, default=3, metavar="N", help="of each rewrite to show (default: 3)")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(arguments: Namespace) -> int:
    rewrites, most = rewrites_named(arguments.rewrites), arguments.max_changed
    with opened_table(arguments, [arguments.round]) as (file, columns):
        (service,), scorer = open_rounds([arguments.round], file, columns, fields_of(arguments))
        probing = Probing(service, scorer, rewrites, arguments.examples)
        probing.run(file)
    breaches = [] if most is None else probing.breaches(most)
    if arguments.json:
        print(json.dumps(_as_json(service.record, probing) | {"breaches": breaches}, indent=2))
    else:
        print(_as_text(service.record, probing, file.reader.counts_in))
    if probing.failed:
        say(printable(f"{counted(probing.failed, 'row')} could not be scored, first {probing.first_failure}"))
    for breach in breaches:
        say(f"Past a limit: {breach}")
    return PAST_A_LIMIT if breaches else 0


def _as_json(record: Record, probing: Probing) -> dict[str, Any]:
    about = {"format": SUMMARY_FORMAT, "round": record.name, "model": record.digest, "column": probing.column}
    rewrites = [asdict(each) | {"share": each.share} for each in probing.effects]
    return about | {"rows": probing.rows, "failed": probing.failed, "rewrites": rewrites}


def _as_text(record: Record, probing: Probing, counts_in: str) -> str:
    rows = [["rewrite", "rows altered", "answers changed", "share"]]
    for each in probing.effects:
        rows.append([each.rewrite, f"{each.rows:,}", f"{each.changed:,}", f"{each.share:.1%}" if each.rows else "-"])
    examples = [_examples(each, counts_in) for each in probing.effects if each.examples]
    return "\n\n".join([f"{record.name} on {counted(probing.rows - probing.failed, 'row')}", table(rows), *examples])


def _examples(effect: Effect, counts_in: str) -> str:
    lines = [f"{effect.rewrite}:"]
    for each in effect.examples:
        answers = f" {one_line(each.before, 40)} → {one_line(each.after, 40)}:" if each.before else ""
        lines.append(f"  {counts_in} {each.line}:{answers} {one_line(each.rewritten, 120)}")
    return printable("\n".join(lines))
