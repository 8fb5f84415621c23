"""Routes for guided enrollment at the rig."""

from typing import Annotated

from fastapi import HTTPException
from pydantic import Field

from ridgelight.gallery.errors import UnknownPersonError
from ridgelight.live.enrollment_session import EnrollmentProgress
from ridgelight.live.models import ApiModel, BiometricInstance
from ridgelight.station.enrollment import EnrollmentTarget
from ridgelight.station.facade import Station
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ControllerDependency

router = create_router("operator", prefix="/enrolment", tags=["People"])


class EnrollmentRequest(ApiModel, title="EnrolmentRequest"):
    """The person and the parts to enroll."""

    name: str
    parts: Annotated[tuple[BiometricInstance, ...], Field(min_length=1, max_length=10)] | None = (
        None
    )
    """By default the station's own trait and finger, of either hand."""
    add: bool = False
    """Add to the existing person called `name`. If false, a name in use is rejected."""


@router.post(
    "",
    operation_id="begin_enrolment",
    status_code=201,
    responses={409: {"description": "Another enrollment is running, or the name is in use"}},
)
def begin_enrollment(
    body: EnrollmentRequest, controller: ControllerDependency
) -> EnrollmentProgress:
    """Enroll the next presentations: all parts, or none. Decisions are suspended meanwhile."""
    target = resolve_enrollment_target(controller.station, body.name, add=body.add)
    instances = body.parts or [controller.identification.instance]
    return controller.begin_enrollment(target, instances).progress


@router.get("", operation_id="enrolment_progress")
def get_enrollment_progress(controller: ControllerDependency) -> EnrollmentProgress | None:
    """Return the running enrollment, or else the last one."""
    controller.purge_deleted_people()
    session = controller.enrollment
    return session.progress if session else None


@router.delete("", operation_id="cancel_enrolment", status_code=204)
def cancel_enrollment(controller: ControllerDependency) -> None:
    """Cancel the running enrollment, and discard all of its samples."""
    if session := controller.enrollment:
        session.abort_enrollment("cancelled")


def resolve_enrollment_target(station: Station, name: str, *, add: bool) -> EnrollmentTarget:
    """Bind `name` to an existing person if `add` is set (or 404), else to a new one (or 409)."""
    try:
        target = station.begin_enrollment(name, add=add)
    except UnknownPersonError as error:
        raise HTTPException(404, str(error)) from None
    if target.person_id and not add:
        station.gallery.log_event("enroll_refused", target.person_id, {"reason": "name_conflict"})
        raise HTTPException(
            409, f"{name!r} is already enrolled; add to that person, or choose another name"
        )
    return target
