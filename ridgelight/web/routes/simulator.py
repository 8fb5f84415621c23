"""Routes that control the simulated rig. A station with a real rig does not have them."""

import sys
from typing import Literal

from fastapi import APIRouter

from ridgelight.live.models import ApiModel
from ridgelight.simulation.subject_driver import PresentationRequest, SimulatedSubject
from ridgelight.web.authorization import create_router


class CableState(ApiModel, title="Cables"):
    """The simulated connection of the devices."""

    unplugged: Literal["camera", "ring"] | None
    """Null connects both devices."""


def create_simulator_router(subject: SimulatedSubject) -> APIRouter:
    """Return the routes that control `subject` and its rig."""
    router = create_router("operator", prefix="/simulator", tags=["Simulator"])
    cable_state = CableState(unplugged=None)

    @router.post("/present", operation_id="present", status_code=202)
    async def present_hand(body: PresentationRequest) -> PresentationRequest:
        """Present a hand at the rig. During an enrollment it is presented until that ends."""
        subject.submit_request(body)
        return body

    @router.get("/cables", operation_id="get_cables")
    async def get_cables() -> CableState:
        """Return which device is unplugged."""
        return cable_state

    @router.put("/cables", operation_id="set_cables")
    async def set_cables(body: CableState) -> CableState:
        """Unplug one device, or connect both."""
        nonlocal cable_state
        subject.rig.repair()
        if body.unplugged == "camera":
            subject.rig.inject("camera_unplugged", sys.maxsize)
        elif body.unplugged == "ring":
            subject.rig.inject("ring_unplugged", sys.maxsize)
        cable_state = body
        return body

    return router
