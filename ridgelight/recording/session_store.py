"""The recorded sessions of one gallery in one directory: storage, expiry and purging."""

import os
import re
import secrets
import shutil
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from ridgelight.recording.decision_record import DecisionRecord
from ridgelight.recording.retention import SECONDS_PER_DAY, ExpiryClock, Retention, RetentionState
from ridgelight_acquisition.scan import Scan
from ridgelight_acquisition.session_io import read_manifest, save_session
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import DeviceError, InputError
from ridgelight_core.path_validation import PARTIAL_PREFIX

RETENTION_FILE_NAME = ".retention.json"

_TIMESTAMP_FORMAT = "%Y%m%dT%H%M%S%fZ"
_SESSION_NAME = re.compile(r"\d{8}T\d{12}Z-(?P<gallery_prefix>[0-9a-f]{8})-[0-9a-f]{4}")
# A retake has no subject id, but one this close to a subject's session probably shows their hand.
_RETAKE_WINDOW_S = 60
_LOCK_TIMEOUT_S = 30
_CLOCK_SAVE_INTERVAL_S = 60


class RecordingGallery(Protocol):
    """The part of a gallery that recording depends on."""

    @property
    def id(self) -> str:
        """Id of the gallery. A restored copy has the same id as its original."""

    def list_deletions(self) -> Mapping[str, int]:
        """Return the id of each deleted subject, with the revision of the deletion."""

    def list_recording_directories(self) -> Sequence[Path]:
        """Return the directories that this gallery owns."""

    def register_recording_directory(self, directory: Path) -> None:
        """Add `directory` to those that this gallery owns, unless it is one already."""


class RecordingPurgeError(DeviceError):
    """A subject is deleted from the gallery, but recorded sessions could not be removed."""


