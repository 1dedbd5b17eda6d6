"""The part of the store that offers examples to reviewers, and keeps their labels and verdicts."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from ..errors import Conflict, Forbidden, InvalidField, NotFound
from . import labels
from .queries import awaiting, column, is_twin, matching, past
from .reading import BATCH, EVERYTHING, Reader
from .records import ATTEMPTS, VERDICTS, Example, Filter, Label, Verdict, person
from .rows import check_name, labelled, request_key, takes_label
from .schema import examples, reviews


class ReviewQueue(Reader):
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
        while batch := list(islice(ids, BATCH)):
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

    def relabel(self, id: int, label: Label | None, *, by: str | None = None) -> Example:
        """Correct a label, or take it away with None. A change voids the reviews. It is `by` its author or proposer."""
        with self._database.writing() as connection:
            example = self._one(connection, id, lock=True)
            if by is not None and by not in (example.author, example.labeller):
                raise Forbidden("only the person who gave a label can correct it")
            self._update(connection, id, example.label, labelled(example, label, example.labeller or example.author))
            self._inherit_reviews(connection, [id])
            return self._one(connection, id)

    def _reviewable(self, connection: sa.Connection, id: int, reviewer: str) -> Example:
        check_name(reviewer, "reviewer")
        example = self._one(connection, id, lock=True)
        if person(reviewer) == person(example.author):
            raise Forbidden("nobody reviews their own example")
        if not connection.scalar(sa.select(column.for_review).where(column.id == id)):
            raise NotFound(f"example {id} is not up for review")
        return example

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

    def _update(self, connection: sa.Connection, id: int, old_label: Label | None, columns: dict[str, Any]) -> None:
        connection.execute(examples.update().where(column.id == id), columns)
        if columns["label"] != old_label:
            connection.execute(reviews.delete().where(reviews.c.example_id == id))
