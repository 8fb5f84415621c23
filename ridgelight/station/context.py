"""The gallery, the recognizer and the recorder of a station."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ridgelight import __version__
from ridgelight.gallery.repository import Gallery
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.station.recognizer import Recognizer
from ridgelight.station.reference_cache import CandidateIndexFactory, ReferenceCache
from ridgelight_recognition.comparison.selection import (
    validate_comparator,
)
from ridgelight_recognition.decision.thresholds import Thresholds
from ridgelight_recognition.protocols import Comparator

if TYPE_CHECKING:
    from ridgelight.recording.recorder import SessionRecorder
    from ridgelight.recording.retention import Retention


class StationContext:
    """Opens the gallery on first use. Thread-safe. `Station` describes the parameters."""

    def __init__(
        self,
        gallery: Gallery | str | Path,
        comparator: Comparator[Any],
        candidate_index_factory: CandidateIndexFactory | None,
        default_thresholds: Iterable[Thresholds],
        record: str | Path | None,
        retention: Retention | None,
    ) -> None:
        validate_comparator(comparator)
        self.comparator = comparator
        self.default_thresholds = tuple(default_thresholds)
        self._gallery_source = gallery
        self._candidate_index_factory = candidate_index_factory
        self._open_lock = threading.Lock()
        self._recognizer: Recognizer | None = None
        self.recorder: SessionRecorder | None = None
        if record is not None:
            from ridgelight.recording import recorder  # Deferred: loads the image libraries.

            self.recorder = recorder.SessionRecorder(record, lambda: self.gallery, retention)

    def close(self) -> None:
        """Finish the pending recordings, and close the gallery if it was opened here."""
        if self.recorder:
            self.recorder.close()
        if self._recognizer and not isinstance(self._gallery_source, Gallery):
            self.gallery.close()

    @property
    def gallery(self) -> Gallery:
        """The open gallery."""
        return self.get_recognizer().cache.gallery

    @property
    def quarantined_samples(self) -> tuple[int, ...]:
        """`ReferenceCache.quarantined_samples`, without opening the gallery."""
        return self._recognizer.cache.quarantined_samples if self._recognizer else ()

    def find_gallery(self) -> Gallery | None:
        """Return the gallery, or None if it does not exist yet."""
        source = self._gallery_source
        is_available = self._recognizer or isinstance(source, Gallery) or Gallery.exists(source)
        return self.gallery if is_available else None

    def get_recognizer(self, create: bool = False) -> Recognizer:
        """Return the recognizer, after opening the gallery on the first call."""
        with self._open_lock:
            if self._recognizer is None:
                source = self._gallery_source
                gallery = source if isinstance(source, Gallery) else Gallery.open(source, create)
                cache = ReferenceCache(gallery, self.comparator, self._candidate_index_factory)
                self._recognizer = Recognizer(cache, self.default_thresholds)
            return self._recognizer

    def record_sample(
        self, sample: ProcessedSample, fitted_thresholds: Thresholds | None, **fields: Any
    ) -> None:
        """Record the scan of `sample` with the `DecisionRecord` `fields`, if recording is on."""
        if self.recorder:
            from ridgelight.recording.decision_record import DecisionRecord, compute_roi_fingerprint

            decision_record = DecisionRecord(
                version=__version__,
                gallery=self.gallery.id,
                region=compute_roi_fingerprint(sample.roi),
                thresholds=fitted_thresholds.model_dump(mode="json") if fitted_thresholds else None,
                **fields,
            )
            self.recorder.record(sample.scan, decision_record)
