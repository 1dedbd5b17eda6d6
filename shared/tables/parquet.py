"""Parquet, with lists, structs and class labels as the `datasets` library writes them."""

import base64
import json
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import DataError
from .arrow import pa, pq
from .header import distinct_names
from .rows import Reader, Row, time_as_text

_BATCH_ROWS = 256
_BUFFER_BYTES = 2**16  # without a buffer, all of a column in a row group is read at once
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray, pa.ListViewArray, pa.LargeListViewArray)


class Parquet(Reader):
    def __init__(self, path: Path, name: str, known: Collection[str]) -> None:
        self._path, self._name = path, name
        with self._opened() as file:
            stored = file.schema_arrow
        self._columns = distinct_names([each.strip() for each in stored.names], known, name)
        self.schema = pa.schema(map(pa.Field.with_name, stored, self._columns), stored.metadata)
        self._features: dict[str, Any] = {}
        with suppress(KeyError, TypeError, ValueError, RecursionError):  # another writer's file
            self._features = dict(json.loads(stored.metadata[b"huggingface"])["info"]["features"])
        self._named: dict[str, Any] = {}

    @property
    def counts_in(self) -> str:
        return "row"

    def __iter__(self) -> Iterator[Row]:
        return (row for _, rows in self._read() for row in rows if row)

    def batches(self) -> Iterator[Any]:
        """The same rows, as they are stored."""
        for batch, rows in self._read():
            yield batch if all(rows) else batch.filter(pa.array(map(bool, rows)))

    def class_names(self, column: str) -> list[str]:
        return _class_names(self._features.get(column))

    def use_class_names(self, column: str) -> None:
        self._named[column] = self._features[column]

    def _read(self) -> Iterator[tuple[Any, list[Row | None]]]:
        """None stands for an empty row."""
        line = 0
        with self._opened() as file:
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                columns = [_cells(batch.column(at), self._named.get(name)) for at, name in enumerate(self._columns)]
                rows = [
                    None if all(map(_is_blank, cells)) else Row(at, dict(zip(self._columns, cells, strict=True)))
                    for at, cells in enumerate(zip(*columns, strict=True), line + 1)
                ]
                line += len(batch)
                yield batch, rows

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self._path.open("rb") as source:
                yield pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
            raise DataError(
                f"{self._name} cannot be read as Parquet ({str(error).strip()}). If it is cut short or a Git LFS "
                "pointer, download it again; if it has another format, give it that format's name"
            ) from None


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _cells(array: Any, feature: Any = None) -> list[Any]:
    """As JSON would hold them. `feature` is how `datasets` describes the array, if its numbers are to be named."""
    kind, feature = array.type, _of_items(feature)
    if isinstance(array, pa.DictionaryArray):
        return _cells(array.dictionary_decode(), feature)
    if isinstance(array, pa.MapArray):
        entries = _cells(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
        return [each and {str(key): item for key, item in map(dict.values, each)} for each in entries]
    if isinstance(array, _LISTS):
        items = iter(_cells(array.flatten(), feature))
        return [list(islice(items, len(each))) if each.is_valid else None for each in array]
    if isinstance(array, pa.StructArray):
        names = [field.name for field in kind]
        fields = [_cells(each, (feature or {}).get(name)) for name, each in zip(names, array.flatten(), strict=True)]
        rows = zip(array.is_valid().to_pylist(), *fields, strict=True)
        return [dict(zip(names, cells, strict=True)) if is_valid else None for is_valid, *cells in rows]
    if pa.types.is_integer(kind) and (names := _class_names(feature)):  # -1 is a row with no label
        return [None if at in (None, -1) else names[at] if 0 <= at < len(names) else at for at in array.to_pylist()]
    if pa.types.is_float32(kind):  # so that 0.1 does not gain digits
        array = array.cast(pa.string()).cast(pa.float64())
    elif getattr(kind, "unit", None) == "ns":  # Python's times end at microseconds
        coarser = pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
        array = array.cast(pa.timestamp("us", kind.tz) if pa.types.is_timestamp(kind) else coarser, safe=False)
    return list(map(_plain, array.to_pylist()))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | list):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bytes):  # older writers store every text so
        with suppress(UnicodeDecodeError):
            return value.decode()
        return base64.b64encode(value).decode()
    return time_as_text(value) if isinstance(value, date | time | timedelta) else str(value)


def _of_items(feature: Any) -> dict[str, Any] | None:
    """What a list's items are, under each of the spellings that `datasets` has had."""
    if isinstance(feature, list) and feature:
        return _of_items(feature[0])
    if isinstance(feature, dict) and feature.get("_type") in ("Sequence", "List", "LargeList"):
        return _of_items(feature.get("feature"))
    return feature if isinstance(feature, dict) else None


def _class_names(feature: Any) -> list[str]:
    described = _of_items(feature) or {}
    if described.get("_type") == "ClassLabel":
        return list(map(str, described.get("names") or ()))
    return [] if "_type" in described else [name for field in described.values() for name in _class_names(field)]
