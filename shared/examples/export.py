"""The validated examples of a task, as train, dev and test files with a card that `datasets` reads."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ..archive.unpacking import scratch_directory
from ..errors import DataError
from ..files import writing
from ..tables.cells import inert
from . import dataset
from .records import Example, Filter, person
from .splits import SPLITS, Candidate, Splitter
from .store import ExampleStore

EXPORT_FORMAT = 1
FORMATS = ("jsonl", "csv")
_CARD = "README.md"
_MARK = "roundserve_export"
_MOST_NAMED = 10


@dataclass
class LeftOut:
    count: int = 0
    ids: list[int] = field(default_factory=list)
    """The first few."""


@dataclass
class Exported:
    splits: dict[str, int] = field(default_factory=dict)
    """The rows of each file. An empty split has none, because `datasets` cannot load it."""
    groups: int = 0
    duplicates: int = 0
    left_out: dict[str, LeftOut] = field(default_factory=dict)
    """By the reason."""

    def leave_out(self, id: int, reason: str) -> None:
        those = self.left_out.setdefault(reason, LeftOut())
        those.count += 1
        those.ids += [id] * (those.count <= _MOST_NAMED)


@dataclass(frozen=True, kw_only=True)
class Options:
    shares: Mapping[str, float]
    """For each of `SPLITS`; they add up to 1."""
    seed: int = 0
    format: str = "jsonl"
    person_field: str = "uid"
    """Of a request, which tells whose it is where the example has no author."""


def export(store: ExampleStore, where: Filter, out: Path, options: Options) -> Exported:
    """`out` is new, or holds an earlier export. That one is replaced only once the new files are whole."""
    _check_folder(out)
    where = replace(where, status="validated")
    if not (first := store.page(where, limit=1, newest_first=False)):
        raise DataError(f"there is no validated example to export. {store.rule} See `roundserve examples stats`.")
    result, sample = Exported(), dict[str, Any]()

    def candidates() -> Iterator[Candidate]:
        columns = dataset.Columns(first[0])
        for example in store.stream(where):
            try:
                row = columns.row(example)
            except dataset.Unusable as reason:
                result.leave_out(example.id, str(reason))
                continue
            sample.update(row)
            keys = dataset.question_of(row), dataset.answer_of(row), _person(example, options.person_field)
            line = _csv_line(row.values()) if options.format == "csv" else json.dumps(row, ensure_ascii=False) + "\n"
            yield Candidate(example.id, *keys, dataset.passage_of(row), line)

    out.mkdir(parents=True, exist_ok=True)
    with (
        writing(out),
        scratch_directory(out) as name,
        closing(Splitter(Path(name, "rows.db"), options.seed)) as splitter,
    ):
        splitter.add(candidates())
        result.duplicates = splitter.drop_duplicates()
        for id in splitter.conflicting():
            result.leave_out(id, "the same text was validated with different labels")
        result.groups = splitter.group()
        if not result.groups:
            raise DataError(f"every validated example is left out, because {' or '.join(result.left_out)}")
        result.splits = splitter.deal(options.shares)
        files = {split: f"{split}.{options.format}" for split in result.splits}
        for split, file in files.items():
            with Path(name, file).open("w", encoding="utf-8", newline="") as lines:
                # Without the mark, Excel misreads UTF-8.
                lines.write("\ufeff" + _csv_line(sample) if options.format == "csv" else "")
                lines.writelines(splitter.lines(split))
        Path(name, _CARD).write_text(_card(store, first[0].task, files, sample, options), encoding="utf-8")
        Path(name, _CARD).replace(out / _CARD)
        for stale in _data_files(out):  # all go first, so that a crash never leaves splits of two exports
            stale.unlink()
        for file in files.values():
            Path(name, file).replace(out / file)
    return result


def _person(example: Example, name: str) -> str | None:
    places = (each for each in (example.request, example.details) if isinstance(each, dict))
    senders = (str(each[name]) for each in places if each.get(name) not in (None, ""))
    return person(example.author or next(senders, None))


def _csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    # Quoted always: a spreadsheet that splits at semicolons must not find a formula after one.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(inert, cells))
    return line.getvalue()


def _data_files(folder: Path) -> list[Path]:
    return [path for split in SPLITS for format in FORMATS if (path := folder / f"{split}.{format}").exists()]


def _check_folder(out: Path) -> None:
    card = out / _CARD
    marked = card.is_file() and re.match(rf"---\s+{_MARK}:\s+format: (\d+)", card.read_text("utf-8", "replace"))
    if marked and int(marked[1]) > EXPORT_FORMAT:
        raise DataError(f"{out} holds an export of a later release; upgrade roundserve, or name another folder")
    if not marked and (taken := _data_files(out) + [card] * card.exists()):
        raise DataError(f"{taken[0]} is no part of an export, and would be lost; name another folder")


def _card(store: ExampleStore, task: str, files: dict[str, str], sample: dict[str, Any], options: Options) -> str:
    is_csv = options.format == "csv"
    paths = [{"split": "validation" if split == "dev" else split, "path": file} for split, file in files.items()]
    header = {
        _MARK: {"format": EXPORT_FORMAT, "task": task, "seed": options.seed, "shares": dict(options.shares)},
        # Or the text "None" would load as no text.
        "configs": [
            {"config_name": "default", "data_files": paths}
            | ({"keep_default_na": False, "na_values": [""]} if is_csv else {})
        ],
        "dataset_info": {"features": dataset.features_of(sample, flat=is_csv)},
    }
    return (
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n"
        f"Validated examples, from `roundserve examples export`. {store.rule} No person or passage is in two splits.\n"
    )
