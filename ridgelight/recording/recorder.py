"""Background recording of scans, isolated from the decisions that are made on them."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from pathlib import Path

from ridgelight.recording.decision_record import DecisionRecord
from ridgelight.recording.retention import Retention
from ridgelight.recording.session_store import RecordingGallery, SessionStore
from ridgelight_acquisition.scan import Scan
from ridgelight_core.path_validation import validate_writable_directory

_MAX_PENDING_SCANS = 2


class SessionRecorder:
    """Writes sessions and applies retention on a background thread. Thread-safe.

    A failure is reported in `error` and never raised, so it cannot prevent a decision.

    Parameters
    ----------
    directory : str or Path
        The recording directory.
    get_gallery : callable
        Returns the open gallery. It is first called when there is work to do.
    retention : Retention, optional
        Limits that replace those stored in `directory`.
    timeout_s : float
        Maximum time for which a stalled disk blocks a caller, once per stall.

    Attributes
    ----------
    unrecorded_counts : Counter
        Number of samples that were not recorded, by cause.

    Raises
    ------
    InputError
        If `directory` is not writable.
    """

    def __init__(
        self,
        directory: str | Path,
        get_gallery: Callable[[], RecordingGallery],
        retention: Retention | None = None,
        *,
        timeout_s: float = 5.0,
    ) -> None:
        self._directory = Path(directory).expanduser().absolute()
        validate_writable_directory(self._directory)
        self.unrecorded_counts: Counter[str] = Counter()
        self._get_gallery = get_gallery
        self._retention = retention
        self._timeout_s = timeout_s
        self._store: SessionStore | None = None
        self._executor = ThreadPoolExecutor(1, "recorder")
        # Separate limits, so that a large enrollment does not fill the queue for decisions.
        self._enrollment_slots = threading.Semaphore(_MAX_PENDING_SCANS)
        self._decision_slots = threading.Semaphore(_MAX_PENDING_SCANS)
        self._lock = threading.Lock()
        self._maintenance: Future[None] | None = None
        self._is_stalled = False
        self._save_error: Exception | None = None
        self._maintenance_error: Exception | None = None

    @property
    def error(self) -> Exception | None:
        """Why the last recording or the last maintenance failed, or None if both succeeded."""
        return self._save_error or self._maintenance_error

    @property
    def warning(self) -> str | None:
        """Why sessions are not expiring, or None if they are."""
        state = self._store.retention_state if self._store else None
        if state is None:
            return None
        if unset_limits := [name for name in ("days", "count") if getattr(state, name) is None]:
            return (
                f"{self._directory} has no stored retention limit for {' or '.join(unset_limits)}, "
                "so none is applied until it is set"
            )
        if state.clock.suspension_s:
            return (
                f"expiry by age in {self._directory} resumes after "
                f"{state.clock.suspension_s / 3600:.1f} h of running, "
                "because the clock jumped or the directory was not in use"
            )
        return None

    def record(self, scan: Scan | None, decision_record: DecisionRecord) -> None:
        """Queue `scan` for writing. It is dropped if the queue stays full until the timeout."""
        is_enrollment = decision_record.action == "enroll"
        slots = self._enrollment_slots if is_enrollment else self._decision_slots
        if scan is None:
            self._count_unrecorded("a precomputed ROI has no frames")
        elif slots.acquire(timeout=self._get_timeout()):
            future = self._executor.submit(
                self._save_session, scan, decision_record, datetime.now(UTC)
            )
            future.add_done_callback(lambda _: slots.release())
        else:
            self._is_stalled = True
            self._report_save_error(TimeoutError(f"writing to {self._directory} timed out"))

    def maintain(self) -> None:
        """Apply deletions that were made elsewhere, and the retention limits."""
        with self._lock:
            if not (self._is_stalled and self._maintenance and not self._maintenance.done()):
                self._maintenance = self._executor.submit(self._run_maintenance)
            maintenance = self._maintenance
        if wait([maintenance], self._get_timeout()).not_done:
            self._is_stalled = True

    def close(self) -> None:
        """Wait for the queued sessions to be written."""
        self._executor.shutdown()

    def _get_timeout(self) -> float:
        return 0.0 if self._is_stalled else self._timeout_s

    def _get_store(self) -> SessionStore:
        if self._store is None:
            self._store = SessionStore(self._directory, self._get_gallery(), self._retention)
        return self._store

    def _save_session(self, scan: Scan, record: DecisionRecord, capture_time: datetime) -> None:
        try:
            self._get_store().save(scan, record, capture_time)
        except Exception as error:
            self._report_save_error(error)
        else:
            self._save_error, self._is_stalled = None, False
        self._run_maintenance()

    def _run_maintenance(self) -> None:
        try:
            self._get_store().maintain()
        except Exception as error:
            self._maintenance_error = error
        else:
            self._maintenance_error, self._is_stalled = None, False

    def _report_save_error(self, error: Exception) -> None:
        self._save_error = error
        self._count_unrecorded(getattr(error, "strerror", None) or str(error))

    def _count_unrecorded(self, cause: str) -> None:
        with self._lock:
            self.unrecorded_counts[cause] += 1
