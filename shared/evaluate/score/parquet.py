"""Results as Parquet. A Parquet file's own columns are copied, with their types and metadata."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ...pipelines.scorer import as_text
from ...tables.arrow import pa, pq
from ...tables.parquet import Parquet
from ...tables.table import Table
from .output import Added, WholeFormat
from .writing import encoded

_BATCH_ROWS = 256
_GROUP_BYTES = 2**24
_MOST_FIELDS = 256
"""Objects whose keys are data, such as counts by word, would take a field for every key in the file."""
_MISFIT = (pa.ArrowException, OverflowError, UnicodeError)
_Records = Iterable[dict[str, Any]]


class ParquetFormat(WholeFormat):
    def write(self, table: Table, added: Added, path: Path) -> None:
        if isinstance(table.reader, Parquet):
            schema, batches = table.reader.schema, table.reader.batches()
        else:
            theirs = _Columns(table.columns, lambda: _records(table))
            schema, batches = theirs.schema, map(theirs.batch, _batched(_records(table)))
        ours, records = _Columns(added.columns, lambda: added), iter(added)
        schema = pa.schema([*schema, *ours.schema], schema.metadata)
        with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
            group, size = [], 0
            for batch in batches:
                columns = [*batch.columns, *ours.batch(list(islice(records, len(batch)))).columns]
                group.append(pa.record_batch(columns, schema=schema))
                if (size := size + group[-1].nbytes) >= _GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))


def _records(table: Table) -> _Records:
    """A workbook's empty cell is null, so that a column of numbers stays one."""
    if table.format == "xlsx":
        return ({name: cell for name, cell in row.cells.items() if cell != ""} for row in table)
    return (row.cells for row in table)


class _Columns:
    """Each has the type that fits all its cells. Where none does, it holds them as CSV would."""

    def __init__(self, names: list[str], records: Callable[[], _Records]) -> None:
        self._types = dict.fromkeys(names, pa.null())
        self._narrow(records(), _widened)
        self._types = {name: kind for name, kind in self._types.items() if _needs_a_type(kind)}
        if self._types:
            self._narrow(records(), _confirmed)
        self.schema = pa.schema((_as_string(name), self._types.get(name, pa.string())) for name in names)
        self._names = names

    def _narrow(self, records: _Records, step: Callable[[Any, list[Any]], Any]) -> None:
        for batch in _batched(records):
            for name, kind in list(self._types.items()):
                try:
                    self._types[name] = step(kind, [record.get(name) for record in batch])
                except _MISFIT:
                    del self._types[name]

    def batch(self, records: list[dict[str, Any]]) -> Any:
        columns = []
        for name, field in zip(self._names, self.schema, strict=True):
            cells = [record.get(name) for record in records]
            columns.append(pa.array(cells if name in self._types else map(_as_string, cells), field.type))
        return pa.record_batch(columns, schema=self.schema)


def _widened(kind: Any, cells: list[Any]) -> Any:
    schemas = [pa.schema([("cell", each)]) for each in (kind, pa.array(cells).type)]
    wider = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    if _count_fields(wider) > _MOST_FIELDS:
        raise OverflowError
    return wider


def _count_fields(kind: Any) -> int:
    return sum(1 + _count_fields(kind.field(at).type) for at in range(kind.num_fields))


def _confirmed(kind: Any, cells: list[Any]) -> Any:
    """An early whole number may be too long for the float that a later cell asked for."""
    return pa.array(cells, kind).type


def _needs_a_type(kind: Any) -> bool:
    return kind not in (pa.null(), pa.string()) and _can_be_stored(kind)


def _can_be_stored(kind: Any) -> bool:
    """Parquet has no struct without fields."""
    inner = [kind.field(at).type for at in range(kind.num_fields)]
    return all(map(_can_be_stored, inner)) if inner else not pa.types.is_struct(kind)


def _as_string(cell: Any) -> str | None:
    return None if cell is None else encoded(as_text(cell)).decode()


def _batched(records: _Records) -> Iterator[list[dict[str, Any]]]:
    remaining = iter(records)
    return iter(lambda: list(islice(remaining, _BATCH_ROWS)), [])
