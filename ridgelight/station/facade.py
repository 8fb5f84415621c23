"""`Station`, the facade over the gallery, the recognizer, the enroller and the recorder."""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ridgelight.gallery.repository import Gallery
from ridgelight.pipeline.sample_processing import ProcessedSample, capture_sample, process_sample
from ridgelight.recording.retention import Retention
from ridgelight.settings import Settings
from ridgelight.sources.loading import Source
from ridgelight.station.attempts import Attempt, decide_and_log
from ridgelight.station.context import StationContext
from ridgelight.station.enrollment import (
    Enrollment,
    EnrollmentTarget,
)
from ridgelight.station.enrollment_samples import (
    DEFAULT_SAMPLE_COUNT,
    capture_enrollment_samples,
    load_enrollment_samples,
)
from ridgelight.station.enrollment_workflow import EnrollmentWorkflow
from ridgelight.station.reference_cache import CandidateIndexFactory
from ridgelight_acquisition.scan import Scan
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import InputError
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_recognition.comparison.selection import (
    DEFAULT_COMPARATOR,
)
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.decision.threshold_policy import FIXED_PATTERN_GATE
from ridgelight_recognition.decision.thresholds import Thresholds
from ridgelight_recognition.protocols import Comparator
from ridgelight_recognition.quality.light_faults import LightFaults
from ridgelight_recognition.roi import Roi

# Number of decisions for which a fixed pattern stays reported.
_FIXED_PATTERN_MEMORY = 100


