"""Replay of recorded sessions through the current pipeline, with the cause of each difference."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from math import isclose
from pathlib import Path
from typing import Any, Literal

from ridgelight import __version__
from ridgelight.executor import map_jobs
from ridgelight.gallery.repository import Gallery
from ridgelight.pipeline.sample_processing import ProcessedSample, process_sample
from ridgelight.recording.decision_record import DecisionRecord, compute_roi_fingerprint
from ridgelight.settings import Settings
from ridgelight.sources.discovery import find_sources
from ridgelight.station.recognizer import Recognizer
from ridgelight.station.reference_cache import ReferenceCache
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.session_io import (
    MANIFEST_FILE_NAME,
    is_session,
    load_session,
    read_manifest,
)
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.decision.thresholds import Thresholds

Cause = Literal["gallery", "rig", "settings", "software"]

_SCORE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ReplayResult:
    """The current decision on one session, and the recorded one.

    Attributes
    ----------
    source : Path
        The session's directory.
    decision : Decision or None
        The current decision, or None if the session is unreadable.
    recorded : Decision or None
        None for an enrollment or a plain capture.
    differs : bool
        Whether the outcome or the identity has changed.
    causes : tuple of str
        What changed the outcome or identity, or otherwise the score.
    error : InputError or None
        Why the session is unreadable.
    other_gallery : bool
        Whether the session was recorded with a different gallery.
    """

    source: Path
    decision: Decision | None
    recorded: Decision | None = None
    differs: bool = False
    causes: tuple[Cause, ...] = ()
    error: InputError | None = None
    other_gallery: bool = False


@dataclass(frozen=True)
class _ProcessedSession:
    path: Path
    record: DecisionRecord | None
    settings: Settings
    sample: ProcessedSample
    is_rig_overridden: bool

    @property
    def claimed_id(self) -> str | None:
        return self.record.claim if self.record and self.record.action == "verify" else None


def replay(
    directory: str | Path,
    gallery: Gallery | str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    rig: Rig | str | Path | None = None,
    lights: Sequence[int] | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Iterator[ReplayResult]:
    """Repeat the decision on each recorded session, without writing to the gallery.

    A session that is itself enrolled is not compared with its own reference (leave-one-out).

    Parameters
    ----------
    directory : str or Path
        A session, or a directory that is searched recursively.
    gallery : Gallery, str or Path
        An open gallery, or its path or URL.
    overrides : mapping, optional
        Fields of `Settings` that replace the recorded ones, such as ``{"method": "snd"}``.
        ``gate_limits`` replaces only the limits that it names.
    rig : Rig, str or Path, optional
        Another calibration of the recorded devices.
    lights : sequence of int, optional
        Zero-based indices of the lights to use; by default all.
    scheduler : str, optional
        Address of a Dask scheduler on which to extract the ROIs. The gallery stays local.
    progress : Progress, optional
        Reports each session.

    Yields
    ------
    ReplayResult
        One for each session, in order of path. An unreadable session does not stop the others.

    Raises
    ------
    InputError
        If `overrides` or `rig` is invalid, or `directory` contains no session.
    """
    with (
        nullcontext(gallery) if isinstance(gallery, Gallery) else Gallery.open(gallery)
    ) as open_gallery:
        overrides = dict(overrides or {})
        Settings.parse(overrides, "settings")
        rig = Rig.load(rig) if isinstance(rig, str | Path) else rig
        paths = find_sources(Path(directory), is_session)
        if not paths:
            cause = "no recorded sessions" if Path(directory).is_dir() else "no such directory"
            raise InputError(f"{directory}: {cause}")
        analyzer = _ReplayAnalyzer(open_gallery)
        process_session = partial(_process_session, overrides=overrides, rig=rig, lights=lights)
        sessions = map_jobs(process_session, [path.absolute() for path in paths], scheduler)
        for path, session in progress(zip(paths, sessions, strict=True), "Replaying", len(paths)):
            if isinstance(session, InputError):
                yield ReplayResult(path, None, error=session)
            else:
                yield analyzer.compare_decisions(replace(session, path=path))


def _process_session(
    path: Path, overrides: Mapping[str, Any], rig: Rig | None, lights: Sequence[int] | None
) -> _ProcessedSession | InputError:
    """Extract the ROI. This needs no gallery, so it can run on any worker."""
    try:
        content = read_manifest(path).decision
        record = DecisionRecord.parse(content, path / MANIFEST_FILE_NAME) if content else None
        recorded = record.settings if record else Settings()
        limits = recorded.gate_limits | dict(overrides.get("gate_limits", {}))
        settings = Settings.parse({**dict(recorded), **overrides, "gate_limits": limits}, path)
        recorded_scan = load_session(path)
        with add_input_context(path):
            scan = recorded_scan.with_rig(rig) if rig else recorded_scan
            scan = scan if lights is None else scan.with_lights(lights)
        sample = process_sample(scan, settings)
    except InputError as error:
        return error
    # Leave-one-out must recognize the capture, whichever of its frames were used.
    roi = sample.roi and replace(sample.roi, origin=recorded_scan.digest)
    # Without the frames, which are large.
    return _ProcessedSession(
        path, record, settings, ProcessedSample(roi, sample.failed_check), scan is not recorded_scan
    )


class _ReplayAnalyzer:
    """Compares current decisions with recorded ones, and attributes the differences."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._last_deletion_revision = max(
            gallery.get_last_revision("delete") or 0, gallery.get_last_revision("remove") or 0
        )
        self._recognizer = Recognizer(ReferenceCache(gallery, read_only=True))

    def compare_decisions(self, session: _ProcessedSession) -> ReplayResult:
        record, current = session.record, self._decide_with_current_gallery(session)
        is_other_gallery = record is not None and record.gallery != self._gallery.id
        result = ReplayResult(
            session.path, self._resolve_name(current), other_gallery=is_other_gallery
        )
        if record is None or record.decision is None:
            return result
        recorded = Decision(
            record.decision, record.identity, record.score, record.reason, record.threshold
        )
        is_unchanged = _has_same_outcome_and_score(current, recorded)
        return replace(
            result,
            recorded=self._resolve_name(recorded),
            differs=not _has_same_outcome(current, recorded),
            causes=() if is_unchanged else self._find_causes(session, record, recorded, current),
        )

    def _find_causes(
        self,
        session: _ProcessedSession,
        record: DecisionRecord,
        recorded: Decision,
        current: Decision,
    ) -> tuple[Cause, ...]:
        """Revert the rig, the settings and the gallery, and return each step that has an effect."""
        with_recorded_rig = current
        if session.is_rig_overridden:
            session = replace(session, sample=process_sample(session.path, session.settings))
            with_recorded_rig = self._decide_with_current_gallery(session)
        with_recorded_settings = with_recorded_rig
        if session.settings != record.settings:
            sample = process_sample(session.path, record.settings)
            session = replace(session, settings=record.settings, sample=sample)
            with_recorded_settings = self._decide_with_current_gallery(session)
        with_recorded_gallery = None  # If it is unknown, neither adjacent step can be excluded.
        if self._can_revert_gallery(record):
            with_recorded_gallery = self._decide_with_recorded_gallery(session, record)
        elif record.version == __version__ and record.region == compute_roi_fingerprint(
            session.sample.roi
        ):
            with_recorded_gallery = recorded
        steps: dict[Cause, tuple[Decision | None, Decision | None]] = {
            "software": (recorded, with_recorded_gallery),
            "gallery": (with_recorded_gallery, with_recorded_settings),
            "settings": (with_recorded_settings, with_recorded_rig),
            "rig": (with_recorded_rig, current),
        }
        only_score_differs = _has_same_outcome(current, recorded)
        is_equivalent = _has_same_outcome_and_score if only_score_differs else _has_same_outcome
        return tuple(
            cause
            for cause, (before, after) in steps.items()
            if before is None or after is None or not is_equivalent(before, after)
        )

    def _can_revert_gallery(self, record: DecisionRecord) -> bool:
        """Return whether the references at the recorded revision still exist."""
        return record.gallery == self._gallery.id and (
            self._last_deletion_revision <= record.revision <= self._gallery.get_version().revision
        )

    def _decide_with_current_gallery(self, session: _ProcessedSession) -> Decision:
        roi, claimed_id = session.sample.roi, session.claimed_id
        if claimed_id and roi and not self._gallery.get_person_name(claimed_id):
            return Decision("no_match", reason="the person claimed is not in this gallery")
        self._recognizer.cache.get_snapshot(session.settings.trait)
        same_capture_ids = self._gallery.references.list_ids_by_origin(roi) if roi else []
        return self._recognizer.recognize(
            session.sample, session.settings, claimed_id, exclude=same_capture_ids
        ).decision

    def _decide_with_recorded_gallery(
        self, session: _ProcessedSession, record: DecisionRecord
    ) -> Decision:
        settings = session.settings
        thresholds = (
            Thresholds.parse(record.thresholds, session.path) if record.thresholds else None
        )
        if not self._recognizer.is_applicable(thresholds):
            thresholds = self._recognizer.get_default_thresholds(settings.trait, settings.method)
        later_ids = self._gallery.references.list_ids_after(record.revision)
        return self._recognizer.recognize(
            session.sample, settings, session.claimed_id, exclude=later_ids, thresholds=thresholds
        ).decision

    def _resolve_name(self, decision: Decision) -> Decision:
        """Replace the person's id with their name, unless they are deleted."""
        name = decision.identity and self._gallery.get_person_name(decision.identity)
        return replace(decision, identity=name or decision.identity)


def _has_same_outcome(first: Decision, second: Decision) -> bool:
    return (first.decision, first.identity) == (second.decision, second.identity)


def _has_same_outcome_and_score(first: Decision, second: Decision) -> bool:
    return _has_same_outcome(first, second) and isclose(
        first.score or 0.0, second.score or 0.0, abs_tol=_SCORE_TOLERANCE
    )
