"""The state that route handlers share, and its FastAPI dependencies."""

import asyncio
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from ridgelight.gallery.person_directory import PersonDirectory
from ridgelight.live.controller import LiveController
from ridgelight.web.authentication import TokenAuthenticator
from ridgelight.web.metrics import StationMetrics


@dataclass(frozen=True)
class AppContext:
    """Everything that the routes of one application depend on."""

    controller: LiveController
    authenticator: TokenAuthenticator
    metrics: StationMetrics
    recording_directory: Path | None = None
    person_directory: PersonDirectory = field(default_factory=PersonDirectory)
    upload_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Serializes uploads, which leaves memory and a core to the live loop."""
    shutdown_requested: threading.Event = field(default_factory=threading.Event)
    """Ends the event streams, which would otherwise delay the shutdown."""
    start_time: datetime = field(default_factory=lambda: datetime.now(UTC))


# Coroutines, because FastAPI runs a synchronous dependency on a worker thread.
async def get_context(request: Request) -> AppContext:
    """Return the context of the application that received `request`."""
    return request.app.context


async def _get_controller(request: Request) -> LiveController:
    return (await get_context(request)).controller


ContextDependency = Annotated[AppContext, Depends(get_context)]
ControllerDependency = Annotated[LiveController, Depends(_get_controller)]
