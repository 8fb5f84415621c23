"""Routes to list, rename and delete people. Paths contain IDs, never names."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

from fastapi import HTTPException, Query

from ridgelight.gallery.errors import UnknownPersonError
from ridgelight.gallery.models import Person
from ridgelight.live.models import ApiModel
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ContextDependency, ControllerDependency

router = create_router("operator", tags=["People"])


class EnrolledInstance(ApiModel, title="EnrolledPart"):
    """The number of enrolled samples of one palm, knuckle or ear."""

    trait: str
    hand: str | None
    finger: str | None
    samples: int


class EnrolledPerson(ApiModel):
    """A person in the gallery."""

    id: str
    name: str
    enrolled: datetime
    parts: list[EnrolledInstance]
    credential: str | None
    """A decimal number."""


class PeoplePage(ApiModel, title="People"):
    """One page of search results."""

    total: int
    """Number of results on all pages."""
    people: list[EnrolledPerson]


class PersonName(ApiModel, title="Name"):
    """The name of a person."""

    name: str


class DeletionResult(ApiModel, title="Deletion"):
    """The result of deleting a person."""

    recordings: int
    """Number of recordings that were deleted with the person."""
    note: str
    """What may still contain the person."""


@router.get("/people", operation_id="list_people")
def list_people(
    context: ContextDependency,
    search: Annotated[
        str, Query(description="Parts of a name, in any order. Case and accents are ignored.")
    ] = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> PeoplePage:
    """Return people in order of name."""
    gallery = context.controller.station.gallery
    total, people = context.person_directory.search(gallery, search, offset, limit)
    return PeoplePage(total=total, people=[_describe_person(person) for person in people])


@router.patch("/people/{person}", operation_id="rename_person")
def rename_person(person: str, body: PersonName, controller: ControllerDependency) -> PersonName:
    """Rename a person, and return the name as it is stored."""
    with require_person_id(person):
        return PersonName(name=controller.station.gallery.rename_person(person, body.name))


@router.delete("/people/{person}", operation_id="delete_person")
def delete_person(person: str, context: ContextDependency) -> DeletionResult:
    """Delete a person from the gallery, the recordings and the recent scans."""
    with require_person_id(person):
        try:
            recording_count = context.controller.station.gallery.delete_person(person)
        finally:
            # The person may be deleted even if the deletion of the recordings fails.
            context.person_directory.evict(person)
            context.controller.purge_deleted_people()
    return DeletionResult(
        recordings=recording_count, note=context.controller.station.gallery.deletion_note
    )


@contextmanager
def require_person_id(person_id: str) -> Iterator[None]:
    """Respond with 404 if `person_id` is malformed, or unknown to the block."""
    not_found_error = HTTPException(404, "unknown person ID")
    if not person_id.isalnum():
        raise not_found_error
    try:
        yield
    except UnknownPersonError:
        raise not_found_error from None


def _describe_person(person: Person) -> EnrolledPerson:
    sample_counts = Counter((sample.trait, sample.hand, sample.finger) for sample in person.samples)
    instances = [
        EnrolledInstance(trait=trait, hand=hand, finger=finger, samples=sample_count)
        for (trait, hand, finger), sample_count in sample_counts.items()
    ]
    return EnrolledPerson(
        id=person.id,
        name=person.name,
        enrolled=person.enrolled,
        parts=instances,
        credential=None if person.credential is None else str(person.credential),
    )
