"""SQL for the audit log, which also serves as the change log of running stations."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, delete, func, insert, select, update

from ridgelight.gallery.attribution import get_attribution
from ridgelight.gallery.models import Checkpoint, EventFilter, GalleryVersion
from ridgelight.gallery.schema import events, header, people

_REMOVAL_KINDS = ("delete", "remove")
# A station that was offline, and `is_ancestor`, depend on these, so they never expire.
_PERMANENT_KINDS = (*_REMOVAL_KINDS, "restore")
_REFUSAL_KINDS = ("turned_away", "claim_refused", "denied", "undelivered")
_DECISION = events.c.detail["decision"].as_string()
_LAST_EVENT = select(events).order_by(events.c.id.desc()).limit(1)
# A single statement, so that all values come from one snapshot of the database.
_SELECT_CHECKPOINT = select(
    header.c.revision,
    header.c.stamp,
    header.c.last_sample,
    select(func.max(events.c.time)).where(events.c.kind == "restore").scalar_subquery(),
    _LAST_EVENT.with_only_columns(events.c.id).scalar_subquery(),
    _LAST_EVENT.with_only_columns(events.c.time).scalar_subquery(),
).where(header.c.id == bindparam("gallery_id"))
_INSERT_EVENT = (
    insert(events)
    .values(revision=select(header.c.revision).scalar_subquery())
    .returning(events.c.id)
)


def insert_event(
    connection: Connection,
    kind: str,
    person_id: str | None = None,
    detail: Mapping[str, Any] | None = None,
) -> int:
    """Append an event with the current time, revision and attribution, and return its ID."""
    values = {"time": time.time(), "kind": kind, "person": person_id, "detail": detail or {}}
    return connection.execute(_INSERT_EVENT, values | get_attribution()._asdict()).scalar_one()


def mark_match_late(connection: Connection, event_id: int) -> None:
    """Change the match `event_id` into a ``late`` event, whose decision is a retake."""
    detail = connection.execute(select(events.c.detail).filter_by(id=event_id)).scalar_one()
    detail |= {"decision": "retake", "gate": "late"}
    connection.execute(update(events).filter_by(id=event_id).values(kind="late", detail=detail))


def delete_events(connection: Connection, cutoff_time: float) -> int:
    """Delete the expirable events before `cutoff_time`, log their count, and return it."""
    is_expired = (events.c.time < cutoff_time) & events.c.kind.not_in(_PERMANENT_KINDS)
    event_count = connection.execute(select(func.count()).where(is_expired)).scalar_one()
    if event_count:
        # First, because SQLite would reuse the IDs of the newest rows once they are deleted.
        insert_event(connection, "pruned", detail={"events": event_count})
        connection.execute(delete(events).where(is_expired))
    return event_count


def select_events(
    connection: Connection, limit: int | None, before: int | None, event_filter: EventFilter
) -> Sequence[Row]:
    """Return events, newest first, each with the encrypted ``name`` of its person."""
    query = select(events, people.c.name).outerjoin(people, people.c.id == events.c.person)
    if before is not None:
        query = query.where(events.c.id < before)
    query = _apply_filter(query, event_filter, is_sqlite=connection.dialect.name == "sqlite")
    return connection.execute(query.order_by(events.c.id.desc()).limit(limit)).all()


def select_station_names(connection: Connection) -> list[str]:
    """Return the names of the stations that have logged an event, sorted."""
    names = [""]
    # One index lookup per name. DISTINCT would read an entry per event.
    query = select(func.min(events.c.station))
    while name := connection.scalar(query.where(events.c.station > names[-1])):
        if name in names:  # Invalid text is decoded with replacement characters.
            break
        names.append(name)
    return sorted(names[1:])


def select_removed_sample_ids(connection: Connection, after_revision: int) -> list[int]:
    """Return the IDs of the samples that were deleted after `after_revision`."""
    query = select(events.c.detail).where(
        events.c.kind.in_(_REMOVAL_KINDS), events.c.revision > after_revision
    )
    # A deletion by version 0.1.0 lists none.
    return [each for detail in connection.scalars(query) for each in detail.get("sample_ids", ())]


def select_changed_person_ids(connection: Connection, after_revision: int) -> set[str]:
    """Return the people who were enrolled, renamed or deleted after `after_revision`."""
    query = select(events.c.person).where(
        events.c.kind.in_(("enroll", "rename", "delete")), events.c.revision > after_revision
    )
    return set(connection.scalars(query))


def select_last_revision(connection: Connection, kind: str) -> int | None:
    """Return the revision of the last event of `kind`, if any."""
    return connection.scalar(select(func.max(events.c.revision)).where(events.c.kind == kind))


def select_deletions(connection: Connection) -> dict[str, int]:
    """Return the revision of each deletion, by person ID."""
    query = select(events.c.person, events.c.revision).where(events.c.kind == "delete")
    return {row.person: row.revision for row in connection.execute(query)}


def select_checkpoint(connection: Connection, gallery_id: str) -> Checkpoint | None:
    """Return the current checkpoint, or None if the database contains another gallery."""
    row = connection.execute(_SELECT_CHECKPOINT, {"gallery_id": gallery_id}).first()
    return None if row is None else Checkpoint(GalleryVersion(*row[:2]), *row[2:])


def is_ancestor(connection: Connection, earlier: Checkpoint, current: Checkpoint) -> bool:
    """Return whether the history that leads to `current` passes through `earlier`."""
    if earlier.last_restore_time != current.last_restore_time:
        return False
    if earlier.version.revision >= current.version.revision:
        return earlier.version == current.version
    event_time = connection.scalar(select(events.c.time).filter_by(id=earlier.last_event_id))
    return event_time is not None and event_time == earlier.last_event_time


def _apply_filter(query: Select[Any], event_filter: EventFilter, *, is_sqlite: bool) -> Select[Any]:
    for column, value in (
        (events.c.person, event_filter.person_id),
        (events.c.station, event_filter.station),
        (events.c.actor, event_filter.actor),
    ):
        if value is not None:
            # The drivers reject NUL and lone surrogates, which no stored value contains.
            query = query.where(column == (value if value.isprintable() else ""))
    if event_filter.decision == "refused":
        query = query.where((_DECISION != "match") | events.c.kind.in_(_REFUSAL_KINDS))
    elif event_filter.decision:
        query = query.where(_DECISION.in_([event_filter.decision]))
    # SQLite has no statistics. With the index of one of these columns, it would sort all matches
    # for every page, instead of scanning by ID until the page is full. An expression has no index.
    kind, event_time = (
        (events.c.kind + "", events.c.time + 0) if is_sqlite else events.c["kind", "time"]
    )
    if event_filter.kinds:
        query = query.where(kind.in_(event_filter.kinds))
    if event_filter.since:
        query = query.where(event_time >= event_filter.since.timestamp())
    if event_filter.until:
        query = query.where(event_time < event_filter.until.timestamp())
    return query
