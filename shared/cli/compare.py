"""Show what changes from one round to another on a file of texts.

With labels: each round's metrics, a paired interval for the change, and the rows fixed and broken.
With or without: how many answers change, how far the scores drift, and the speed.
The exit status is 3 if the candidate is past a limit that you set.

Examples:
  roundserve compare sentiment/r1 sentiment/r2 reviews.csv --slice source --report report.html
  roundserve compare sentiment/r1 sentiment/r2 reviews.csv --max-regression 0.01
"""

import json
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from ..errors import DataError
from ..evaluate.compare.comparison import Comparison
from ..evaluate.compare.findings import Findings, Limits
from ..files import write_atomically
from ..pipelines.scorer import number_in
from ..tables.columns import named
from ..terminal import say
from ._arguments import fields_of
from ._tables import add_table, check_outputs, open_rounds, opened_table

PAST_A_LIMIT = 3
"""Apart from 1, an error, and 2, a wrong command line."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="TASK/rA", help="the round that you have")
    parser.add_argument("candidate", metavar="TASK/rB", help="the round that may replace it")
    add_table(parser)
    parser.add_argument("--slice", metavar="COLUMN", help="also give the results for each value of this column")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write a self-contained HTML report")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--examples", type=int, default=25, metavar="N", help="of each kind to keep (default: 25)")
    parser.add_argument("--max-regression", type=_share, metavar="X", help="largest drop in the first metric: 0.01")
    parser.add_argument("--max-changed", type=_share, metavar="X", help="largest share of changed rows: 0.02 or 2%%")


def run(arguments: Namespace) -> int:
    names = [arguments.baseline, arguments.candidate]
    limits = Limits(arguments.max_regression, arguments.max_changed)
    check_outputs(arguments.file, arguments.report)
    with opened_table(arguments, names) as (table, columns):
        slice_column = arguments.slice and named(table, arguments.slice, "--slice")
        (baseline, candidate), scorer = open_rounds(names, table, columns, fields_of(arguments))
        if limits.regression is not None and not scorer.labelled:
            raise DataError("--max-regression needs labels; pass --label-column NAME, or use --max-changed")
        comparison = Comparison(baseline, candidate, scorer, slice_column=slice_column, examples=arguments.examples)
        comparison.run(table)
    findings = Findings(comparison, Path(table.name).name, limits)
    if arguments.report:
        from ..evaluate.compare.report import render  # matplotlib takes half a second to load

        write_atomically(arguments.report, render(findings))
        say(f"Wrote {arguments.report}")
    print(json.dumps(findings.as_json(), indent=2) if arguments.json else findings.as_text())
    for message in (*findings.warnings(), *(f"Past a limit: {breach}" for breach in findings.breaches())):
        say(message)
    return PAST_A_LIMIT if findings.breaches() else 0


def _share(text: str) -> float:
    number = number_in(text.removesuffix("%"))
    share = math.nan if number is None else number / (100 if text.endswith("%") else 1)
    if not 0 <= share < 1:  # "1" is meant as one point far more often than as everything
        raise ArgumentTypeError(f"{text!r} is not a share; write one point as 0.01 or 1%")
    return share
