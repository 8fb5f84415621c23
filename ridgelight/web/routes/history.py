"""Routes for the audit log, as JSON pages or as CSV."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from fastapi import Depends, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BeforeValidator, Field

from ridgelight.gallery.errors import UnknownPersonError
from ridgelight.gallery.models import DecisionFilter, Event, EventFilter, EventKind
from ridgelight.gallery.repository import Gallery
from ridgelight.live.models import ApiModel
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ControllerDependency
from ridgelight_core.spreadsheet import escape_formula


async def _reject_repeated_parameters(request: Request) -> None:
    """Respond with 422 if a scalar query parameter is repeated: FastAPI keeps its last value."""
    for name in HistoryPageQuery.model_fields:
        if name != "kind" and (value_count := len(request.query_params.getlist(name))) > 1:
            raise HTTPException(422, f"query.{name}: expected 1 value, got {value_count}")


router = create_router("operator", tags=["History"])
router.dependencies.append(Depends(_reject_repeated_parameters))

EXPORT_PAGE_SIZE = 2000
_DETAIL_COLUMNS = ("decision", "live", "trait", "score", "gate")
_COLUMNS = (
    *("id", "time", "event", "person", "name", *_DETAIL_COLUMNS),
    *("claimed", "station", "actor", "reason"),
)


class HistoryEntry(ApiModel, title="Event", from_attributes=True):
    """One event of the audit log."""

    id: int
    time: datetime
    kind: str
    person: str | None
    name: str | None
    """The person's current name; null once the person is deleted."""
    revision: int
    detail: dict[str, Any]
    station: str | None
    actor: str | None
    """A client's name, `rig` for a hand without a claim, or `local:USER`."""
    claimed: bool
    """Whether `person` was claimed. It was their hand only if the decision is `match`."""


_Text = Annotated[str, Field(min_length=1)]
# Pydantic alone would read 20270108 as a Unix time.
_IsoTime = Annotated[datetime, BeforeValidator(datetime.fromisoformat)]


class HistoryQuery(ApiModel):
    """Conditions that an event must all satisfy. An unknown parameter is an error."""

    person: _Text | None = None
    """An ID, also of a deleted person, or an exact name."""
    decision: DecisionFilter | None = None
    """`refused` selects every event of a person who was not let in."""
    station: _Text | None = None
    actor: _Text | None = None
    kind: list[EventKind] = Field(default_factory=list)
    since: _IsoTime | None = None
    """Inclusive."""
    until: _IsoTime | None = None
    """Exclusive."""
    timezone: _Text | None = None
    """IANA name of the zone of results, and of times without an offset; by default UTC."""


class HistoryPageQuery(HistoryQuery):
    """A `HistoryQuery` for one page."""

    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    before: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """An event ID."""


@router.get("/history", operation_id="history")
def list_history(
    controller: ControllerDependency, query: Annotated[HistoryPageQuery, Query()]
) -> list[HistoryEntry]:
    """Return decisions and gallery changes, newest first."""
    gallery, zone = controller.station.gallery, _get_zone(query)
    events = gallery.list_events(query.limit, query.before, _build_filter(gallery, query, zone))
    return [
        HistoryEntry.model_validate(replace(event, time=event.time.astimezone(zone)))
        for event in events
    ]


@router.get("/history/stations", operation_id="history_stations")
def list_stations(controller: ControllerDependency) -> list[str]:
    """Return the values of `station` in the log."""
    return controller.station.gallery.list_station_names()


@router.get(
    "/history.csv",
    operation_id="history_csv",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {}}}},
)
def export_history(
    controller: ControllerDependency, query: Annotated[HistoryQuery, Query()]
) -> StreamingResponse:
    """Return all matching events. Text that resembles a formula is prefixed with an apostrophe."""
    gallery, zone = controller.station.gallery, _get_zone(query)
    event_filter = _build_filter(gallery, query, zone)
    # Read before streaming, so that an unreachable database gives 503 instead of an empty file.
    first_page = gallery.list_events(EXPORT_PAGE_SIZE, None, event_filter)

    def generate_csv() -> Iterator[str]:
        # Excel detects UTF-8 only by a byte order mark.
        yield "\ufeff" + ",".join(_COLUMNS) + "\r\n"
        events = first_page
        while events:
            yield _format_rows(events, zone)
            events = gallery.list_events(EXPORT_PAGE_SIZE, events[-1].id, event_filter)

    headers = {"Content-Disposition": 'attachment; filename="history.csv"'}
    return StreamingResponse(generate_csv(), headers=headers, media_type="text/csv")


def _get_zone(query: HistoryQuery) -> tzinfo:
    try:
        return ZoneInfo(query.timezone) if query.timezone else UTC
    except KeyError, ValueError, OSError:
        raise HTTPException(422, "query.timezone: not an IANA name such as Europe/Oslo") from None


def _build_filter(gallery: Gallery, query: HistoryQuery, zone: tzinfo) -> EventFilter:
    person_id = query.person
    if person_id and person_id not in gallery.list_deletions():
        try:
            person_id = gallery.resolve_person_id(person_id)
        except UnknownPersonError as error:
            raise HTTPException(404, str(error)) from None
    since, until = (
        time and time.replace(tzinfo=time.tzinfo or zone) for time in (query.since, query.until)
    )
    return EventFilter(
        person_id, query.decision, query.station, query.actor, query.kind, since, until
    )


def _format_rows(events: list[Event], zone: tzinfo) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(
        (
            event.id,
            event.time.astimezone(zone).isoformat(timespec="seconds"),
            event.kind,
            event.person,
            event.name and escape_formula(event.name),
            *map(event.detail.get, _DETAIL_COLUMNS),
            event.claimed,
            event.station and escape_formula(event.station),
            event.actor and escape_formula(event.actor),
            event.detail.get("reason"),
        )
        for event in events
    )
    return buffer.getvalue()
