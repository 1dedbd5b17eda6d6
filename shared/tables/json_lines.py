"""JSON Lines, or one JSON array."""

import json
from collections.abc import Iterator
from typing import Any

from ..errors import DataError
from ..files import json_fault
from .rows import FENCE, Reader, Row
from .text_file import TextFile


class JsonLines(Reader):
    def __init__(self, file: TextFile) -> None:
        self._file = file

    def __iter__(self) -> Iterator[Row]:
        return _read(self._file.lines(), self._file.name)

    @property
    def counts_in(self) -> str:
        is_array = next(filter(str.strip, self._file.lines()), "").lstrip().startswith("[")
        return "item" if is_array else "line"


def _read(lines: Iterator[str], name: str) -> Iterator[Row]:
    is_first = True
    for at, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if is_first and line.lstrip().startswith("["):
            yield from _array_rows(line + "".join(lines), name)
            return
        is_first = False
        try:
            yield _row(at, json.loads(line.lstrip("\ufeff"), strict=False))  # files joined with cat keep a mark each
        except (ValueError, RecursionError) as error:
            cause = (
                f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else json_fault(error)
            )
            problem = FENCE if line.lstrip().startswith("```") else f"not JSON ({cause}); write one whole object a line"
            yield Row(at, {"unreadable": line.strip()}, problem)


def _array_rows(text: str, name: str) -> list[Row]:
    try:
        return [_row(at, value) for at, value in enumerate(json.loads(text), 1)]
    except (ValueError, RecursionError) as error:
        cause = json_fault(error)
        raise DataError(f"{name} starts as a JSON array but is not one ({cause}); write one object a line") from None


def _row(line: int, value: Any) -> Row:
    if isinstance(value, dict):
        return Row(line, value)
    if isinstance(value, str):
        return Row(line, {"text": value})
    return Row(line, {"unreadable": value}, 'not a JSON object; write {"text": "..."}')
