"""The steps of an enrollment around its identity checks: target, audit log and recordings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ridgelight.gallery.errors import NameConflictError, UnknownPersonError
from ridgelight.gallery.names import normalize_name
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.settings import Settings
from ridgelight.station.context import StationContext
from ridgelight.station.enrollment import (
    DuplicateEnrollmentError,
    Enroller,
    Enrollment,
    EnrollmentTarget,
    Instance,
    SampleMismatchError,
    create_instance,
)
from ridgelight.station.recognizer import select_default_thresholds
from ridgelight_core.errors import InputError, Retake
from ridgelight_recognition.comparison.selection import (
    get_score_name,
)

_REASON_BY_REFUSAL: dict[type[Exception], str] = {
    DuplicateEnrollmentError: "duplicate",
    SampleMismatchError: "mismatch",
    NameConflictError: "name_conflict",
    Retake: "quality",
}


class EnrollmentWorkflow:
    """Enrolls parts, each of which is the samples of one hand, finger or ear. Thread-safe."""

    def __init__(self, context: StationContext) -> None:
        self._context = context

    def create_target(self, name: str, *, add: bool) -> EnrollmentTarget:
        """Return the target for the person who has `name`, or for a new person."""
        normalized_name = normalize_name(name)
        gallery = self._context.find_gallery()
        person_id = gallery.find_person_id(name) if gallery else None
        if add and person_id is None:
            raise UnknownPersonError(
                f"unknown name: nobody is enrolled as {normalized_name!r}",
                hint="omit {parameter} to enroll a new person",
                parameter="add",
            )
        return EnrollmentTarget(normalized_name, person_id, add)

    @contextmanager
    def log_refusal(self, target: EnrollmentTarget) -> Iterator[None]:
        """Log a refusal in the block. Not its message, which may contain a name."""
        try:
            yield
        except tuple(_REASON_BY_REFUSAL) as error:
            detail = {"reason": _REASON_BY_REFUSAL[type(error)]}
            if isinstance(error, Retake):
                detail["gate"] = error.gate
            if gallery := self._context.find_gallery():
                gallery.log_event("enroll_refused", target.person_id, detail)
            raise

    def validate_parts(
        self, target: EnrollmentTarget, parts: Sequence[Sequence[ProcessedSample]]
    ) -> None:
        """Raise what `commit_parts` would raise, but store nothing."""
        instances = self._create_instances(parts)
        if self._context.find_gallery():
            Enroller(self._context.get_recognizer()).validate_instances(target, instances)

    def commit_parts(
        self,
        target: EnrollmentTarget,
        parts: Sequence[Sequence[ProcessedSample]],
        settings_by_part: Sequence[Settings],
    ) -> list[Enrollment]:
        """Store all `parts` in one transaction, and record their scans."""
        instances = self._create_instances(parts)  # First, so that a retake creates no gallery.
        recognizer = self._context.get_recognizer(create=target.person_id is None)
        fitted_by_part = []  # Loaded first, so that nothing can raise after the commit.
        for instance, settings in zip(instances, settings_by_part, strict=True):
            index = recognizer.cache.get_snapshot(instance.trait)
            fitted_by_part.append(recognizer.load_fitted_thresholds(index, settings.method))
        enrollments, revision = Enroller(recognizer).commit_instances(target, instances)
        for part, settings, fitted in zip(parts, settings_by_part, fitted_by_part, strict=True):
            for sample in part:
                self._context.record_sample(
                    sample,
                    fitted,
                    action="enroll",
                    claim=enrollments[0].person,
                    settings=settings,
                    revision=revision,
                )
        return enrollments

    def _create_instances(self, parts: Sequence[Sequence[ProcessedSample]]) -> list[Instance]:
        rois_by_part = [[sample.roi for sample in part if sample.roi] for part in parts]
        if not parts or any(len({roi.trait for roi in rois}) != 1 for rois in rois_by_part):
            raise InputError("an enrollment needs at least one sample, and all of one trait")
        score_name, instances = get_score_name(self._context.comparator), []
        for rois in rois_by_part:
            trait = rois[0].trait
            thresholds = select_default_thresholds(
                self._context.default_thresholds, trait, score_name
            )
            instances.append(create_instance(rois, self._context.comparator, thresholds))
        return instances
