"""Routes that describe the station and its API to every role."""

from datetime import datetime
from typing import Any

from fastapi import Request

from ridgelight import __version__
from ridgelight.gallery.client_tokens import ROLES, Role
from ridgelight.live.models import ApiModel, Mode
from ridgelight.web.authorization import create_router, get_client
from ridgelight.web.dependencies import ContextDependency

router = create_router(*ROLES, tags=["Station"])


class SessionInfo(ApiModel, title="Session"):
    """The role of a token and the configuration of the station."""

    role: Role
    client: str
    """The name under which the token was issued."""
    station: str
    mode: Mode
    simulated: bool
    trait: str
    finger: str
    """The finger whose knuckle is captured, if `trait` is `knuckle`."""
    version: str
    started: datetime
    """When the station started. A restart may change the other fields."""


@router.get("/session", operation_id="session")
async def get_session(request: Request, context: ContextDependency) -> SessionInfo:
    """Return the role of the token and the configuration of the station."""
    controller = context.controller
    client, instance = get_client(request), controller.identification.instance
    return SessionInfo(
        role=client.role,
        client=client.name,
        station=controller.station_name,
        mode=controller.mode,
        simulated=controller.is_simulated,
        trait=instance.trait,
        finger=instance.finger,
        version=__version__,
        started=context.start_time,
    )


@router.get("/openapi.json", operation_id="openapi")
def get_openapi_document(request: Request) -> dict[str, Any]:
    """Return the OpenAPI document of this API."""
    return request.app.openapi()
