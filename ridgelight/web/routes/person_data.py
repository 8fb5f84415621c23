"""Routes for the data of one person: the credential, single hands, and an export of all of it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Annotated, BinaryIO, Literal

from fastapi import HTTPException, Query
from fastapi.responses import StreamingResponse
from pydantic import StrictInt

from ridgelight.gallery.credentials import parse_credential
from ridgelight.gallery.errors import UnknownSampleError
from ridgelight.gallery.person_export import export_person
from ridgelight.live.models import ApiModel
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ControllerDependency
from ridgelight.web.routes.people import require_person_id
from ridgelight_recognition.traits import FingerName, TraitName

router = create_router("operator", prefix="/people/{person}", tags=["People"])

_CHUNK_SIZE = 1 << 20


class Credential(ApiModel):
    """The number by which a door controller knows a person."""

    credential: str | StrictInt
    """Decimal, of at most 64 bits. Responses use a string, which JavaScript does not round."""


class InstanceQuery(ApiModel):
    """One of a person's `parts`. Omit a field that is null there."""

    trait: TraitName
    hand: Literal["left", "right"] | None = None
    finger: FingerName | None = None


class RemovalResult(ApiModel):
    """The result of removing one palm, knuckle or ear."""

    samples: int
    """Number of samples removed."""


@router.put(
    "/credential",
    operation_id="set_credential",
    responses={409: {"description": "Another person has the credential"}},
)
def set_credential(person: str, body: Credential, controller: ControllerDependency) -> Credential:
    """Set or replace the person's credential."""
    credential = parse_credential(body.credential)
    with require_person_id(person):
        controller.station.gallery.set_credential(person, credential)
    return Credential(credential=str(credential))


@router.delete("/credential", operation_id="clear_credential", status_code=204)
def clear_credential(person: str, controller: ControllerDependency) -> None:
    """Remove the person's credential."""
    with require_person_id(person):
        controller.station.gallery.set_credential(person, None)


@router.delete("/parts", operation_id="remove_part")
def remove_instance(
    person: str, query: Annotated[InstanceQuery, Query()], controller: ControllerDependency
) -> RemovalResult:
    """Remove one palm, knuckle or ear, and keep the person."""
    gallery = controller.station.gallery
    try:
        with require_person_id(person):
            sample_count = gallery.remove_instance(person, query.trait, query.hand, query.finger)
    except UnknownSampleError as error:
        raise HTTPException(404, str(error)) from None
    return RemovalResult(samples=sample_count)


@router.get(
    "/export.zip",
    operation_id="export_person",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": {}}}},
)
def download_person(person: str, controller: ControllerDependency) -> StreamingResponse:
    """Return everything that the gallery and this machine's recordings contain on the person."""
    # Complete before the response begins, so that a failure gives an error status.
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        with require_person_id(person):
            export_person(controller.station.gallery, person, file)
        stack.pop_all()
    headers = {"Content-Disposition": f'attachment; filename="{person}.zip"'}
    return StreamingResponse(_read_chunks(file), headers=headers, media_type="application/zip")


def _read_chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, _CHUNK_SIZE), b"")
