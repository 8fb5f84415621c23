"""Audit events that wait for the end of a step, so that writing them delays no decision."""

from collections import deque
from typing import Any

from ridgelight.gallery.attribution import attribute_events_to
from ridgelight.gallery.models import EventKind
from ridgelight.gallery.repository import Gallery

_MAX_EVENT_COUNT = 1000


class AuditQueue:
    """A bounded queue of one station's events. It keeps them while the gallery is unavailable."""

    def __init__(self, station_name: str) -> None:
        self._station_name = station_name
        self._events: deque[tuple[EventKind, str, str | None, dict[str, Any]]] = deque(
            maxlen=_MAX_EVENT_COUNT
        )

    def add_event(
        self, kind: EventKind, actor: str, person_id: str | None = None, **detail: Any
    ) -> None:
        """Queue an event."""
        self._events.append((kind, actor, person_id, detail))

    def write_events(self, gallery: Gallery) -> None:
        """Append the queued events to the audit log of `gallery`."""
        while self._events:
            kind, actor, person_id, detail = self._events[0]
            with attribute_events_to(self._station_name, actor):
                gallery.log_event(kind, person_id, detail)
            self._events.popleft()
