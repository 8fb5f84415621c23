"""Enrollment: the identity checks on new samples, and their atomic storage.

An *instance* is one palm, one finger's knuckle or one ear.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgelight.gallery.errors import (
    ConcurrentModificationError,
    NameConflictError,
    UnknownPersonError,
)
from ridgelight.gallery.models import Checkpoint, GalleryVersion, SampleBatch
from ridgelight.gallery.person_store import generate_person_id
from ridgelight.station.recognizer import Recognizer
from ridgelight.station.stored_index import IndexSnapshot, encode_search_codes
from ridgelight.station.template_cache import get_template_format
from ridgelight_core.errors import InputError, Retake
from ridgelight_recognition.decision.recognition import decide
from ridgelight_recognition.decision.thresholds import DEFAULT_FALSE_MATCH_RATE, Thresholds
from ridgelight_recognition.protocols import Comparator
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.search.base_index import BaseIndex
from ridgelight_recognition.search.index import Index

_SIDES = frozenset({"left", "right"})


class DuplicateEnrollmentError(InputError):
    """The instance is enrolled under another name."""


class SampleMismatchError(InputError):
    """The samples do not match the person whom they are to be added to."""


@dataclass(frozen=True)
class EnrollmentTarget:
    """The person whom an enrollment is for.

    Attributes
    ----------
    name : str
        The normalized name when the enrollment began.
    person_id : str or None
        The person who had that name then; None for a new person.
    add : bool
        Whether an existing person may gain an instance that matches none of their samples.
    """

    name: str
    person_id: str | None
    add: bool


@dataclass(frozen=True)
class Enrollment:
    """The result of enrolling one instance.

    Attributes
    ----------
    name, person : str
        The person's current name, and their ID.
    trait : str
        The trait of the samples.
    added : int
        The number of samples stored, without those that were enrolled already.
    samples : int
        The person's total number of samples of `trait`.
    """

    name: str
    person: str
    trait: str
    added: int
    samples: int


@dataclass(frozen=True, eq=False)
class Instance:
    """ROIs that have been verified to show one instance, with their templates."""

    rois: Sequence[Roi]
    templates: Sequence[Any]

    @property
    def trait(self) -> str:
        """The trait of all ROIs."""
        return self.rois[0].trait

    @property
    def finger(self) -> str | None:
        """The finger, if it is known."""
        return next((roi.finger for roi in self.rois if roi.finger), None)

    @property
    def sides(self) -> set[str]:
        """The sides that the ROIs are labeled with; empty for precomputed ROIs."""
        return {roi.hand for roi in self.rois if roi.hand}


def create_instance(
    rois: Sequence[Roi],
    comparator: Comparator[Any],
    thresholds: Thresholds,
    *,
    false_match_rate: float = 1e-4,
) -> Instance:
    """Extract the templates of `rois`, and verify that they show one instance.

    The ROIs must form one cluster under single linkage. A match of every pair would reject many
    genuine sets, because two mated samples in opposite poses may match only through a third.

    Parameters
    ----------
    rois : sequence of Roi
        At least one, all of one trait.
    comparator : Comparator
        Extracts and compares the templates.
    thresholds : Thresholds
        The non-mated score distribution of `comparator`.
    false_match_rate : float
        The probability that samples of two instances pass as one. It is divided among the
        largest possible number of pairs between two clusters (Bonferroni correction).

    Raises
    ------
    Retake
        With the gate ``agreement``, if there is more than one cluster.
    """
    templates = [comparator.extract_template(roi) for roi in rois]
    threshold = thresholds.compute_threshold(false_match_rate, len(rois) ** 2 // 4)
    clusters = [{0}]
    for index in range(1, len(rois)):
        scores = np.asarray(comparator.compare(rois[index], templates[:index]))
        mated = set(np.flatnonzero(scores <= threshold).tolist())
        merged = {index}.union(*(cluster for cluster in clusters if cluster & mated))
        clusters = [merged, *(cluster for cluster in clusters if not cluster & mated)]
    if len(clusters) > 1:
        advice = f"the samples are not all of one {rois[0].trait}: show the same one each time"
        raise Retake("agreement", advice)
    return Instance(rois, templates)


class Enroller:
    """Checks the instances of one enrollment against the gallery, and stores them.

    It uses optimistic concurrency control: the checks hold no lock, and are repeated if the
    gallery changes before the commit. A repeated search for duplicates covers only the new samples,
    so that other stations cannot starve it. The checks use the default method and false match
    rate, whatever the station's settings.
    """

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._cache = recognizer.cache
        self._gallery = recognizer.cache.gallery
        self._searched_checkpoints: dict[Instance, Checkpoint] = {}

    def validate_instances(self, target: EnrollmentTarget, instances: Sequence[Instance]) -> None:
        """Run the checks of `commit_instances` without storing anything."""
        self._check_against_gallery(target, instances)

    def commit_instances(
        self, target: EnrollmentTarget, instances: Sequence[Instance]
    ) -> tuple[list[Enrollment], int]:
        """Store all `instances` in one transaction. Return the results and the new revision."""
        comparator = self._cache.comparator
        person_id = target.person_id or generate_person_id()
        batches = [
            SampleBatch(
                person_id,
                target.name,
                instance.rois,
                [comparator.serialize_template(template) for template in instance.templates],
                get_template_format(comparator),
                encode_search_codes(comparator, instance.trait, instance.templates),
            )
            for instance in instances
        ]
        while True:
            version, name, totals = self._check_against_gallery(target, instances)
            with suppress(ConcurrentModificationError):
                corrupt_ids = self._cache.quarantined_samples
                added_counts = self._gallery.references.add_samples(batches, version, corrupt_ids)
                break
        enrollments = []
        for instance, added_count in zip(instances, added_counts, strict=True):
            trait = instance.trait
            totals[trait] += added_count
            enrollments.append(Enrollment(name, person_id, trait, added_count, totals[trait]))
        return enrollments, version.revision + 1

    def _check_against_gallery(
        self, target: EnrollmentTarget, instances: Sequence[Instance]
    ) -> tuple[GalleryVersion, str, dict[str, int]]:
        """Return the version that was checked, the current name, and sample counts by trait."""
        references_by_trait = {
            trait: self._cache.get_snapshot(trait)
            for trait in dict.fromkeys(instance.trait for instance in instances)
        }
        # The oldest version: a change after it fails the commit, whichever check it affects.
        version = next(iter(references_by_trait.values())).checkpoint.version
        name = self._get_current_name(target)
        sample_counts = {}
        for index, instance in enumerate(instances):
            references = references_by_trait[instance.trait]
            mated_ids = set(references.get_sample_ids(target.person_id or ""))
            sample_counts[instance.trait] = len(mated_ids)
            self._reject_duplicate(instance, references, mated_ids)
            if not self._matches_person(instance, references, target.person_id):
                earlier = instances[:index]
                self._validate_new_instance(target, name, instance, references, earlier)
        return version, name, sample_counts

    def _get_current_name(self, target: EnrollmentTarget) -> str:
        if target.person_id is None:
            if self._gallery.find_person_id(target.name):
                raise NameConflictError(
                    f"another person was given the name {target.name!r} during the enrollment"
                )
            return target.name
        if name := self._gallery.get_person_name(target.person_id):
            return name
        raise UnknownPersonError("the person was deleted during the enrollment")

    def _reject_duplicate(
        self, instance: Instance, references: IndexSnapshot, mated_ids: Collection[int]
    ) -> None:
        thresholds = self._recognizer.get_thresholds(references)
        index = self._select_unsearched(references, self._searched_checkpoints.pop(instance, None))
        # The same rate for each comparison as in a search of all references.
        rate = DEFAULT_FALSE_MATCH_RATE * max(len(index), 1) / max(len(references), 1)
        is_unique = True
        for roi in _disable_probe_limits(instance.rois):
            person_id = decide(
                index, roi, false_match_rate=rate, thresholds=thresholds, exclude=mated_ids
            ).identity
            if person_id and (name := self._gallery.get_person_name(person_id)):
                raise DuplicateEnrollmentError(
                    f"this {roi.trait} is already enrolled under another name, {name!r}"
                )
            is_unique &= not person_id  # Without a name, the person has just been deleted.
        if is_unique:
            self._searched_checkpoints[instance] = references.checkpoint

    def _select_unsearched(self, references: IndexSnapshot, since: Checkpoint | None) -> BaseIndex:
        """Return those of `references` that were enrolled after `since`, or else all."""
        changes = since and self._gallery.references.list_changes(references.trait, since)
        if not changes:
            return references
        index = Index(references.trait, references.comparator)
        added = references.get_references(changes.added_sample_ids)
        index.add((sample_id, *reference) for sample_id, reference in added.items())
        return index

    def _matches_person(
        self, instance: Instance, references: IndexSnapshot, person_id: str | None
    ) -> bool:
        thresholds = self._recognizer.get_thresholds(references)
        return person_id is not None and any(
            decide(references, roi, claim=person_id, thresholds=thresholds).identity
            for roi in _disable_probe_limits(instance.rois)
        )

    def _validate_new_instance(
        self,
        target: EnrollmentTarget,
        name: str,
        instance: Instance,
        references: IndexSnapshot,
        earlier_instances: Sequence[Instance],
    ) -> None:
        """Raise unless the person may gain `instance`, which matches none of their samples."""
        stored_samples = self._gallery.list_samples(target.person_id) if target.person_id else []
        used_sides = {
            sample.hand
            for sample in stored_samples
            if sample.number in references and sample.finger == instance.finger
        }
        for earlier in earlier_instances:
            is_same_kind = (earlier.trait, earlier.finger) == (instance.trait, instance.finger)
            if is_same_kind and not self._matches_instance(instance, earlier):
                used_sides |= earlier.sides
        # A person has one instance on each side, so a second one belongs to another person.
        if instance.sides & used_sides or used_sides >= _SIDES:
            sides = " and ".join(sorted(instance.sides & used_sides or _SIDES))
            label = " ".join(filter(None, (sides, instance.finger, instance.trait)))
            raise SampleMismatchError(
                f"{name!r} has a different {label} enrolled",
                hint=f"give another person another name, or delete {name!r} and enroll again",
            )
        if target.person_id and not target.add:
            raise SampleMismatchError(
                f"this {instance.trait} matches no sample of {name!r}",
                hint="set {parameter} if it is the same person's, or else choose another name",
                parameter="add",
            )

    def _matches_instance(self, instance: Instance, other: Instance) -> bool:
        thresholds = self._recognizer.get_default_thresholds(instance.trait)
        threshold = thresholds.compute_threshold(None, len(other.templates))
        compare = self._cache.comparator.compare
        scores = np.asarray([compare(roi, other.templates) for roi in instance.rois])
        return bool((scores <= threshold).any())


def _disable_probe_limits(rois: Sequence[Roi]) -> list[Roi]:
    """Disable the limits of `decide` on casts and noise.

    The first would prevent re-enrollment with other LEDs. The second would refuse every new hand
    with shallow creases, because a new hand matches nobody.
    """
    return [replace(roi, translucency=None, signal_fraction=None) for roi in rois]
