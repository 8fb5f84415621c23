"""Routes for the kiosk: status and preview."""

from collections.abc import AsyncIterator

from fastapi import Response
from fastapi.sse import ServerSentEvent

from ridgelight.live.models import Status
from ridgelight.live.preview import render_preview
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ContextDependency, ControllerDependency
from ridgelight.web.sse import encode_event, get_stream_route_options, stream_events
from ridgelight_core.image_io import encode_image

router = create_router("operator", "kiosk", tags=["Station"])


@router.get("/status", operation_id="status")
async def get_status(controller: ControllerDependency) -> Status:
    """Return the state that the kiosk displays."""
    return controller.status


@router.get("/status/stream", operation_id="status_stream", **get_stream_route_options(Status))
async def stream_status(context: ContextDependency) -> AsyncIterator[ServerSentEvent]:
    """Stream `status` events: immediately, after each preview, and at least once a second."""

    def encode_current_status(*_: Status) -> ServerSentEvent:
        return encode_event("status", context.controller.status)

    async for event in stream_events(
        context.controller.statuses,
        convert_event=encode_current_status,
        create_heartbeat=encode_current_status,
        shutdown_requested=context.shutdown_requested,
    ):
        yield event


@router.get(
    "/preview.jpg",
    operation_id="preview",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}, 204: {"description": "No current preview"}},
)
def get_preview(controller: ControllerDependency) -> Response:
    """Return the latest preview, at most 320 pixels wide."""
    if (frame := controller.preview_frame) is None:
        return Response(status_code=204)
    image = render_preview(frame, controller.capture_source.scanner.rig)
    return Response(encode_image(image, ".jpg"), media_type="image/jpeg")