class SessionStore:
    """The sessions that one gallery recorded in `directory`. No other entry is ever removed.

    A file lock serializes the stores of all processes. File system failures raise `OSError`.

    Parameters
    ----------
    directory : Path
        Created on first use.
    gallery : RecordingGallery
        The gallery on which the decisions were made.
    retention : Retention, optional
        Limits that replace those stored in `directory`.

    Attributes
    ----------
    retention_state : RetentionState or None
        The limits and the clock that were last applied.
    """

    def __init__(
        self, directory: Path, gallery: RecordingGallery, retention: Retention | None = None
    ) -> None:
        self.directory = directory.resolve()
        self.retention_state: RetentionState | None = None
        self._gallery = gallery
        self._requested_limits = retention.model_dump(exclude_unset=True) if retention else {}
        self._are_limits_stored = False
        self._purged_subject_ids: set[str] = set()

    def save(self, scan: Scan, record: DecisionRecord, capture_time: datetime) -> None:
        """Write a session, unless its subject is deleted, and take ownership of the directory."""
        self._gallery.register_recording_directory(self.directory)
        if not (self.directory / RETENTION_FILE_NAME).exists():
            self.apply_retention()  # The default limits are stored only before the first session.
        timestamp = capture_time.strftime(_TIMESTAMP_FORMAT)
        path = self.directory / f"{timestamp}-{self._gallery.id[:8]}-{secrets.token_hex(2)}"
        with self._lock_directory():
            # Checked under the lock, so that a deletion either finds this session or prevents it.
            if not {record.claim, record.identity} & self._gallery.list_deletions().keys():
                save_session(scan, path, record.model_dump(mode="json"))

    def maintain(self) -> None:
        """Apply deletions that were made elsewhere, and the retention limits."""
        self.purge_deleted_subjects()
        self.apply_retention()

    def apply_retention(self) -> None:
        """Remove the sessions that exceed the directory's limits."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock_directory():
            stored_state = self._read_retention_state()
            state = stored_state or self._create_retention_state()
            if not (stored_state and self._are_limits_stored):
                state = state.model_copy(update=self._requested_limits)
            state = state.model_copy(update={"clock": state.clock.advance(state.days)})
            self.retention_state = state
            for index, name in enumerate(reversed(self._list_session_names())):
                age_days = (state.clock.trusted_time - _parse_timestamp(name)) / SECONDS_PER_DAY
                if (state.count and index >= state.count) or (state.days and age_days > state.days):
                    _remove_session(self.directory / name)
            # After the removals, which a full disk must not prevent.
            if stored_state is None or _differs_materially(state, stored_state):
                content = state.model_dump_json(indent=1).encode()
                write_bytes_atomically(self.directory / RETENTION_FILE_NAME, content)
            self._are_limits_stored = True

    def purge_deleted_subjects(self) -> int:
        """Remove deleted subjects' sessions if the gallery owns the directory. Return the count."""
        subject_ids = set(self._gallery.list_deletions())
        if (
            subject_ids <= self._purged_subject_ids
            or self.directory not in self._gallery.list_recording_directories()
        ):
            return 0
        try:
            with self._lock_directory():
                sessions = self._find_subject_sessions(subject_ids)
                for session in sessions:
                    _remove_session(session)
        except FileNotFoundError, NotADirectoryError:
            return 0
        except Timeout:
            raise
        except OSError:
            # A read-only directory cannot be locked, which matters only if there is work to do.
            if self._find_subject_sessions(subject_ids) or self._list_partial_sessions():
                raise
            return 0
        self._purged_subject_ids = subject_ids
        return len(sessions)

    def list_subject_sessions(self, subject_id: str) -> list[Path]:
        """Return the enrollments and matches of `subject_id`, oldest first."""
        if not self.directory.is_dir():
            return []
        return [
            session
            for session, record in self._read_records().items()
            if record.get("claim" if record.get("action") == "enroll" else "identity") == subject_id
        ]

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        """Take the lock, and remove what a killed process left half-written."""
        self.directory.stat()  # FileLock would create a missing directory.
        with FileLock(self.directory / ".lock", timeout=_LOCK_TIMEOUT_S, mode=0o600):
            for path in self._list_partial_sessions():
                shutil.rmtree(path)
            yield

    def _read_retention_state(self) -> RetentionState | None:
        """Return None if the file is missing or corrupt."""
        try:
            content = (self.directory / RETENTION_FILE_NAME).read_bytes()
            return RetentionState.model_validate_json(content)
        except FileNotFoundError, ValueError:
            return None

    def _create_retention_state(self) -> RetentionState:
        """Use the default limits only if no session was recorded under unknown ones."""
        sessions = [path for path in self.directory.iterdir() if _SESSION_NAME.fullmatch(path.name)]
        if sessions:
            return RetentionState(clock=ExpiryClock.start(_parse_timestamp(max(sessions).name)))
        return RetentionState(**Retention().model_dump(), clock=ExpiryClock.start(time.time()))

    def _find_subject_sessions(self, subject_ids: Collection[str]) -> list[Path]:
        """Return retakes first, since only the subjects' own sessions lead to them."""
        records = self._read_records()
        subject_sessions = [
            session
            for session, record in records.items()
            if any(record.get(key) in subject_ids for key in ("claim", "identity"))
        ]
        timestamps = [_parse_timestamp(session.name) for session in subject_sessions]
        retakes = [
            session
            for session, record in records.items()
            if record.get("decision") == "retake"
            and session not in subject_sessions
            and any(
                abs(_parse_timestamp(session.name) - timestamp) <= _RETAKE_WINDOW_S
                for timestamp in timestamps
            )
        ]
        return retakes + subject_sessions

    def _read_records(self) -> dict[Path, dict[str, Any]]:
        sessions = (self.directory / name for name in self._list_session_names())
        return {session: _read_record(session) for session in sessions}

    def _list_session_names(self) -> list[str]:
        """Return this gallery's sessions, oldest first. It runs for every recorded scan."""
        with os.scandir(self.directory) as entries:
            return sorted(
                entry.name
                for entry in entries
                if self._matches_gallery(_SESSION_NAME.fullmatch(entry.name))
                and not entry.is_symlink()
            )

    def _list_partial_sessions(self) -> list[Path]:
        with os.scandir(self.directory) as entries:
            return [
                Path(entry)
                for entry in entries
                if entry.name.startswith(PARTIAL_PREFIX)
                and self._matches_gallery(_SESSION_NAME.match(entry.name, len(PARTIAL_PREFIX)))
            ]

    def _matches_gallery(self, match: re.Match[str] | None) -> bool:
        return match is not None and self._gallery.id.startswith(match["gallery_prefix"])


def purge_deleted_subjects(gallery: RecordingGallery) -> int:
    """Remove deleted subjects' sessions from each directory of `gallery` on this machine.

    Returns
    -------
    int
        Number of sessions removed.

    Raises
    ------
    RecordingPurgeError
        If a directory could not be purged. The others have been.
    """
    session_count, failures = 0, []
    for directory in gallery.list_recording_directories():
        try:
            session_count += SessionStore(directory, gallery).purge_deleted_subjects()
        except OSError as error:
            failures.append(f"{directory} ({error})")
    if failures:
        raise RecordingPurgeError(
            f"the person is deleted, but recordings remain in {', '.join(failures)}",
            hint="make the directory and its subdirectories writable, and repeat the deletion",
        )
    return session_count


def _differs_materially(state: RetentionState, stored_state: RetentionState) -> bool:
    """Ignore small clock updates, to limit the rate of writes."""
    return (state.days, state.count) != (stored_state.days, stored_state.count) or (
        abs(state.clock.wall_time - stored_state.clock.wall_time) > _CLOCK_SAVE_INTERVAL_S
    )


def _parse_timestamp(session_name: str) -> float:
    return datetime.fromisoformat(f"{session_name[:15]}.{session_name[15:22]}").timestamp()


def _read_record(session: Path) -> dict[str, Any]:
    try:
        return read_manifest(session).decision or {}
    except InputError:
        return {}


def _remove_session(session: Path) -> None:
    """Rename first, so that a kill never leaves an incomplete session under a session's name."""
    shutil.rmtree(session.rename(session.with_name(PARTIAL_PREFIX + session.name)))
