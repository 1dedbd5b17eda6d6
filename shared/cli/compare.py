"""Show what changes from one round to another on a file of texts, or on shadow traffic.

With labels: each round's metrics, a paired interval for the change, and the rows fixed and broken.
With or without: how many answers change, how far the scores drift, and the speed.
With no FILE, it reports on the live requests that `promote --shadow` stored, and runs nothing.
The exit status is 3 if the candidate is past a limit that you set.

Examples:
  roundserve compare sentiment/r1 sentiment/r2 reviews.csv --slice source --report report.html
  roundserve compare sentiment/r1 sentiment/r2 reviews.csv --max-regression 0.01
  roundserve compare hs/r2 hs/r4 comments.csv --slice target --max-slice-regression 0.02 --min-recall hate=0.9
  roundserve compare sentiment/r1 sentiment/r2 --report shadow.html
"""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import get_args

from ..archive.record import Record
from ..errors import DataError
from ..evaluate.compare.comparison import Comparison
from ..evaluate.compare.findings import Findings
from ..evaluate.compare.floors import Floor, Measure
from ..evaluate.compare.limits import Limits
from ..evaluate.evidence import FEWEST_ROWS
from ..evaluate.labels import Misfit, with_own_labels
from ..evaluate.marks import Marks
from ..examples import URL_HELP, open_store
from ..files import write_atomically
from ..pipelines.scorer import Scorer
from ..terminal import say
from ._arguments import fields_of, home_of
from ._gates import PAST_A_LIMIT
from ._shares import share_as_limit, share_in, split_label
from ._tables import add_label_map, add_marks, add_table, check_outputs, label_map_of, open_rounds, opened_table

_OF_FILES = ("text_column", "context_column", "label_column", "label_map", "format", "sheet", "encoding")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="TASK/rA", help="the round that you have")
    parser.add_argument("candidate", metavar="TASK/rB", help="the round that may replace it")
    add_table(parser, required=False)
    add_label_map(parser)
    add_marks(parser)
    parser.add_argument("--report", type=Path, metavar="FILE", help="write a self-contained HTML report")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--examples", type=int, default=25, metavar="N", help="of each kind to keep (default: 25)")
    shadow = parser.add_argument_group("shadow traffic (with no FILE)")
    shadow.add_argument("--store", type=Path, metavar="DIR", help="the folder of archives that was served, no project")
    shadow.add_argument("--examples-url", metavar="URL", help=URL_HELP)
    limits = parser.add_argument_group("limits (exit status 3 if the candidate is past one)")
    limits.add_argument(
        "--max-regression", type=share_as_limit, metavar="X", help="largest drop in the first metric: 0.01"
    )
    limits.add_argument(
        "--max-changed", type=share_as_limit, metavar="X", help="largest share of changed rows: 0.02 or 2%%"
    )
    limits.add_argument(
        "--max-slice-regression", type=share_as_limit, metavar="X", help="largest drop in any one slice"
    )
    limits.add_argument(
        "--min-slice-rows",
        type=_count,
        default=FEWEST_ROWS,
        metavar="N",
        help=f"a slice with fewer labelled rows is too small to judge (default: {FEWEST_ROWS})",
    )
    for measure in get_args(Measure):
        limits.add_argument(
            f"--min-{measure}",
            type=partial(_floor, measure),
            action="append",
            dest="floors",
            metavar="LABEL=P",
            help=f"least {measure} of one label, as in hate=0.9; may be repeated",
        )


def run(arguments: Namespace) -> int:
    if arguments.max_slice_regression is not None and not arguments.slice:
        raise DataError("--max-slice-regression needs slices; name their column with --slice COLUMN")
    try:
        findings = _on_shadow_traffic(arguments) if arguments.file is None else _on_file(arguments)
    except Misfit as misfit:
        if not _limits_on_labels(arguments):
            raise
        say(f"Past a limit: {_limits_on_labels(arguments)[0]} cannot be checked: {misfit}")
        return PAST_A_LIMIT
    if arguments.report:
        from ..evaluate.compare.report import render  # matplotlib takes half a second to load

        write_atomically(arguments.report, render(findings))
        say(f"Wrote {arguments.report}")
    print(json.dumps(findings.as_json(), indent=2) if arguments.json else findings.as_text())
    for message in (*findings.warnings(), *(f"Past a limit: {breach}" for breach in findings.breaches())):
        say(message)
    return PAST_A_LIMIT if findings.breaches() else 0


