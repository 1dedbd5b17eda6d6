"""The tables as they are today. A change here needs a migration, and `VERSION` raised to it."""

import json
from typing import Any

import sqlalchemy as sa

VERSION = "0001"
VERSION_TABLE = "roundserve_version"


class ExactJson(sa.TypeDecorator[Any]):
    """JSON as ASCII text. JSONB would reorder keys and rewrite numbers, and refuses NUL and lone surrogates."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        try:
            return None if value is None else json.loads(value)
        except (ValueError, RecursionError):  # edited by hand: an audit must reach the row to report it
            return value


metadata = sa.MetaData()
_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

examples = sa.Table(
    "roundserve_examples",
    metadata,
    sa.Column("id", _Id, primary_key=True),
    sa.Column("task", sa.Text, nullable=False),
    sa.Column("round", sa.Integer, nullable=False),
    sa.Column("mode", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("author", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
    # A digest of the author, the task and the request. Traffic has none, so it is never merged.
    sa.Column("attempt_key", sa.Text),
    sa.Column("verified", sa.Boolean),
    sa.Column("label", ExactJson),
    sa.Column("labeller", sa.Text),
    sa.Column("fooled", sa.Boolean),
    sa.Column("for_review", sa.Boolean, nullable=False),
    sa.Column("other_round", sa.Integer),
    sa.Column("other_verified", sa.Boolean),
    sa.Column("differs", sa.Boolean),
    sa.Column("details", ExactJson),
    sa.Column("request", ExactJson, nullable=False),
    sa.Column("reply", ExactJson, nullable=False),
    sa.Column("other_reply", ExactJson),
    sa.Index("roundserve_examples_attempt", "attempt_key", "round", unique=True),
    sa.Index("roundserve_examples_author", "author", "id"),
    sa.Index("roundserve_examples_expiry", "expires_at"),
    sa.Index("roundserve_examples_review", "for_review", "id"),
    sqlite_autoincrement=True,
)

reviews = sa.Table(
    "roundserve_reviews",
    metadata,
    sa.Column("example_id", _Id, sa.ForeignKey(examples.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("reviewer", sa.Text, primary_key=True),
    sa.Column("verdict", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)
