"""The route for the door controller: the stream of live decisions."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime

from fastapi.sse import ServerSentEvent

from ridgelight.live.models import ApiModel, LiveDecision
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ContextDependency
from ridgelight.web.routes.health import Health, assess_health
from ridgelight.web.sse import encode_event, get_stream_route_options, stream_events

router = create_router("operator", "door", tags=["Station"])


class SuspectedFake(ApiModel, from_attributes=True):
    """An alarm: presentation attack detection rejected a hand at the rig."""

    id: str
    """ID of the decision."""
    time: datetime
    station: str
    claim: str | None
    simulated: bool


@router.get(
    "/decisions",
    operation_id="decisions",
    **get_stream_route_options(LiveDecision | SuspectedFake | Health),
)
async def stream_decisions(context: ContextDependency) -> AsyncIterator[ServerSentEvent]:
    """Stream a `decision` event for each further presentation, and a `health` event each second.

    A `suspected_fake` event follows a decision that presentation attack detection rejected.
    `Last-Event-ID` is ignored: no event is replayed. Decisions on uploads are never included.
    """
    async for event in stream_events(
        context.controller.decisions,
        convert_event=_encode_unless_expired,
        create_heartbeat=lambda: encode_event("health", assess_health(context.controller)),
        shutdown_requested=context.shutdown_requested,
    ):
        yield event
        if event.event == "decision":
            decision = LiveDecision.model_validate_json(event.raw_data or "")
            if decision.suspected_fake:
                yield encode_event("suspected_fake", SuspectedFake.model_validate(decision))


def _encode_unless_expired(decision: LiveDecision) -> ServerSentEvent | None:
    return encode_event("decision", decision) if datetime.now(UTC) < decision.expires else None
