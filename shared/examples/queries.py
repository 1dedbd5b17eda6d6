"""Filters and the rule for "validated", as SQL."""

import time
from typing import Any

import sqlalchemy as sa

from .records import Filter, Rule, person
from .schema import examples, reviews

_MOST_ID, MOST_ROUND = 2**63 - 1, 2**31 - 1
column = examples.c


def is_name(text: object) -> bool:
    """Whether both databases, and any terminal, take it as it is."""
    return isinstance(text, str) and 0 < len(text) <= 200 and text.isprintable()


def status(rule: Rule, table: sa.FromClause = examples) -> sa.ColumnElement[Any]:
    def count(verdicts: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
        own = sa.select(sa.func.count()).where(reviews.c.example_id == table.c.id, verdicts)
        return own.correlate(table).scalar_subquery()

    return sa.case(
        (table.c.verified.is_(False), "failed"),
        (table.c.label.is_(None), "unlabelled"),
        (count(reviews.c.verdict != "agree") > rule.objections, "disputed"),
        (count(reviews.c.verdict == "agree") >= rule.agreements, "validated"),
        else_="pending",
    )


def matching(where: Filter, rule: Rule, *, expired_too: bool = False) -> sa.ColumnElement[bool]:
    names, rounds = (where.task, where.author), (where.round, where.other_round)
    if not all(each is None or is_name(each) for each in names) or any(abs(each or 0) > MOST_ROUND for each in rounds):
        return sa.false()  # no row has it, and a database would raise an error
    equal = ("task", "round", "other_round", "author", "fooled", "differs", "for_review")
    tests = [column[name] == value for name in equal if (value := getattr(where, name)) is not None]
    if not expired_too:  # written so that no planner takes the expiry's index for a page by id
        tests.append(sa.func.coalesce(column.expires_at > time.time(), sa.true()))
    if where.sources is not None:
        tests.append(column.source.in_(where.sources))
    if where.ids is not None:
        tests.append(column.id.in_([each for each in where.ids if 0 < each <= _MOST_ID]))
    if where.since is not None:
        tests.append(column.created_at >= where.since)
    if where.until is not None:
        tests.append(column.created_at < where.until)
    if where.status is not None:
        tests.append(status(rule) == where.status)
    return sa.and_(sa.true(), *tests)


def is_twin(other: sa.FromClause) -> sa.ColumnElement[bool]:
    """Whether that row has the same author, request and label, on whichever round. Such rows share their reviews."""
    return sa.and_(other.c.attempt_key == column.attempt_key, other.c.label == column.label)


def awaiting(reviewer: str, rule: Rule) -> sa.ColumnElement[bool]:
    """Of an attempt that was run on several rounds, only the first row: a review goes to them all."""

    def is_open(table: sa.FromClause) -> sa.ColumnElement[bool]:
        any_review = sa.exists().where(reviews.c.example_id == table.c.id).correlate(table)
        return sa.and_(
            ~any_review.where(reviews.c.reviewer == person(reviewer)),
            ~sa.and_(table.c.label.is_(None), any_review),  # flagged before anyone gave a label
            status(rule, table).not_in(["failed", "validated"]),
        )

    earlier = examples.alias()
    return sa.and_(
        column.for_review == sa.true(),
        *(_person(each).is_distinct_from(_person(reviewer)) for each in (column.author, column.labeller)),
        is_open(examples),
        ~sa.exists().where(is_twin(earlier), earlier.c.id < column.id, is_open(earlier)).correlate(examples),
    )


def _person(name: Any) -> sa.ColumnElement[str]:
    return sa.func.lower(sa.func.trim(name))


def past(after: int | None, *, descending: bool = False) -> sa.ColumnElement[bool]:
    if after is None:
        return sa.true()
    after = max(0, min(after, _MOST_ID))
    return column.id < after if descending else column.id > after
