"""Examples and their reviews."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    identifier = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "roundserve_examples",
        sa.Column("id", identifier, primary_key=True),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("mode", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("author", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("attempt_key", sa.Text),
        sa.Column("verified", sa.Boolean),
        sa.Column("label", sa.Text),
        sa.Column("labeller", sa.Text),
        sa.Column("fooled", sa.Boolean),
        sa.Column("for_review", sa.Boolean, nullable=False),
        sa.Column("other_round", sa.Integer),
        sa.Column("other_verified", sa.Boolean),
        sa.Column("differs", sa.Boolean),
        sa.Column("details", sa.Text),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("reply", sa.Text, nullable=False),
        sa.Column("other_reply", sa.Text),
        sa.Index("roundserve_examples_attempt", "attempt_key", "round", unique=True),
        sa.Index("roundserve_examples_author", "author", "id"),
        sa.Index("roundserve_examples_expiry", "expires_at"),
        sa.Index("roundserve_examples_review", "for_review", "id"),
        sqlite_autoincrement=True,
    )

    op.create_table(
        "roundserve_reviews",
        sa.Column(
            "example_id", identifier, sa.ForeignKey("roundserve_examples.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("reviewer", sa.Text, primary_key=True),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
    )
