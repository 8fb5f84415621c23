"""Add credentials, client tokens, key rotation, audit retention and the attribution of events."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Add the columns and tables. Encrypted values do not change, so no key is needed."""
    op.add_column("gallery", sa.Column("key_name", sa.String))
    op.add_column("gallery", sa.Column("audit_retention", sa.String))
    op.add_column("people", sa.Column("credential_tag", sa.LargeBinary))
    op.add_column("people", sa.Column("credential", sa.LargeBinary))
    op.create_index("ix_people_credential_tag", "people", ["credential_tag"], unique=True)
    op.add_column("events", sa.Column("station", sa.String))
    op.add_column("events", sa.Column("actor", sa.String))
    for column_name in ("time", "person", "station"):
        op.create_index(f"ix_events_{column_name}", "events", [column_name])
    op.create_table(
        "tokens",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "key_handovers",
        sa.Column("key_check", sa.LargeBinary, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    _mark_withheld_matches(op.get_bind())


def _mark_withheld_matches(connection: sa.Connection) -> None:
    """Correct each match that a ``late`` event follows, as schema 0001 logged a withheld one."""
    events = sa.table(
        "events", *map(sa.column, ("id", "kind", "person")), sa.column("detail", sa.JSON)
    )
    for late_event in connection.execute(sa.select(events).filter_by(kind="late")).all():
        query = sa.select(events).filter_by(kind="identify", person=late_event.person)
        query = query.where(events.c.id < late_event.id, events.c.detail["live"].as_boolean())
        if match := connection.execute(query.order_by(events.c.id.desc()).limit(1)).first():
            detail = match.detail | {"decision": "retake", "gate": "late"}
            connection.execute(sa.update(events).filter_by(id=match.id).values(detail=detail))
