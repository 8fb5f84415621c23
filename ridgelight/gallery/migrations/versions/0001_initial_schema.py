"""Create the initial schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create all tables."""
    op.create_table(
        "gallery",
        _define_primary_key("id", sa.String),
        _define_column("key_check", sa.LargeBinary),
        _define_column("revision", sa.Integer),
        _define_column("stamp", sa.String),
        _define_column("last_sample", sa.Integer),
    )
    op.create_table(
        "people",
        _define_primary_key("id", sa.String),
        _define_column("name_tag", sa.LargeBinary, unique=True),
        _define_column("name", sa.LargeBinary),
        _define_column("enrolled", sa.Double),
    )
    op.create_table(
        "samples",
        _define_primary_key("id", sa.Integer),
        _define_column("person", sa.String, _define_foreign_key("people"), index=True),
        _define_column("trait", sa.String),
        sa.Column("hand", sa.String),
        sa.Column("finger", sa.String),
        _define_column("origin_tag", sa.LargeBinary, index=True),
        _define_column("revision", sa.Integer),
    )
    op.create_table(
        "templates",
        _define_column("sample", sa.Integer, _define_foreign_key("samples"), primary_key=True),
        _define_column("version", sa.String),
        _define_column("content", sa.LargeBinary),
    )
    op.create_table(
        "regions",
        _define_column("sample", sa.Integer, _define_foreign_key("samples"), primary_key=True),
        _define_column("content", sa.LargeBinary),
    )
    op.create_table(
        "thresholds",
        _define_primary_key("matcher", sa.String),
        _define_column("content", sa.LargeBinary),
    )
    op.create_table(
        "recording_folders",
        _define_primary_key("path_tag", sa.LargeBinary),
        _define_column("path", sa.LargeBinary),
    )
    op.create_table(
        "events",
        _define_column("id", sa.Integer, primary_key=True),
        _define_column("time", sa.Double),
        _define_column("kind", sa.String, index=True),
        sa.Column("person", sa.String),
        _define_column("revision", sa.Integer),
        _define_column("detail", sa.JSON),
    )


def _define_primary_key(name: str, column_type: Any) -> sa.Column[Any]:
    return sa.Column(name, column_type, primary_key=True, autoincrement=False)


def _define_column(name: str, *arguments: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *arguments, nullable=False, **options)


def _define_foreign_key(table_name: str) -> sa.ForeignKey:
    return sa.ForeignKey(f"{table_name}.id", ondelete="CASCADE")
