"""Guided enrollment: several presentations of each requested instance, stored atomically."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from ridgelight.gallery.attribution import get_attribution
from ridgelight.gallery.errors import UnknownPersonError
from ridgelight.gallery.models import Sample
from ridgelight.live import status_messages
from ridgelight.live.models import ApiModel, BiometricInstance
from ridgelight.live.transaction import SampleResult
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.settings import Settings
from ridgelight.station.enrollment import EnrollmentTarget
from ridgelight.station.enrollment_samples import DEFAULT_SAMPLE_COUNT, apply_enrollment_checks
from ridgelight.station.facade import Station
from ridgelight_core.errors import InputError, Retake

# Sets of samples of one instance that may fail validation before the enrollment is refused.
_MAX_ROUND_COUNT = 3


class EnrollmentProgress(ApiModel, title="EnrolmentProgress"):
    """The state of a guided enrollment."""

    name: str
    person: str | None = None
    """The person's ID. For a new person it is null until the state is `done`."""
    parts: tuple[BiometricInstance, ...]
    state: Literal["running", "done", "refused", "cancelled", "expired"] = "running"
    captured: int = 0
    """Number of parts whose samples are complete."""
    stored: int = 0
    """Number of parts in the gallery: all of them if the state is `done`, and otherwise 0."""
    samples: int = 0
    """Number of accepted samples of the next part."""
    samples_needed: int = DEFAULT_SAMPLE_COUNT
    reason: str = ""
    """The cause, if the state is `refused`."""
    usable: bool = True
    """False if the person will have no part that this station decides on."""


class EnrollmentSession:
    """A `Transaction` that enrolls all of `instances` for `target`, or none of them.

    Samples stay in memory until the last instance is complete. Other threads may read `progress`
    and call `abort_enrollment`.
    """

    makes_decisions = False

    def __init__(
        self,
        station: Station,
        target: EnrollmentTarget,
        instances: Sequence[BiometricInstance],
        timeout_s: float,
        clock: Callable[[], float],
    ) -> None:
        self._station_instance = BiometricInstance.from_settings(station.settings)
        enrolled = station.gallery.list_samples(target.person_id) if target.person_id else []
        all_instances: list[BiometricInstance | Sample] = [*instances, *enrolled]
        self.progress = EnrollmentProgress(
            name=target.name,
            person=target.person_id,
            parts=tuple(instances),
            usable=any(map(self._station_instance.is_comparable_with, all_instances)),
        )
        self.actor = get_attribution().actor
        self._station = station
        self._target = target
        self._timeout_s = timeout_s
        self._clock = clock
        self._deadline_s = clock() + timeout_s
        self._completed_sample_sets: list[list[ProcessedSample]] = []
        self._current_samples: list[ProcessedSample] = []
        self._failed_round_count = 0
        self._lock = threading.RLock()

    @property
    def is_active(self) -> bool:
        """Whether the enrollment is running."""
        return self.progress.state == "running"

    @property
    def instance(self) -> BiometricInstance:
        """The instance to present next, or the last one once all are captured."""
        progress = self.progress
        return progress.parts[min(progress.captured, len(progress.parts) - 1)]

    @property
    def settings(self) -> Settings:
        """Pipeline settings for capturing `instance`."""
        return self._get_settings(self.instance)

    @property
    def prompt(self) -> str | None:
        """Text that names the next sample, while the enrollment is running."""
        if not self.is_active:
            return None
        return status_messages.ENROLLMENT_PROMPT.format(
            instance=str(self.instance).capitalize(),
            sample_number=self.progress.samples + 1,
            sample_count=DEFAULT_SAMPLE_COUNT,
        )

    @property
    def withdrawal_message(self) -> str:
        """Text to display once a presentation is complete."""
        if self.progress.state == "done" and not self.progress.usable:
            return status_messages.ENROLLED_UNUSABLE.format(instance=self._station_instance)
        return status_messages.WITHDRAW_BY_ENROLLMENT_STATE.get(
            self.progress.state, status_messages.WITHDRAW
        )

    def enforce_deadline(self) -> None:
        """Expire the enrollment if it has accepted no sample within the timeout."""
        if self._clock() > self._deadline_s:
            self.abort_enrollment("expired")

    def process_sample(self, sample: ProcessedSample, scan_start_s: float) -> SampleResult:
        """Accept `sample` or request a retake. The last sample commits the enrollment."""
        with self._lock:
            if not self.is_active:
                return SampleResult()
            sample = apply_enrollment_checks(sample)
            roi, instance = sample.roi, self.instance
            if roi is None:
                return SampleResult(
                    retake_advice=sample.failed_check.advice if sample.failed_check else None
                )
            if instance.hand and roi.hand not in (None, instance.hand):
                advice = status_messages.WRONG_HAND.format(hand=roi.hand, instance=instance)
                return SampleResult(retake_advice=advice)
            sample = replace(sample, roi=replace(roi, hand=roi.hand or instance.hand))
            samples = [*self._current_samples, sample]
            self._deadline_s = self._clock() + self._timeout_s
            if len(samples) < DEFAULT_SAMPLE_COUNT:
                self._update_progress(samples)
                return SampleResult()
            return self._submit_round(samples)

    def abort_enrollment(
        self, state: Literal["refused", "cancelled", "expired"], reason: str = ""
    ) -> None:
        """Discard all samples and end in `state`, unless the enrollment has already ended."""
        with self._lock:
            if self.is_active:
                self._completed_sample_sets = []
                self._update_progress([], state=state, reason=reason)

    def _submit_round(self, samples: list[ProcessedSample]) -> SampleResult:
        try:
            self._complete_instance(samples)
        except UnknownPersonError:
            self.abort_enrollment("cancelled")
        except InputError as error:
            self.abort_enrollment("refused", str(error))
        except Retake as retake:
            self._failed_round_count += 1
            if self._failed_round_count < _MAX_ROUND_COUNT:
                self._update_progress([])
                return SampleResult(retake_advice=retake.advice)
            self.abort_enrollment("refused", retake.advice)
        return SampleResult()

    def _complete_instance(self, samples: list[ProcessedSample]) -> None:
        """Validate the instances captured so far, and commit them if none remains."""
        sample_sets, instances = [*self._completed_sample_sets, samples], self.progress.parts
        if len(sample_sets) < len(instances):
            self._station.validate_enrollment(self._target, sample_sets)
            self._completed_sample_sets = sample_sets
            self._failed_round_count = 0
            self._update_progress([], captured=len(sample_sets))
            return
        settings = [self._get_settings(instance) for instance in instances]
        enrollment, *_ = self._station.commit_enrollment(
            self._target, sample_sets, settings=settings
        )
        self._completed_sample_sets = []
        self._update_progress(
            [],
            state="done",
            name=enrollment.name,
            person=enrollment.person,
            captured=len(instances),
            stored=len(instances),
        )

    def _get_settings(self, instance: BiometricInstance) -> Settings:
        overrides = {"trait": instance.trait, "finger": instance.finger}
        return self._station.settings.model_copy(update=overrides)

    def _update_progress(self, current_samples: list[ProcessedSample], **fields: Any) -> None:
        self._current_samples = current_samples
        self.progress = self.progress.model_copy(update={"samples": len(current_samples), **fields})
