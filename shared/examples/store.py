"""The store as its users see it. This part saves; `reading`, `reviewing` and `erasing` have the rest."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Self

import sqlalchemy as sa

from .erasing import Eraser
from .queries import column
from .reading import BATCH
from .records import Example, Exchange
from .reviewing import ReviewQueue
from .rows import labelled, row_of
from .schema import examples

_COMPARISON = ("other_round", "other_reply", "other_verified", "differs")


class ExampleStore(ReviewQueue, Eraser):
    """Made by `open_store`. Every method blocks, may raise `StoreError`, and has committed when it returns.

    Where a method takes `by`, it raises `Forbidden` unless the example is that person's. None may change any.
    """

    @property
    def is_gone(self) -> bool:
        """Whether its file was deleted or replaced. It then refuses writes, and must be opened anew."""
        return self._database.is_gone

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def save(self, exchange: Exchange) -> Example:
        """An attempt that its author made before, on that round, updates that row.

        The row takes the new reply. It keeps its label and its comparison unless the exchange has new ones.
        """
        row = row_of(exchange)
        with self._database.writing() as connection:
            id: int | None = None
            while id is None:  # again only if the row that was in the way has just been deleted
                id = connection.scalar(self._database.insert_new(examples).returning(column.id), row)
                id = id or self._merge(connection, exchange, row)
            self._inherit_reviews(connection, [id])
            return self._read(connection, self._select(column.id == id))[0]

    def _merge(self, connection: sa.Connection, exchange: Exchange, row: dict[str, Any]) -> int | None:
        same = sa.and_(column.attempt_key == row["attempt_key"], column.round == exchange.round)
        old = connection.execute(
            sa.select(column.id, column.label, column.request).where(same).with_for_update()
        ).first()
        if old is None:
            return None
        kept = {
            "created_at",
            *(_COMPARISON if exchange.other_round is None and old.request == exchange.request else ()),
        }
        if exchange.label is None:
            row = row | labelled(exchange, old.label, exchange.author)
        self._update(connection, old.id, old.label, {name: row[name] for name in row.keys() - kept})
        return int(old.id)

    def save_all(self, exchanges: Iterable[Exchange]) -> int:
        """Save all or none, and return how many were new. An attempt that is there already is left as it is."""
        rows, added = map(row_of, exchanges), 0
        with self._database.writing() as connection:
            while batch := list(islice(rows, BATCH)):
                ids = connection.scalars(self._database.insert_new(examples).returning(column.id), batch).all()
                if any(row["attempt_key"] for row in batch):
                    self._inherit_reviews(connection, ids)
                added += len(ids)
        return added

    def mark(self, id: int, *, verified: bool | None, other_verified: bool | None) -> None:
        """Keep what an audit found."""
        with self._database.writing() as connection:
            found = {"verified": verified, "other_verified": other_verified}
            connection.execute(examples.update().where(column.id == id), found)
