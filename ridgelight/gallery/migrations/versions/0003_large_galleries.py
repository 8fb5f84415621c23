"""Add the pages of search codes, and indexes for look-alike names and the change log."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Add the table and the column empty. Filling them needs the key, so stations do that."""
    op.create_table(
        "code_pages",
        sa.Column("trait", sa.String, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("version", sa.String, nullable=False),
        sa.Column("code_size", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.add_column("people", sa.Column("look_alike_tag", sa.LargeBinary))
    op.create_index("ix_people_look_alike_tag", "people", ["look_alike_tag"])
    op.drop_index("ix_events_kind", "events")
    op.create_index("ix_events_kind_revision", "events", ["kind", "revision"])
