"""What `score` and `compare` share: the file of texts, and the rounds that read it."""

import os
import stat
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..archive.protocol import RoundService
from ..archive.record import Record
from ..build.rounds import build_selection
from ..errors import DataError
from ..evaluate.inputs import open_table, scorer_for
from ..evaluate.labels import require_fit
from ..local.service import open_service
from ..pipelines.scorer import Columns, Scorer
from ..project.project import Project
from ..tables.table import READERS, Table, rereadable
from ..terminal import printable, say
from ._arguments import add_labels, check_labels, pairs_in


def add_table(parser: ArgumentParser, *, required: bool = True) -> None:
    file = parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV, JSON Lines or a text a line, gzipped or not; .xlsx; Parquet; - is standard input",
    )
    file.required = required  # with nargs="?", argparse would not take it after a flag
    add_labels(parser)
    group = parser.add_argument_group("reading FILE (seldom needed)")
    group.add_argument("--text-column", metavar="NAME", help="the text, hypothesis, question or documents")
    group.add_argument("--context-column", metavar="NAME", help="the premise, passage, query, or a pair's first text")
    group.add_argument("--label-column", metavar="NAME", help="the true label or answer; '' for none")
    group.add_argument("--format", choices=list(READERS), help="default: by the file's name, or else its first line")
    group.add_argument("--sheet", metavar="NAME", help="default: the one sheet that has the columns")
    group.add_argument("--encoding", help="default: UTF-8, or what a byte order mark says")


def add_label_map(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--label-map",
        type=_pairs,
        action="extend",
        default=[],
        metavar="YOURS=LABEL,...",
        help="the round's label for each of the file's, as in Violating=NEGATIVE,OK=POSITIVE; YOURS=- leaves one out",
    )


def add_marks(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--slice",
        action="append",
        metavar="COLUMN",
        help="also give the results for each value of this column; may be repeated",
    )
    parser.add_argument("--id-column", metavar="NAME", help="name the rows that are shown by this column")


def _pairs(text: str) -> list[tuple[str, str]]:
    """A pair that has the flag to itself may have commas in its names."""
    name, _, label = (part.strip() for part in text.partition("="))
    if name and label and "=" not in label:
        return [(name, label)]
    try:
        return list(pairs_in(text).items())
    except ArgumentTypeError as error:  # its example is one of --rename, which goes the other way
        raise ArgumentTypeError(str(error).replace("NEGATIVE=Violating", "Violating=NEGATIVE")) from None


def label_map_of(arguments: Namespace) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, label in arguments.label_map:
        if pairs.setdefault(name, label) != label:
            raise DataError(f"--label-map gives {name!r} two meanings; keep one")
    return pairs


@contextmanager
def opened_table(arguments: Namespace, names: Sequence[str]) -> Iterator[tuple[Table, Columns]]:
    """The file, and the columns in it that the rounds with these `names` will read."""
    project = Project.find()
    modes = list(dict.fromkeys(project.round(name).config().mode for name in names))
    if len(modes) > 1:
        raise DataError(f"{' and '.join(names)} do different tasks: {' and '.join(modes)}")
    check_labels(arguments, names[0], modes[0])
    flags = Columns(arguments.text_column, arguments.context_column, arguments.label_column)
    name = "standard input" if arguments.file == "-" else arguments.file
    with rereadable(arguments.file) as path:
        options = {key: getattr(arguments, key) for key in ("format", "encoding", "sheet")}
        yield open_table(modes[0], path, flags, name=name, **options)


def open_rounds(
    names: Sequence[str],
    table: Table,
    columns: Columns,
    fields: Mapping[str, Any],
    label_map: Mapping[str, str] | None = None,
) -> tuple[list[RoundService], Scorer]:
    """Builds those that are stale. Labels are read as the first round's, by name or by index.

    A command that judges by the labels gives a `label_map`, empty or not. Labels that do not fit then stop it here.
    """
    project = Project.find()
    build_selection(project, names)
    record = Record.load(project.round(names[0]).archive)
    scorer = scorer_for(record, table, columns, fields, label_map)
    roles = ", ".join(f"the {role} in {name!r}" for role, name in vars(scorer.columns).items() if isinstance(name, str))
    sheet = f", sheet {table.reader.sheet!r}" if table.reader.sheet else ""
    header = f", under the header on line {table.reader.header_line}" if table.reader.header_line > 1 else ""
    say(printable(f"Reading {table.name} as {table.format}{sheet}{header}: {roles}"))
    if label_map is not None:
        require_fit(scorer, table, record)
    return [open_service(project.round(name).archive) for name in names], scorer


def check_outputs(source: str, *paths: Path | None) -> None:
    """Before the slow work: every output can be made, and none of them is the input or another output."""
    named = [path for path in paths if path]
    if len({path.resolve() for path in named}) < len(named):
        raise DataError(f"{named[-1]} is named for two outputs; give each its own file")
    for path in named:
        if not path.parent.is_dir():
            raise DataError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise DataError(f"cannot write {path}: it is not a plain file")
    for output in (*named, None):
        with suppress(OSError):  # one of the two does not exist, or standard output is no file
            read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
            written = output.stat() if output else os.fstat(sys.stdout.fileno())
            if stat.S_ISREG(read.st_mode) and os.path.samestat(read, written):
                raise DataError(f"{output or 'standard output'} is the input file; write to another")