class Station:
    """Enrolls, verifies and identifies people, from live scans or stored sources.

    A station is thread-safe. Each decision reflects every change that any process committed to
    the gallery before it, and does not wait for another decision, an enrollment's checks or a
    threshold fit.

    Parameters
    ----------
    gallery : Gallery, str or Path
        An open gallery, or its path or URL. The first enrollment creates a missing one.
    scanner : Scanner, optional
        Captures the sample whenever no source is passed.
    settings : Settings, optional
        The trait, the method and the false match rate.
    record : str or Path, optional
        A directory in which each scan is stored as a session.
    retention : Retention, optional
        The limits for `record`; by default, those stored in the directory.
    comparator : Comparator, optional
        Replaces the built-in comparator. Stored templates of another comparator or template
        version are rebuilt from their ROIs.
    candidate_index_factory : callable, optional
        Returns an empty `CandidateIndex` for a trait, to replace the built-in search.
    default_thresholds : iterable of Thresholds
        Apply until the gallery has fitted its own. A custom `comparator` needs one for each
        trait, with its name as ``method``.

    Attributes
    ----------
    scanner_lock : threading.RLock
        Held while the station uses `scanner`.
    """

    def __init__(
        self,
        gallery: Gallery | str | Path,
        scanner: Scanner | None = None,
        settings: Settings | None = None,
        record: str | Path | None = None,
        retention: Retention | None = None,
        *,
        comparator: Comparator[Any] = DEFAULT_COMPARATOR,
        candidate_index_factory: CandidateIndexFactory | None = None,
        default_thresholds: Iterable[Thresholds] = (),
    ) -> None:
        self.scanner = scanner
        self.scanner_lock = threading.RLock()
        self.light_faults = LightFaults()
        self.settings = settings or Settings()
        self._context = StationContext(
            gallery, comparator, candidate_index_factory, default_thresholds, record, retention
        )
        self._recorder = self._context.recorder
        self._enrollments = EnrollmentWorkflow(self._context)
        self._recent_gates: deque[str | None] = deque(maxlen=_FIXED_PATTERN_MEMORY)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish the pending recordings, and close the gallery if the station opened it."""
        self._context.close()

    @property
    def gallery(self) -> Gallery:
        """The gallery, which is opened on first use."""
        return self._context.gallery

    @property
    def quarantined_samples(self) -> tuple[int, ...]:
        """The IDs of the samples that are ignored because their template and ROI are corrupt."""
        return self._context.quarantined_samples

    @property
    def has_fixed_pattern(self) -> bool:
        """Whether a recent probe shared a fixed pattern, such as a smear, with a reference."""
        return FIXED_PATTERN_GATE in self._recent_gates.copy()

    @property
    def recording_error(self) -> Exception | None:
        """The error of the last recording, if it failed. Decisions do not depend on it."""
        return self._recorder.error if self._recorder else None

    @property
    def recording_warning(self) -> str | None:
        """The reason why recordings do not expire at present, if any."""
        return self._recorder.warning if self._recorder else None

    @property
    def unrecorded_counts(self) -> Counter[str]:
        """The number of samples that could not be recorded, by cause."""
        return self._recorder.unrecorded_counts if self._recorder else Counter()

    def find_gallery(self) -> Gallery | None:
        """Return the gallery, or None if it does not exist yet. Raise if its key is missing."""
        return self._context.find_gallery()

    def refresh(self) -> None:
        """Apply the gallery's changes and the retention limits, without making a decision."""
        cache = self._context.get_recognizer().cache
        for trait in {self.settings.trait, *cache.traits}:
            cache.refresh(trait)
        if self._recorder:
            self._recorder.maintain()

    def warm(self) -> None:
        """Load the gallery and compile every kernel, so that the first decision is not slow."""
        from ridgelight.station.jit_warmup import compile_kernels  # Deferred: loads the simulator.

        self.refresh()
        compile_kernels(self.settings)

    # Enrollment

    def enroll(
        self,
        name: str,
        sources: Source | Sequence[Source | ProcessedSample] | None = None,
        *,
        add: bool = False,
        samples: int = DEFAULT_SAMPLE_COUNT,
        settings: Settings | None = None,
        progress: Progress = ignore_progress,
    ) -> Enrollment:
        """Enroll one hand, finger or ear of a person: all samples, or on any error none.

        Parameters
        ----------
        name : str
            A new name, or that of the person to add samples to.
        sources : source or sequence of sources, optional
            Paths, scans or ROIs. If it is None, the samples are captured with `scanner`.
        add : bool
            Whether the existing person `name` may gain a hand, finger or trait that matches
            none of their samples.
        samples : int
            The number of scans to capture if `sources` is None.
        settings : Settings, optional
            Overrides the station's settings.
        progress : Progress
            Reports each sample.

        Returns
        -------
        Enrollment
            The person's ID and the sample counts.

        Raises
        ------
        Retake
            If a sample fails a quality check, or the samples do not agree with each other.
        InputError
            If `sources` is empty, the hand is enrolled under another name, or it matches no
            sample of the existing person `name` and `add` is not set. Even with `add`, a person
            cannot gain a second, different hand on one side.
        """
        settings = settings or self.settings
        target = self.begin_enrollment(name, add=add)
        with self._enrollments.log_refusal(target):
            if sources is None:
                with self.scanner_lock:
                    scanner = self._get_scanner()
                    part = capture_enrollment_samples(scanner, samples, settings, progress)
            else:
                if isinstance(sources, str | Path | Scan | Roi):
                    sources = [sources]
                part = load_enrollment_samples(list(sources), settings, progress)
            return self._enrollments.commit_parts(target, [part], [settings])[0]

    def begin_enrollment(self, name: str, *, add: bool = False) -> EnrollmentTarget:
        """Bind an enrollment to the person who has `name` now, or to a new person.

        Nothing is stored or locked, so an enrollment is canceled by not committing it.
        With `add`, an unknown `name` raises `UnknownPersonError`.
        """
        return self._enrollments.create_target(name, add=add)

    def validate_enrollment(
        self, target: EnrollmentTarget, parts: Sequence[Sequence[ProcessedSample]]
    ) -> None:
        """Raise what `commit_enrollment` would raise, but store nothing."""
        with self._enrollments.log_refusal(target):
            self._enrollments.validate_parts(target, self._check_quality(parts))

    def commit_enrollment(
        self,
        target: EnrollmentTarget,
        parts: Sequence[Sequence[ProcessedSample]],
        *,
        settings: Sequence[Settings] | None = None,
    ) -> list[Enrollment]:
        """Store several hands, fingers or traits of one person in one transaction.

        Parameters
        ----------
        target : EnrollmentTarget
            The result of `begin_enrollment`. A rename in between does not change the person.
        parts : sequence of sequences of ProcessedSample
            The samples of each hand, finger or ear.
        settings : sequence of Settings, optional
            The settings that each part was processed with, for its recordings.

        Returns
        -------
        list of Enrollment
            One for each part.

        Raises
        ------
        Retake, InputError
            As `enroll` does; also if the person was deleted, or a new name was taken, in between.
        """
        settings = settings or [self.settings] * len(parts)
        with self._enrollments.log_refusal(target):
            return self._enrollments.commit_parts(target, self._check_quality(parts), settings)

    # Recognition

    def verify(self, name: str, source: Source | None = None) -> Decision:
        """Compare a sample with the references of one person (1:1).

        Parameters
        ----------
        name : str
            The claimed identity.
        source : source, optional
            A path, scan or ROI. By default, a scan is captured with `scanner`.

        Returns
        -------
        Decision
            Its score is a distance. A sample that fails a quality check gives ``retake``.

        Raises
        ------
        InputError
            If `source` is unreadable, or `name` has no sample of the trait.
        DeviceError
            If the scanner fails, or the decision cannot be written to the audit log.
        """
        return self.make_attempt(source, name).decision

    def identify(self, source: Source | None = None) -> Decision:
        """Search the whole gallery for a sample (1:N).

        Parameters
        ----------
        source : source, optional
            A path, scan or ROI. By default, a scan is captured with `scanner`.

        Returns
        -------
        Decision
            As for `verify`. The false match rate applies to the search as a whole (FPIR).

        Raises
        ------
        InputError
            If `source` is unreadable, or the gallery has no sample of the trait.
        DeviceError
            If the scanner fails, or the decision cannot be written to the audit log.
        """
        self.validate_enrolled(source.trait if isinstance(source, Roi) else self.settings.trait)
        return self.make_attempt(source).decision

    def process_sample(
        self, source: Source | None = None, settings: Settings | None = None
    ) -> ProcessedSample:
        """Load `source`, or capture a scan, and extract its ROI. The gallery is not used."""
        if source is not None:
            return process_sample(source, settings or self.settings)
        with self.scanner_lock:
            sample = capture_sample(self._get_scanner(), settings or self.settings)
            self.light_faults = sample.light_faults or self.light_faults
            return sample

    def make_attempt(
        self,
        source: Source | ProcessedSample | None = None,
        name: str | None = None,
        *,
        claimed_id: str | None = None,
        settings: Settings | None = None,
        live: bool = False,
    ) -> Attempt:
        """Verify `name` or the person `claimed_id`, or else identify.

        An empty gallery gives ``no_match``. The decision is logged and recorded. The log marks it
        as live if `live` is set or `source` is None.
        """
        settings = settings or self.settings
        trait = source.trait if isinstance(source, Roi) else settings.trait
        if name is not None:
            claimed_id = self.gallery.get_person_id(name)
        if claimed_id is not None:
            self._context.get_recognizer().validate_enrolled(trait, claimed_id)
        if isinstance(source, ProcessedSample):
            sample = source
        else:
            sample = self.process_sample(source, settings)
        attempt = decide_and_log(
            self._context, sample, settings, trait, claimed_id, live=live or source is None
        )
        self._recent_gates.append(attempt.decision.gate)
        return attempt

    def render_agreement_map(self, attempt: Attempt) -> NDArray[np.uint8] | None:
        """Return an RGB image of where the probe agrees with the nearest reference, if any."""
        # Deferred: it loads the visualization modules, which a decision does not need.
        from ridgelight_recognition.comparison.agreement_map import agreement_picture

        roi, sample_id = attempt.sample.roi, attempt.decision.sample
        if roi is None or sample_id is None:
            return None
        return agreement_picture(roi, self.gallery.load_roi(sample_id))

    def validate_enrolled(self, trait: str, name: str | None = None) -> str | None:
        """Raise unless `name`, or any person, has a sample of `trait`. Return the ID of `name`."""
        person_id = None if name is None else self.gallery.get_person_id(name)
        self._context.get_recognizer().validate_enrolled(trait, person_id)
        return person_id

    # Thresholds

    def get_thresholds(self) -> tuple[Thresholds, int]:
        """Return the thresholds in effect for `settings`, and the number of enrolled samples."""
        recognizer = self._context.get_recognizer()
        index = recognizer.cache.get_snapshot(self.settings.trait)
        return recognizer.get_thresholds(index, self.settings.method), len(index)

    def fit_thresholds(self) -> None:
        """Fit thresholds to the gallery's non-mated scores, for every station that shares it."""
        self._context.get_recognizer().fit_thresholds(self.settings.trait, self.settings.method)

    def reset_thresholds(self) -> None:
        """Remove the fitted thresholds, so that the default ones apply."""
        self._context.get_recognizer().reset_thresholds(self.settings.trait, self.settings.method)

    def _get_scanner(self) -> Scanner:
        if self.scanner is None:
            raise InputError("there is no source, and no scanner to capture with")
        return self.scanner

    def _check_quality(
        self, parts: Sequence[Sequence[ProcessedSample]]
    ) -> list[list[ProcessedSample]]:
        return [load_enrollment_samples(part, self.settings) for part in parts]
