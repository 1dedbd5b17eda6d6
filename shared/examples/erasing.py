"""The part of the store that deletes: one example, all that match, or those that have expired."""

import json
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from ..errors import Forbidden
from .queries import column, matching, past
from .reading import BATCH, Reader
from .records import Filter
from .schema import examples


class Eraser(Reader):
    def delete(self, id: int, *, by: str | None = None) -> None:
        with self._database.writing() as connection:
            if by not in (self._one(connection, id, lock=True).author, None):
                raise Forbidden("only its author can delete an example")
            connection.execute(examples.delete().where(column.id == id))

    def erase(self, where: Filter, fields: Mapping[str, str] | None = None, *, dry_run: bool = False) -> int:
        """Delete the rows that match, expired ones too, and rewrite an SQLite file so that no byte of them is left.

        `fields`, such as ``{"uid": "17"}``, are those that the request must have. "17" also matches the number.
        """
        tests = [matching(where, self.rule, expired_too=True)]
        for value in (fields or {}).values():  # only narrows the search
            texts = (sa.type_coerce(each, sa.Text) for each in (column.request, column.details))
            tests.append(sa.or_(*(each.contains(json.dumps(value)[1:-1], autoescape=True) for each in texts)))
        query = (
            sa.select(column.id, *[column.request, column.details] * bool(fields))
            .where(*tests)
            .order_by(column.id)
            .limit(BATCH)
        )
        count, after = 0, None
        while True:
            with self._database.reading() as connection:
                rows = connection.execute(query.where(past(after))).all()
            if not rows:
                break
            ids, after = [id for id, *places in rows if _has(places, fields or {})], rows[-1].id
            count += len(ids) if dry_run else self._delete(column.id.in_(ids))
        if not dry_run:
            self._database.erase_deleted(thoroughly=True)
        return count

    def purge(self) -> int:
        """Delete the expired rows, a few at a time so that writers get their turn. Cheap when there are none."""
        expired, count = sa.select(column.id).where(column.expires_at <= time.time()).limit(BATCH), 0
        while self._count(column.id.in_(expired)) and (deleted := self._delete(column.id.in_(expired))):
            count += deleted
        if count:
            self._database.erase_deleted(thoroughly=False)
        return count

    def _delete(self, test: sa.ColumnElement[bool]) -> int:
        with self._database.writing() as connection:
            return connection.execute(examples.delete().where(test)).rowcount


def _has(places: list[Any], fields: Mapping[str, str]) -> bool:
    objects = [each for each in places if isinstance(each, dict)]
    return all(
        any(name in each and value in (each[name], json.dumps(each[name])) for each in objects)
        for name, value in fields.items()
    )
