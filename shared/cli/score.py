"""Run a round over a file of texts, with no server.

Rows keep their order and their columns, and gain the predictions. A row that cannot be scored gets
a message in its "error" cell. If the file has labels, the metrics follow. With --out, a run that was
interrupted goes on where it stopped when you give the same command again.

Examples:
  roundserve score sentiment reviews.csv > scored.csv
  roundserve score sentiment reviews.xlsx --out scored.xlsx
  roundserve score sentiment week.xlsx --label-map Violating=negative,OK=positive --slice source --report week.html
  roundserve score nli/r1 pairs.jsonl --out scored.jsonl --metrics metrics.json
"""

import json
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ..archive.protocol import RoundService
from ..errors import DataError
from ..evaluate.marks import Marks
from ..evaluate.score.breakdown import Breakdown
from ..evaluate.score.findings import Findings
from ..evaluate.score.output import OUTPUT_FORMATS, Output
from ..evaluate.score.resuming import refuse_finished
from ..evaluate.score.scoring import Scoring
from ..evaluate.score.writing import encoded
from ..files import write_atomically
from ..tables.table import Table
from ..terminal import say
from ._arguments import fields_of
from ._tables import add_label_map, add_marks, add_table, check_outputs, label_map_of, open_rounds, opened_table

_MOST_EXAMPLES = 1000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK[/rN]")
    add_table(parser)
    add_label_map(parser)
    add_marks(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the rows here, and resume if unfinished")
    parser.add_argument("--overwrite", action="store_true", help="replace --out, finished or not")
    parser.add_argument("--to", choices=OUTPUT_FORMATS, help="default: by --out's name, or else as the input")
    parser.add_argument("--metrics", type=Path, metavar="FILE", help="also write the counts and metrics as JSON")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write a self-contained HTML report, with the worst mistakes"
    )
    parser.add_argument("--examples", type=int, default=25, metavar="N", help="mistakes to keep (default: 25)")


def run(arguments: Namespace) -> None:
    out: Path | None = arguments.out
    if not 0 <= arguments.examples <= _MOST_EXAMPLES:
        raise DataError(f"--examples must be from 0 to {_MOST_EXAMPLES:,}; the rows themselves show every mistake")
    check_outputs(arguments.file, out, arguments.metrics, arguments.report)
    if out:
        refuse_finished(out, overwrite=arguments.overwrite)
    with opened_table(arguments, [arguments.round]) as (table, columns):
        output = Output.choose(out, arguments.to, table)
        breakdown = Breakdown(Marks.find(table, arguments.slice or (), arguments.id_column), arguments.examples)
        (service,), scorer = open_rounds(
            [arguments.round], table, columns, fields_of(arguments), label_map_of(arguments)
        )
        conclude = partial(_write, arguments, service, table) if arguments.metrics or arguments.report else None
        scoring = Scoring(service, scorer, table, output, breakdown, conclude)
        findings = scoring.to_file(out, overwrite=arguments.overwrite) if out else scoring.to_standard_output()
    if text := findings.as_text():
        # Standard output holds one kind of result: the rows, unless they went to a file.
        (print if out else say)(text)
    for warning in findings.warnings():
        say(warning)
    if findings.tally.failed == findings.tally.rows:
        raise DataError(f"no row of {table.name} could be scored")


def _write(arguments: Namespace, service: RoundService, table: Table, findings: Findings) -> None:
    if arguments.metrics:
        text = json.dumps(findings.as_json(), indent=2, ensure_ascii=False) + "\n"
        write_atomically(arguments.metrics, encoded(text).decode())
    if arguments.report:
        from ..evaluate.score.report import render  # only a report needs templates and insights

        write_atomically(arguments.report, render(findings, service, table))
        say(f"Wrote {arguments.report}")
