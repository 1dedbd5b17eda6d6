"""The part of the store that only reads: single examples, pages, streams and counts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from ..errors import NotFound
from .database import Database
from .queries import column, matching, past, status
from .records import ATTEMPTS, STATUSES, Example, Filter, Review, Rule, Summary
from .schema import examples, reviews

EVERYTHING = Filter()
BATCH, _BATCH_CHARACTERS = 500, 4_000_000
_SHOWN = [each for each in examples.c if each.name in Example.__dataclass_fields__]
_COUNTS = ("total", *STATUSES, "judged", "fooled", "validated_fooled")


class Reader:
    def __init__(self, database: Database, rule: Rule) -> None:
        self._database, self.rule = database, rule
        self.name = database.name
        """Where it is, without a password."""

    def get(self, id: int) -> Example:
        """Raises `NotFound`."""
        with self._database.reading() as connection:
            return self._one(connection, id)

    def page(
        self, where: Filter = EVERYTHING, *, after: int | None = None, limit: int = 50, newest_first: bool = True
    ) -> list[Example]:
        """For the next page, `after` is the last id of this one."""
        query = self._select(matching(where, self.rule), past(after, descending=newest_first))
        with self._database.reading() as connection:
            return self._read(connection, query.order_by(column.id.desc() if newest_first else column.id).limit(limit))

    def stream(self, where: Filter = EVERYTHING, *, newest_first: bool = False) -> Iterator[Example]:
        """In bounded memory, and with no transaction open between pages. Rows that come meanwhile are left out."""
        with self._database.reading() as connection:
            last = connection.scalar(sa.select(sa.func.max(column.id))) or 0
        order, after = (column.id.desc(), last + 1) if newest_first else (column.id, 0)
        # PostgreSQL cannot estimate a status, and would scan the whole table for each batch of one.
        plain = replace(where, status=None)
        while True:
            with self._database.reading() as connection:
                batch = self._batch(connection, order, matching(plain, self.rule), past(after, descending=newest_first))
                if not (ids := [id for id in batch if id <= last]):
                    return
                query = self._select(matching(where, self.rule), column.id.between(min(ids), max(ids)))
                page = self._read(connection, query.order_by(order))
            yield from page
            after = ids[-1]

    def _batch(self, connection: sa.Connection, order: Any, *tests: sa.ColumnElement[bool]) -> list[int]:
        """The next ids: fewer where rows are large, as a recorded reply with many vectors is."""
        sizes = (sa.func.coalesce(sa.func.length(column[name]), 0) for name in ("request", "reply", "other_reply"))
        ids, held = [], 0
        for id, *lengths in connection.execute(
            sa.select(column.id, *sizes).where(*tests).order_by(order).limit(BATCH)
        ).all():
            ids.append(id)
            if (held := held + sum(lengths)) > _BATCH_CHARACTERS:
                break
        return ids

    def shadow_pairs(self, task: str, round: int | None = None, candidate: int | None = None) -> Iterator[Example]:
        """Oldest first. `reply` is the answering round's, and `other_reply` the candidate's."""
        return self.stream(Filter(task=task, round=round, other_round=candidate, sources=["shadow"]))

    def count(self, where: Filter = EVERYTHING) -> int:
        return self._count(matching(where, self.rule))

    def summary(self, where: Filter = EVERYTHING) -> list[Summary]:
        """By round. Unless `where` names sources it covers attempts alone: reviewed traffic is a picked sample."""
        where = replace(where, sources=where.sources or ATTEMPTS)
        rows = sa.select(column.task, column.round, column.fooled, status(self.rule).label("status"))
        inner = rows.where(matching(where, self.rule)).subquery()
        found: dict[tuple[str, int], dict[str, int]] = defaultdict(lambda: dict.fromkeys(_COUNTS, 0))
        with self._database.reading() as connection:
            for task, round, fooled, state, count in connection.execute(
                sa.select(inner, sa.func.count()).group_by(*inner.c)
            ):
                judged = fooled is not None and state != "failed"
                counted = {"total": True, state: True, "judged": judged, "fooled": judged and fooled}
                counted["validated_fooled"] = state == "validated" and fooled
                for name in filter(counted.get, counted):
                    found[task, round][name] += count
        return [Summary(task=task, round=round, **counts) for (task, round), counts in sorted(found.items())]

    def _count(self, *tests: sa.ColumnElement[bool]) -> int:
        with self._database.reading() as connection:
            return connection.scalar(sa.select(sa.func.count(column.id)).where(*tests)) or 0

    def _select(self, *tests: sa.ColumnElement[bool]) -> sa.Select[Any]:
        return sa.select(*_SHOWN, status(self.rule).label("status")).where(*tests)

    def _one(self, connection: sa.Connection, id: int, *, lock: bool = False) -> Example:
        test = matching(Filter(ids=[id]), self.rule)
        if lock:
            connection.execute(sa.select(column.id).where(test).with_for_update()).all()
        if not (found := self._read(connection, self._select(test))):
            raise NotFound(f"there is no example {id}; it may have been deleted")
        return found[0]

    def _read(self, connection: sa.Connection, query: sa.Select[Any]) -> list[Example]:
        rows, given = connection.execute(query).all(), defaultdict(list)
        of_rows = reviews.select().where(reviews.c.example_id.in_([row.id for row in rows]))
        for id, *review in connection.execute(of_rows.order_by(reviews.c.created_at)):
            given[id].append(Review(*review))
        return [Example(**row._asdict(), reviews=tuple(given[row.id])) for row in rows]