def _on_file(arguments: Namespace) -> Findings:
    if arguments.store or arguments.examples_url:
        raise DataError("--store and --examples-url are for shadow traffic; leave them out, or FILE")
    names = [arguments.baseline, arguments.candidate]
    check_outputs(arguments.file, arguments.report)
    with opened_table(arguments, names) as (table, columns):
        marks = Marks.find(table, arguments.slice or (), arguments.id_column)
        (baseline, candidate), scorer = open_rounds(
            names, table, columns, fields_of(arguments), label_map_of(arguments)
        )
        limits = _limits(arguments, scorer, candidate.record.mode)
        comparison = Comparison(baseline, candidate, scorer, marks=marks, examples=arguments.examples)
        comparison.run(table)
    return Findings(comparison, Path(table.name).name, limits)


def _on_shadow_traffic(arguments: Namespace) -> Findings:
    if _limits_on_labels(arguments):
        raise DataError("shadow traffic has no labels, so its one limit is --max-changed; for the others, give a FILE")
    if fields_of(arguments) or any(getattr(arguments, name) for name in _OF_FILES):
        raise DataError("the flags that say how to read a file need a FILE")
    check_outputs("", arguments.report)
    home = home_of(arguments, changes=True)
    rounds = [home.round(name) for name in (arguments.baseline, arguments.candidate)]
    if rounds[0].task != rounds[1].task:
        raise DataError("only rounds of one task shadow each other; give a FILE of texts")
    for each in rounds:
        if not each.archive.is_file():
            raise DataError(f"{each.name} is not built, so it has met no traffic; give a FILE of texts")
    with open_store(home, arguments.examples_url) as store:
        from ..evaluate.compare.shadow import ShadowFindings, ShadowTraffic  # only now is the extra known to be there

        baseline, candidate = (Record.load(each.archive) for each in rounds)
        traffic = ShadowTraffic(baseline, candidate, slice_column=None, examples=arguments.examples)
        traffic.marks = Marks(tuple(dict.fromkeys(arguments.slice or ())), arguments.id_column)
        traffic.read(store.shadow_pairs(baseline.task, baseline.round_id, candidate.round_id))
    return ShadowFindings(traffic, Limits(changed=arguments.max_changed, slice_rows=arguments.min_slice_rows))


def _limits_on_labels(arguments: Namespace) -> list[str]:
    """Their flags."""
    falls = {"--max-regression": arguments.max_regression, "--max-slice-regression": arguments.max_slice_regression}
    floors = [f"--min-{each.measure}" for each in arguments.floors or ()]
    return [flag for flag, limit in falls.items() if limit is not None] + floors


def _limits(arguments: Namespace, scorer: Scorer, mode: str) -> Limits:
    floors = with_own_labels(arguments.floors or (), scorer, mode)
    if (flags := _limits_on_labels(arguments)) and not scorer.labelled:
        raise DataError(f"{flags[0]} needs labels; pass --label-column NAME, or use --max-changed")
    return Limits(
        regression=arguments.max_regression,
        changed=arguments.max_changed,
        slice_regression=arguments.max_slice_regression,
        floors=floors,
        slice_rows=arguments.min_slice_rows,
    )


def _floor(measure: Measure, text: str) -> Floor:
    label, number = split_label(text)
    if not (label and 0 <= (least := share_in(number)) <= 1):
        raise ArgumentTypeError(f"{text!r} is not a label and a share; write it as hate=0.9 or hate=90%")
    return Floor(measure, label, least)


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise ArgumentTypeError(f"{text!r} is not a number of rows; give 1 or more")
    return int(text)
