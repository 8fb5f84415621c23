"""Delivery of events from the live loop's thread to a client, as server-sent events."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel

from ridgelight.live.event_publisher import EventPublisher

_HEARTBEAT_INTERVAL_S = 1.0
# A client that lags by more than this many events loses the oldest.
_MAX_QUEUE_SIZE = 16


def encode_event(name: str, payload: BaseModel) -> ServerSentEvent:
    """Return an event of type `name` with `payload` as its JSON data."""
    return ServerSentEvent(event=name, raw_data=payload.model_dump_json())


async def stream_events[T](
    publisher: EventPublisher[T],
    convert_event: Callable[[T], ServerSentEvent | None],
    create_heartbeat: Callable[[], ServerSentEvent],
    shutdown_requested: threading.Event,
) -> AsyncIterator[ServerSentEvent]:
    """Yield the events of `publisher`, omitting those that `convert_event` maps to None.

    A heartbeat is sent first, and after each second without an event.
    """
    event_loop, queue = asyncio.get_running_loop(), asyncio.Queue[T](_MAX_QUEUE_SIZE)

    def enqueue_event(event: T) -> None:
        if queue.full():
            queue.get_nowait()
        queue.put_nowait(event)

    def forward_event(event: T) -> None:
        with suppress(RuntimeError):  # The event loop has closed.
            event_loop.call_soon_threadsafe(enqueue_event, event)

    with publisher.register_subscriber(forward_event):
        outgoing_event: ServerSentEvent | None = create_heartbeat()
        while not shutdown_requested.is_set():
            if outgoing_event:
                yield outgoing_event
            try:
                async with asyncio.timeout(_HEARTBEAT_INTERVAL_S):
                    outgoing_event = convert_event(await queue.get())
            except TimeoutError:
                outgoing_event = create_heartbeat()


def get_stream_route_options(payload_type: Any) -> dict[str, Any]:
    """Return the route options that declare a stream of events with `payload_type` as data."""
    response = {"model": payload_type, "description": "Server-sent events with this as their data"}
    return {"response_class": EventSourceResponse, "responses": {200: response}}
