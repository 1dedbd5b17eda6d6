"""Run a round over a file of texts, with no server.

Rows keep their order and their columns, and gain the predictions. A row that cannot be scored gets
a message in its "error" cell. If the file has labels, the metrics follow. With --out, a run that was
interrupted goes on where it stopped when you give the same command again.

Examples:
  roundserve score sentiment reviews.csv > scored.csv
  roundserve score sentiment reviews.xlsx --out scored.xlsx
  roundserve score nli/r1 pairs.jsonl --out scored.jsonl --metrics metrics.json
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import DataError
from ..evaluate.score.output import OUTPUT_FORMATS, Output
from ..evaluate.score.resuming import refuse_finished
from ..evaluate.score.scoring import Scoring
from ..evaluate.score.tally import SUMMARY_FORMAT
from ..files import write_json
from ..terminal import say
from ._arguments import fields_of
from ._tables import add_table, check_outputs, open_rounds, opened_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK[/rN]")
    add_table(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the rows here, and resume if unfinished")
    parser.add_argument("--overwrite", action="store_true", help="replace --out, finished or not")
    parser.add_argument("--to", choices=OUTPUT_FORMATS, help="default: by --out's name, or else as the input")
    parser.add_argument("--metrics", type=Path, metavar="FILE", help="also write the counts and metrics as JSON")


def run(arguments: Namespace) -> None:
    out: Path | None = arguments.out
    check_outputs(arguments.file, out, arguments.metrics)
    if out:
        refuse_finished(out, overwrite=arguments.overwrite)
    with opened_table(arguments, [arguments.round]) as (table, columns):
        output = Output.choose(out, arguments.to, table)
        (service,), scorer = open_rounds([arguments.round], table, columns, fields_of(arguments))
        scoring = Scoring(service, scorer, table, output)
        tally = scoring.to_file(out, overwrite=arguments.overwrite) if out else scoring.to_standard_output()
    if tally.outcomes:
        # Standard output holds one kind of result: the rows, unless they went to a file.
        (print if out else say)(tally.as_text(scorer))
    for warning in tally.warnings():
        say(warning)
    if arguments.metrics:
        about = {"format": SUMMARY_FORMAT, "round": service.record.name, "model": service.record.digest}
        write_json(arguments.metrics, about | tally.as_json(scorer))
    if tally.failed == tally.rows:
        raise DataError(f"no row of {table.name} could be scored")
