"""Saving, finding, reviewing and deleting examples."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import sqlalchemy as sa

from ..errors import Forbidden, InvalidField, NotFound
from . import labels
from .database import Database
from .errors import Conflict
from .queries import awaiting, column, is_twin, matching, past, status
from .records import (
    ATTEMPTS,
    STATUSES,
    VERDICTS,
    Example,
    Exchange,
    Filter,
    Label,
    Review,
    Rule,
    Summary,
    Verdict,
    person,
)
from .rows import check_name, labelled, request_key, row_of, takes_label
from .schema import examples, reviews

EVERYTHING = Filter()
_BATCH, _BATCH_CHARACTERS = 500, 4_000_000
_COMPARISON = ("other_round", "other_reply", "other_verified", "differs")
_SHOWN = [each for each in examples.c if each.name in Example.__dataclass_fields__]


class ExampleStore:
    """Made by `open_store`. Every method blocks, may raise `StoreError`, and has committed when it returns.

    Where a method takes `by`, it raises `Forbidden` unless the example is that person's. None may change any.
    """

    def __init__(self, database: Database, rule: Rule) -> None:
        self._database, self.rule = database, rule
        self.name = database.name
        """Where it is, without a password."""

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
            while batch := list(islice(rows, _BATCH)):
                ids = connection.scalars(self._database.insert_new(examples).returning(column.id), batch).all()
                if any(row["attempt_key"] for row in batch):
                    self._inherit_reviews(connection, ids)
                added += len(ids)
        return added

    def _inherit_reviews(self, connection: sa.Connection, ids: Sequence[int]) -> None:
        """From the same attempt on other rounds. Otherwise a run on the next round would shake off an objection."""
        twin = examples.alias()
        inherited = (
            sa.select(column.id, reviews.c.reviewer, reviews.c.verdict, reviews.c.created_at)
            .join_from(examples, twin, is_twin(twin))
            .join(reviews, reviews.c.example_id == twin.c.id)
            .where(column.id.in_(ids), twin.c.id != column.id)
        )
        connection.execute(self._database.insert_new(reviews).from_select(list(reviews.c), inherited))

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
            sa.select(column.id, *sizes).where(*tests).order_by(order).limit(_BATCH)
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

    def _count(self, *tests: sa.ColumnElement[bool]) -> int:
        with self._database.reading() as connection:
            return connection.scalar(sa.select(sa.func.count(column.id)).where(*tests)) or 0

    def relabel(self, id: int, label: Label | None, *, by: str | None = None) -> Example:
        """Correct a label, or take it away with None. A change voids the reviews. It is `by` its author or proposer."""
        with self._database.writing() as connection:
            example = self._one(connection, id, lock=True)
            if by is not None and by not in (example.author, example.labeller):
                raise Forbidden("only the person who gave a label can correct it")
            self._update(connection, id, example.label, labelled(example, label, example.labeller or example.author))
            self._inherit_reviews(connection, [id])
            return self._one(connection, id)

    def put_up_for_review(self, where: Filter) -> int:
        """Offer traffic to reviewers, as far as it can take a label. Returns how many requests that adds.

        Each is offered once. A recording server also stores what a shadow ran, and what the playground asked it.
        """
        known = (Filter(task=where.task, sources=ATTEMPTS), Filter(task=where.task, for_review=True))
        seen = {request_key(example) for each in known for example in self.stream(each)}

        def unseen() -> Iterator[int]:
            for example in filter(takes_label, self.stream(where)):
                if example.status != "failed" and (key := request_key(example)) not in seen:
                    seen.add(key)
                    yield example.id

        ids, offered = unseen(), 0
        while batch := list(islice(ids, _BATCH)):
            with self._database.writing() as connection:
                offered += connection.execute(
                    examples.update().where(column.id.in_(batch)), {"for_review": True}
                ).rowcount
        return offered

    def to_review(
        self, reviewer: str, where: Filter = EVERYTHING, *, after: int | None = None, limit: int = 20
    ) -> list[Example]:
        """Others' examples that are not yet validated, and that `reviewer` has not reviewed; oldest first.

        One with no label wants `propose`, or a flag. Show a reviewer neither the replies, `fooled`, nor the reviews.
        """
        check_name(reviewer, "reviewer")
        query = self._select(awaiting(reviewer, self.rule), matching(where, self.rule), past(after))
        with self._database.reading() as connection:
            return self._read(connection, query.order_by(column.id).limit(limit))

    def count_to_review(self, reviewer: str, where: Filter = EVERYTHING) -> int:
        check_name(reviewer, "reviewer")
        return self._count(awaiting(reviewer, self.rule), matching(where, self.rule))

    def propose(self, id: int, reviewer: str, label: Label) -> Example:
        """Give traffic its label. The proposer then stands as its writer, and others agree or disagree.

        Raises `Conflict` if somebody else was first.
        """
        with self._database.writing() as connection:
            example = self._reviewable(connection, id, reviewer)
            if example.label is not None and example.labeller != reviewer:
                raise Conflict("somebody else has just given this example a label; review that one")
            columns = labelled(example, label, reviewer)
            if columns["label"] is None:
                raise InvalidField("give the label that is right")
            connection.execute(examples.update().where(column.id == id), columns)
            if example.label is not None:  # a flag from before there was a label still stands
                self._update(connection, id, example.label, columns)
            return self._one(connection, id)

    def review(self, id: int, reviewer: str, verdict: Verdict, *, label: Label | None = None) -> Example:
        """Give or change a review. Pass the `label` that was shown, to get `Conflict` if it has changed since.

        It also goes to the author's rows of the same request and label on other rounds.
        """
        if verdict not in VERDICTS:
            raise InvalidField(f"a review is one of {', '.join(VERDICTS)}")
        key = sa.select(column.attempt_key).where(matching(Filter(ids=[id]), self.rule)).correlate(None)
        twins = sa.select(column.id).where(column.attempt_key == key.scalar_subquery())
        with self._database.writing() as connection:
            connection.execute(twins.order_by(column.id).with_for_update()).all()  # in one order, against deadlock
            example = self._reviewable(connection, id, reviewer)
            if person(reviewer) == person(example.labeller):
                raise Forbidden("nobody reviews their own label")
            if label is not None and labels.checked(example.mode, example.request, label) != example.label:
                raise Conflict("the label was corrected meanwhile; look at the example again")
            if example.label is None and verdict != "flag":
                raise InvalidField("the example has no label to agree or disagree with; propose one, or flag it")
            ids = {id, *connection.scalars(twins.where(column.label == example.label))}
            is_own = reviews.c.reviewer == person(reviewer)
            connection.execute(reviews.delete().where(reviews.c.example_id.in_(ids), is_own))
            given = {"reviewer": person(reviewer), "verdict": verdict, "created_at": time.time()}
            connection.execute(reviews.insert(), [given | {"example_id": each} for each in ids])
            return self._one(connection, id)

    def _reviewable(self, connection: sa.Connection, id: int, reviewer: str) -> Example:
        check_name(reviewer, "reviewer")
        example = self._one(connection, id, lock=True)
        if person(reviewer) == person(example.author):
            raise Forbidden("nobody reviews their own example")
        if not connection.scalar(sa.select(column.for_review).where(column.id == id)):
            raise NotFound(f"example {id} is not up for review")
        return example

    def mark(self, id: int, *, verified: bool | None, other_verified: bool | None) -> None:
        """Keep what an audit found."""
        with self._database.writing() as connection:
            found = {"verified": verified, "other_verified": other_verified}
            connection.execute(examples.update().where(column.id == id), found)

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
            .limit(_BATCH)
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
        expired, count = sa.select(column.id).where(column.expires_at <= time.time()).limit(_BATCH), 0
        while self._count(column.id.in_(expired)) and (deleted := self._delete(column.id.in_(expired))):
            count += deleted
        if count:
            self._database.erase_deleted(thoroughly=False)
        return count

    def _delete(self, test: sa.ColumnElement[bool]) -> int:
        with self._database.writing() as connection:
            return connection.execute(examples.delete().where(test)).rowcount

    def _update(self, connection: sa.Connection, id: int, old_label: Label | None, columns: dict[str, Any]) -> None:
        connection.execute(examples.update().where(column.id == id), columns)
        if columns["label"] != old_label:
            connection.execute(reviews.delete().where(reviews.c.example_id == id))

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


_COUNTS = ("total", *STATUSES, "judged", "fooled", "validated_fooled")


def _has(places: list[Any], fields: Mapping[str, str]) -> bool:
    objects = [each for each in places if isinstance(each, dict)]
    return all(
        any(name in each and value in (each[name], json.dumps(each[name])) for each in objects)
        for name, value in fields.items()
    )
