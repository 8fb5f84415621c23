"""An in-memory history of recent scans for the operator. It holds no frames and no names."""

import secrets
import threading
from collections import deque
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from numpy.typing import NDArray

from ridgelight.station.attempts import Attempt
from ridgelight_acquisition.scan import Scan
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.roi import Roi
from ridgelight_reconstruction.photometric_stereo.reconstruction import reconstruct
from ridgelight_reconstruction.surface import Surface, Window

MAX_ENTRY_COUNT = 20
MAX_ENTRY_AGE = timedelta(minutes=15)
_OVERVIEW_SIZE_PX = 320


@dataclass(frozen=True, eq=False)
class ScanHistoryEntry:
    """One decision with the surfaces that it was made from."""

    decision: Decision
    person_id: str | None
    is_live: bool
    revision: int
    """Gallery revision before the decision."""
    roi: Roi | None
    overview: Surface | None
    """Coarse surface of the whole frame."""
    roi_corners: NDArray[Any] | None
    """(4, 2) vertices as (column, row) in frame pixels."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


class ScanHistory:
    """A thread-safe ring buffer of `ScanHistoryEntry`."""

    def __init__(self) -> None:
        self._entries: deque[ScanHistoryEntry] = deque(maxlen=MAX_ENTRY_COUNT)
        self._lock = threading.Lock()

    def add_attempt(self, attempt: Attempt, revision: int, *, is_live: bool) -> ScanHistoryEntry:
        """Store and return the entry for `attempt`, which was decided at gallery `revision`."""
        sample, overview, roi_corners = attempt.sample, None, None
        if sample.extraction:
            overview, roi_corners = sample.extraction.coarse_surface, sample.extraction.corners
        elif sample.scan:
            # A rejected scan has no surface, but its shape best shows the operator the cause.
            overview = _reconstruct_overview(sample.scan)
        decision = replace(attempt.decision, identity=None)
        entry = ScanHistoryEntry(
            decision, attempt.person_id, is_live, revision, sample.roi, overview, roi_corners
        )
        with self._lock:
            self._entries.appendleft(entry)
        return entry

    def list_entries(self) -> list[ScanHistoryEntry]:
        """Return the entries, newest first."""
        with self._lock:
            return list(self._entries)

    def purge_entries(self, min_revision: int) -> None:
        """Remove the entries that have expired or were decided before `min_revision`."""
        min_time = datetime.now(UTC) - MAX_ENTRY_AGE
        with self._lock:
            self._entries = deque(
                (
                    entry
                    for entry in self._entries
                    if entry.revision >= min_revision and entry.time > min_time
                ),
                maxlen=MAX_ENTRY_COUNT,
            )


def _reconstruct_overview(scan: Scan) -> Surface | None:
    """Return a coarse surface, or None if the frame is too narrow to downsample."""
    height, width = scan.shape
    step = max(1, max(height, width) // _OVERVIEW_SIZE_PX)
    if min(height, width) < 2 * step:
        return None
    window = Window(0, 0, height - height % step, width - width % step, step)
    return reconstruct(scan, "least-squares", integrator="masked", window=window)
