"""The limit on the age of audit events. The gallery stores it, and every station applies it."""

import time

from sqlalchemy import Connection, select, update

from ridgelight.gallery import audit_log, schema
from ridgelight.gallery.repository import Gallery
from ridgelight.recording.retention import SECONDS_PER_DAY, ExpiryClock, RetentionState
from ridgelight_core.errors import InputError

_MAX_DAYS = 36_500


def get_audit_retention(gallery: Gallery) -> float | None:
    """Return the maximum age of an audit event in days, or None if events are kept forever."""
    with gallery.database.begin_read() as connection:
        state = _select_state(connection)
    return state.days if state else None


def set_audit_retention(gallery: Gallery, days: float | None) -> int:
    """Limit the age of audit events, and remove the older ones.

    Deletions, removals of hands and restores are kept forever, because a station that was offline
    must learn of them.

    Parameters
    ----------
    gallery : Gallery
        The open gallery. Its running stations apply the limit every hour.
    days : float or None
        From 1 to 36500; None keeps all events.

    Returns
    -------
    int
        The number of events removed.
    """
    if days is not None and not 1 <= days <= _MAX_DAYS:
        raise InputError(f"the audit retention must be 1 to {_MAX_DAYS} days, not {days:g}")
    with gallery.database.begin_write() as connection:
        audit_log.insert_event(connection, "retention", detail={"days": days})
        state = RetentionState(days=days, clock=ExpiryClock.start(time.time()))
        return _prune_events(connection, state)


def apply_audit_retention(gallery: Gallery) -> int:
    """Remove the expired events and return their count. It does not wait for another writer."""
    if get_audit_retention(gallery) is None:
        return 0
    with gallery.database.begin_write(wait=False) as connection:
        if (state := _select_state(connection)) is None:
            return 0
        # This clock stops after a jump, so one station with a wrong date cannot erase the log.
        clock = state.clock.advance(state.days)
        return _prune_events(connection, state.model_copy(update={"clock": clock}))


def _select_state(connection: Connection) -> RetentionState | None:
    content = connection.scalar(select(schema.header.c.audit_retention))
    return RetentionState.model_validate_json(content) if content else None


def _prune_events(connection: Connection, state: RetentionState) -> int:
    connection.execute(update(schema.header).values(audit_retention=state.model_dump_json()))
    if state.days is None:
        return 0
    cutoff_time = state.clock.trusted_time - state.days * SECONDS_PER_DAY
    return audit_log.delete_events(connection, cutoff_time)
