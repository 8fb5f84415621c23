"""The route by which a badge reader or an operator claims an identity for the next hand."""

from typing import Self

from fastapi import HTTPException
from pydantic import StrictInt, model_validator

from ridgelight.gallery.errors import UnknownPersonError
from ridgelight.live.models import ApiModel, Claim
from ridgelight.station.recognizer import NotEnrolledError
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ControllerDependency

router = create_router("operator", "door", tags=["Station"])


class ClaimRequest(ApiModel):
    """The claimed person, by exactly one of the two fields."""

    name: str | None = None
    credential: str | StrictInt | None = None
    """A decimal number."""

    @model_validator(mode="after")
    def _validate_single_field(self) -> Self:
        if (self.name is None) == (self.credential is None):
            raise ValueError("send either name or credential")
        return self


@router.post(
    "/claims",
    operation_id="claim",
    status_code=201,
    responses={
        404: {"description": "Nobody has the name or the credential"},
        409: {"description": "The trait is not enrolled, or decisions are suspended"},
        503: {"description": "The station is not healthy"},
    },
)
def create_claim(body: ClaimRequest, controller: ControllerDependency) -> Claim:
    """Compare the next hand with this person only (1:1). It replaces a pending claim."""
    gallery = controller.station.gallery
    try:
        if body.credential is None:
            person_id = gallery.get_person_id(body.name or "")
        else:
            person_id = gallery.get_credential_holder(body.credential)
    except UnknownPersonError as error:
        gallery.log_event("claim_refused", detail={"reason": "unknown"})
        raise HTTPException(404, str(error)) from None
    try:
        return controller.begin_claim(person_id)
    except NotEnrolledError:
        # The error names the person, whom a credential alone must not reveal.
        trait = controller.station.settings.trait
        raise HTTPException(409, f"the claimed person has no {trait} enrolled") from None
