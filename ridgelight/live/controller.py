"""The state machine of a live station.

::

    Starting --warmed up--> Idle --hand detected--> Positioning --scanned--> AwaitingWithdrawal
                             ^                       |  ^    |                      |
                             |                       |  retake                      |
                             +-------withdrawn-------+-----------withdrawn----------+

A fault leaves the state unchanged, so a presentation that spans one still gets one decision.
"""

import logging
import math
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self, get_args

from numpy.typing import NDArray

from ridgelight.gallery.attribution import (
    RIG_ACTOR,
    attribute_events_to,
    get_attribution,
    resolve_station_name,
)
from ridgelight.gallery.audit_retention import apply_audit_retention
from ridgelight.gallery.errors import GalleryUnavailableError
from ridgelight.live import status_messages
from ridgelight.live.audit_queue import AuditQueue
from ridgelight.live.capture_source import CaptureSource
from ridgelight.live.enrollment_session import EnrollmentSession
from ridgelight.live.event_publisher import EventPublisher
from ridgelight.live.fault_handling import ComponentError, attribute_errors_to
from ridgelight.live.identification import Identification
from ridgelight.live.models import (
    Access,
    BiometricInstance,
    Claim,
    Component,
    Fault,
    LiveDecision,
    Mode,
    Status,
)
from ridgelight.live.policy import Policy
from ridgelight.live.presentation_tracker import PresentationTracker
from ridgelight.live.rate_limiter import FailureRateLimiter
from ridgelight.live.result_display import ResultDisplay
from ridgelight.live.scan_history import ScanHistory
from ridgelight.live.transaction import Transaction
from ridgelight.live.verification import Verification
from ridgelight.station.enrollment import EnrollmentTarget
from ridgelight.station.facade import Station
from ridgelight.station.recognizer import NotEnrolledError
from ridgelight_acquisition.device_settings import Devices
from ridgelight_core.errors import DeviceError, InputError, RidgelightError
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.presentation_attack_detection import PAD_GATES

_logger = logging.getLogger(__name__)

# An object that stays in view for this many positioning timeouts is previewed at the idle rate.
_IDLE_TIMEOUT_FACTOR = 3
_AUDIT_RETENTION_INTERVAL_S = 3600
_STALLED_STATUS = Status(phase="fault", message=status_messages.STALLED)


class TransactionInProgressError(InputError):
    """A transaction cannot begin, because of an enrollment or a lockout."""


@dataclass(frozen=True)
class _Starting:
    """The capture source has not warmed up."""


@dataclass(frozen=True)
class _Idle:
    """No hand is in view."""


@dataclass(frozen=True)
class _Presentation:
    # The transaction is bound on arrival: a hand that came to be identified is never enrolled,
    # and an enrollment sample never produces a decision.
    transaction: Transaction
    tracker: PresentationTracker


class _Positioning(_Presentation):
    """A hand is in view, and a scan of it is pending."""


class _AwaitingWithdrawal(_Presentation):
    """The presentation is complete, but the hand is still in view."""


type _State = _Starting | _Idle | _Positioning | _AwaitingWithdrawal


class LiveController:
    """Runs a station unattended. As a context manager, it calls `run_step` on its own thread.

    Parameters
    ----------
    station : Station
        Makes the decisions and stores the enrollments.
    capture_source : CaptureSource
        Supplies previews and samples.
    policy : Policy, optional
        Intervals, timeouts and limits.
    station_name : str, optional
        Names the station in decisions and audit events; by default the host name.
    mode : {"identify", "verify"}
        With ``"verify"``, a hand is scanned only after `begin_claim`.
    is_simulated : bool
        Value of ``simulated`` in published decisions.
    after_warm_up : callable, optional
        Called once on the loop's thread, before the first preview.
    clock : callable
        Returns monotonic time in seconds.

    Attributes
    ----------
    decisions : EventPublisher of LiveDecision
        Publishes exactly one decision for each presentation that is scanned for one.
    statuses : EventPublisher of Status
        Publishes `status` after every step and before every scan.
    decision_durations : EventPublisher of float
        Publishes the seconds from the start of each scan to its decision.
    is_door_online : bool or None
        Whether the OSDP controller is polling; None if there is none.
    preview_frame : (H, W) ndarray or None
        The last preview, unless it failed.
    counters : Counter of str
        ``previews``, ``scans``, ``faults``, ``suspected_fakes``, ``pauses``, ``turned_away``, each
        outcome, each answer of the door controller, and ``spoiled`` (failed sequences outside an
        outage), since the start.
    """

    def __init__(
        self,
        station: Station,
        capture_source: CaptureSource,
        policy: Policy | None = None,
        *,
        station_name: str | None = None,
        mode: Mode = "identify",
        is_simulated: bool = False,
        after_warm_up: Callable[[], object] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if mode not in get_args(Mode):
            raise InputError(
                f"unknown mode {mode!r}",
                hint="set {parameter} to identify or verify",
                parameter="mode",
            )
        self.station = station
        self.station_name = resolve_station_name(station_name)
        self.mode = mode
        self.capture_source = capture_source
        self.policy = policy = policy or Policy()
        self.is_simulated = is_simulated
        self.identification = Identification(station, policy.decision_timeout_s, clock)
        self.scan_history = ScanHistory()
        self.decisions: EventPublisher[LiveDecision] = EventPublisher()
        self.statuses: EventPublisher[Status] = EventPublisher()
        self.decision_durations: EventPublisher[float] = EventPublisher()
        self.is_door_online: bool | None = None
        self.preview_frame: NDArray[Any] | None = None
        self.fault: Fault | None = None
        self.last_fault: Fault | None = None
        self.counters: Counter[str] = Counter()

        self._state: _State = _Starting()
        self._transaction: Transaction = self.identification
        self._verification: Verification | None = None
        self._audit_queue = AuditQueue(self.station_name)
        self._access_reports: deque[tuple[Access, LiveDecision | None, dict[str, str]]] = deque()
        self._status = Status(phase="starting", message=status_messages.STARTING)
        self._display = ResultDisplay(policy.result_display_s, clock)
        self._rate_limiter = FailureRateLimiter(
            policy.failures, policy.failure_window_s, policy.pause_s
        )
        exposure_s = (capture_source.scanner.rig.devices or Devices()).camera.exposure_us / 1e6
        self._min_step_interval_s = exposure_s / policy.preview_duty_cycle
        self._after_warm_up = after_warm_up
        self._clock = clock
        self._active_component: Component = "station"
        self._last_heartbeat_s = clock()
        self._next_refresh_s = self._next_retention_s = -math.inf
        self._gallery_version: object = None
        self._last_deletion_revision = -1
        self._lock = threading.Lock()
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="live", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_requested.set()
        # Warm-up uses no device and may compile for minutes, so it is not awaited.
        if not isinstance(self._state, _Starting):
            self._thread.join(min(self.policy.stall_timeout_s, threading.TIMEOUT_MAX))

    @property
    def status(self) -> Status:
        """The last published status, or a fault while the loop is stalled."""
        return _STALLED_STATUS if self.stalled_component else self._status

    @property
    def transaction(self) -> Transaction:
        """The transaction that the next presentation joins."""
        for transaction in (self.enrollment, self._verification):
            if transaction and transaction.is_active:
                return transaction
        return self.identification

    @property
    def enrollment(self) -> EnrollmentSession | None:
        """The running enrollment, or else the last one."""
        transaction = self._transaction
        return transaction if isinstance(transaction, EnrollmentSession) else None

    @property
    def stalled_component(self) -> Component | None:
        """The component that blocks the loop, once the stall timeout has passed."""
        if isinstance(self._state, _Starting):
            return None
        is_stalled = self._clock() - self._last_heartbeat_s > self.policy.stall_timeout_s
        return self._active_component if is_stalled else None

    def begin_enrollment(
        self, target: EnrollmentTarget, instances: Sequence[BiometricInstance]
    ) -> EnrollmentSession:
        """Enroll the next presentations as the `instances` of `target`, instead of deciding.

        Raises
        ------
        TransactionInProgressError
            If another enrollment is running.
        """
        session = EnrollmentSession(
            self.station, target, instances, self.policy.enrollment_timeout_s, self._clock
        )
        with self._lock:
            if not self.transaction.makes_decisions:
                raise TransactionInProgressError(
                    "another enrollment is running", hint="finish or cancel it first"
                )
            self._transaction = session
            self._verification = None
        return session

    def begin_claim(self, person_id: str) -> Claim:
        """Verify the next hand, or one that awaits its scan, against `person_id` only.

        The claim replaces a pending one, and serves one presentation. A refusal is logged.

        Raises
        ------
        NotEnrolledError
            If the person has no sample of the station's trait.
        TransactionInProgressError
            During an enrollment or a lockout.
        DeviceError
            During start-up or a fault.
        """
        gallery, trait = self.station.gallery, self.station.settings.trait
        is_enrolled = any(sample.trait == trait for sample in gallery.list_samples(person_id))
        actor = get_attribution().actor
        verification = Verification(self.station, person_id, actor, self.policy, self._clock)
        error: RidgelightError
        with self._lock:
            if not is_enrolled:
                reason, error = (
                    "not_enrolled",
                    NotEnrolledError(f"the person has no {trait} enrolled"),
                )
            elif not self.status.is_healthy:
                reason, error = "unavailable", DeviceError("the station is starting or has a fault")
            elif not self.transaction.makes_decisions:
                reason, error = "enrolling", TransactionInProgressError("an enrollment is running")
            elif self._get_remaining_lockout_s(verification):
                reason, error = "paused", TransactionInProgressError("the station is locked out")
            else:
                self._verification = verification
                self._display.clear_result()
                return verification.claim
        gallery.log_event("claim_refused", person_id, {"reason": reason, "claimed": True})
        raise error

    def report_access(
        self, access: Access, decision: LiveDecision | None = None, **detail: str
    ) -> None:
        """Display the door controller's answer at the next step, and log it with `decision`."""
        self._access_reports.append((access, decision, detail))

    def purge_deleted_people(self) -> int:
        """Discard all state that may identify a deleted person, and return the gallery revision."""
        gallery = self.station.gallery
        with self._lock:
            if (gallery_version := gallery.get_version()) != self._gallery_version:
                self._apply_deletions()
                self._gallery_version = gallery_version
            # A rejected scan has no identity, so every scan before a deletion is removed.
            self.scan_history.purge_entries(self._last_deletion_revision)
        return gallery_version.revision

    def run_step(self) -> float:
        """Capture one preview and advance the state. Return the seconds until the next step."""
        scanner = self.capture_source.scanner
        initial_retry_count = scanner.spoiled
        try:
            with self._use_component("station"), attribute_events_to(self.station_name, RIG_ACTOR):
                self._advance_state()
                self._apply_access_reports()
                with self._use_component("gallery"):
                    self._audit_queue.write_events(self.station.gallery)
                if self.fault:
                    _logger.info("the %s has recovered", self.fault.part)
                    self.fault = None
                else:
                    self.counters["spoiled"] += scanner.spoiled - initial_retry_count
                self._publish_status(self._build_status())
        except ComponentError as error:
            self._handle_fault(error)
            return max(self.policy.retry_interval_s, self._min_step_interval_s)
        return max(self._get_preview_interval_s(), self._min_step_interval_s)

    def _run_loop(self) -> None:
        while not self._stop_requested.wait(self.run_step()):
            pass

    @contextmanager
    def _use_component(self, component: Component) -> Iterator[None]:
        """Attribute an exception or a stall in the block to `component`."""
        outer_component, self._active_component = self._active_component, component
        try:
            with attribute_errors_to(component):
                yield
        finally:
            self._active_component = outer_component

    def _get_preview_interval_s(self) -> float:
        if isinstance(self._state, _Presentation):
            elapsed_s = self._clock() - self._state.tracker.positioning_start_s
            if elapsed_s < _IDLE_TIMEOUT_FACTOR * self.policy.positioning_timeout_s:
                return self.policy.preview_interval_s
        return self.policy.idle_preview_interval_s

    def _advance_state(self) -> None:
        if self._clock() >= self._next_refresh_s:
            with self._use_component("gallery"):
                self.station.refresh()
                self.purge_deleted_people()
                self._apply_audit_retention()
            self._next_refresh_s = self._clock() + self.policy.refresh_interval_s
        if isinstance(self._state, _Starting):
            self._warm_up()
        if self._stop_requested.is_set():
            return
        self.transaction.enforce_deadline()
        self._expire_claims()
        self._track_presentation(self.transaction)
        if not isinstance(state := self._state, _Positioning):
            return
        transaction, tracker = state.transaction, state.tracker
        if transaction.makes_decisions and (verification := self._verification):
            # The badge may follow the hand.
            self._state = _Positioning(transaction := verification, tracker)
        tracker.blocking_reason = self._get_blocking_reason(transaction)
        if tracker.is_scan_due(self._clock(), self.policy.positioning_timeout_s):
            if not transaction.is_active:
                self._state = _AwaitingWithdrawal(transaction, tracker)
            elif not tracker.blocking_reason:
                self._scan_presentation(transaction, tracker)

    def _apply_audit_retention(self) -> None:
        if isinstance(self._state, _Idle) and self._clock() >= self._next_retention_s:
            with suppress(GalleryUnavailableError):  # Another writer holds the lock.
                apply_audit_retention(self.station.gallery)
                self._next_retention_s = self._clock() + _AUDIT_RETENTION_INTERVAL_S

    def _expire_claims(self) -> None:
        bound = self._state.transaction if isinstance(self._state, _Positioning) else None
        for claim in {self._verification, bound}:
            if isinstance(claim, Verification) and claim.is_overdue(has_hand=claim is bound):
                self._end_claim(claim)
                self._audit_queue.add_event(
                    "claim_expired", claim.actor, claim.person_id, claimed=True
                )

    def _end_claim(self, verification: Verification) -> None:
        with self._lock:
            verification.is_active = False
            if self._verification is verification:
                self._verification = None

    def _get_blocking_reason(self, transaction: Transaction) -> str | None:
        if self._get_remaining_lockout_s(transaction):
            return "paused"
        return "no_claim" if self.mode == "verify" and transaction is self.identification else None

    def _warm_up(self) -> None:
        _logger.info("warming up; the first start also compiles the kernels")
        self.capture_source.warm_up()
        if self._after_warm_up:
            self._after_warm_up()
        self._last_heartbeat_s = self._clock()
        self._state = _Idle()
        _logger.info("warm-up complete")

    def _track_presentation(self, transaction: Transaction) -> None:
        """Capture a preview, and apply the transitions for arrival and withdrawal."""
        try:
            with self._use_component("rig"):
                self.preview_frame, feedback = self.capture_source.capture_preview(
                    transaction.settings
                )
        except ComponentError:
            self.preview_frame = None  # The last hand must not remain on the kiosk.
            raise
        finally:
            self.counters["previews"] += 1
        if isinstance(self._state, _Idle) and feedback.present:
            self._state = _Positioning(transaction, PresentationTracker(self._clock()))
            self._display.clear_result()
        if not isinstance(state := self._state, _Presentation):
            return
        state.tracker.add_preview(feedback, self.preview_frame.shape[1])
        if state.tracker.is_withdrawn:
            self._state = _Idle()
            if isinstance(state, _Positioning) and state.transaction.makes_decisions:
                if advice := state.tracker.retake_advice:
                    self._publish_decision(
                        Decision("retake", reason=advice), None, state.transaction
                    )
                elif reason := state.tracker.blocking_reason:
                    self.counters["turned_away"] += 1
                    self._audit_queue.add_event("turned_away", RIG_ACTOR, reason=reason)

    def _scan_presentation(self, transaction: Transaction, tracker: PresentationTracker) -> None:
        with self._use_component("gallery"):
            revision = self.purge_deleted_people()
        self._publish_status(Status(phase="scanning", message=status_messages.HOLD_STILL))
        scan_start_s = self._clock()
        with self._use_component("rig"):
            sample = self.capture_source.capture_sample(transaction.settings)
        self.counters["scans"] += 1
        with (
            self._use_component("gallery"),
            attribute_events_to(self.station_name, transaction.actor),
        ):
            result = transaction.process_sample(sample, scan_start_s)
        attempt, advice = result.attempt, result.retake_advice
        if attempt:
            self.decision_durations.publish_event(self._clock() - scan_start_s)
        if advice is not None and tracker.retake_count + 1 < self.policy.max_scan_count:
            tracker.register_retake(advice, self._clock())
        else:
            self._state = _AwaitingWithdrawal(transaction, tracker)
            if attempt:
                self._publish_decision(attempt.decision, attempt.person_id, transaction)
            elif advice:
                self._display.show_retake(advice)
        if attempt:
            self.scan_history.add_attempt(attempt, revision, is_live=True)

    def _get_remaining_lockout_s(self, transaction: Transaction) -> float:
        if not transaction.makes_decisions:
            return 0
        return self._rate_limiter.get_remaining_lockout_s(self._clock())

    def _apply_deletions(self) -> None:
        gallery = self.station.gallery
        last_revision = gallery.get_last_revision("delete") or -1
        has_new_deletion = last_revision != self._last_deletion_revision
        self._last_deletion_revision = last_revision
        if has_new_deletion:
            self._display.clear_result()
        if session := self.enrollment:
            # The reason for a refusal may name the person whose hand was presented.
            may_name_deleted_person = has_new_deletion and session.progress.state == "refused"
            person_id = session.progress.person
            if may_name_deleted_person or (person_id and not gallery.get_person_name(person_id)):
                session.abort_enrollment("cancelled")
                self._transaction = self.identification

    def _publish_decision(
        self, decision: Decision, person_id: str | None, transaction: Transaction
    ) -> None:
        outcome, now, claim_id = decision.decision, datetime.now(UTC), None
        if isinstance(transaction, Verification):
            self._end_claim(transaction)
            claim_id = transaction.claim.id
        event = LiveDecision(
            id=secrets.token_hex(8),
            time=now,
            expires=now + timedelta(seconds=self.policy.decision_ttl_s),
            decision=outcome,
            identity=decision.identity,
            person=person_id,
            trait=self.station.settings.trait,
            simulated=self.is_simulated,
            station=self.station_name,
            actor=transaction.actor,
            claim=claim_id,
            suspected_fake=decision.gate in PAD_GATES,
        )
        self.counters.update({outcome: 1, "suspected_fakes": event.suspected_fake})
        if outcome != "match":
            self._register_failure()
        self._display.show_decision(event, decision.reason)
        self.decisions.publish_event(event)
        _logger.info(
            "decision id=%s station=%r outcome=%s gate=%s claim=%s suspected_fake=%s",
            *(event.id, event.station, outcome, decision.gate, claim_id, event.suspected_fake),
        )

    def _register_failure(self) -> None:
        self._rate_limiter.register_failure(self._clock())
        if self._get_remaining_lockout_s(self.identification):
            self.counters["pauses"] += 1
            self._audit_queue.add_event("pause", RIG_ACTOR, duration_s=self.policy.pause_s)

    def _apply_access_reports(self) -> None:
        while self._access_reports:
            access, decision, detail = self._access_reports.popleft()
            if decision and access != "pending":
                self.counters[access] += 1
                self._audit_queue.add_event(access, decision.actor, decision.person, **detail)
            if not isinstance(self._state, _Positioning):
                self._display.show_access(access, decision)

    def _handle_fault(self, error: ComponentError) -> None:
        fault = error.fault
        if not self.fault or self.fault.cause != fault.cause:
            defect = error.__cause__ if fault.part == "station" else None
            _logger.warning("the %s has failed: %s", fault.part, fault.cause, exc_info=defect)
        if self.fault:
            fault = fault.model_copy(update={"time": self.fault.time})
        else:
            self.counters["faults"] += 1
        self.fault = self.last_fault = fault
        self._display.clear_result()
        self._publish_status(Status(phase="fault", message=status_messages.FAULT))

    def _build_status(self) -> Status:
        """Return the phase and message for the current state."""
        if result_status := self._display.status:
            return result_status
        state = self._state
        if isinstance(state, _AwaitingWithdrawal):
            return Status(phase="withdraw", message=state.transaction.withdrawal_message)
        transaction = state.transaction if isinstance(state, _Positioning) else self.transaction
        if lockout_s := self._get_remaining_lockout_s(transaction):
            # The offset makes the format round up.
            message = status_messages.LOCKED_OUT.format(remaining_s=lockout_s + 0.5)
            return Status(phase="paused", message=message)
        if self._get_blocking_reason(transaction):
            return Status(
                phase="ready", message=status_messages.AWAITING_CLAIM, awaiting_claim=True
            )
        if isinstance(state, _Positioning):
            advice = state.tracker.preview_advice or state.tracker.retake_advice
            return Status(phase="placing", message=advice or status_messages.HOLD_STILL)
        message = status_messages.READY.format(instance=transaction.instance)
        return Status(phase="ready", message=message)

    def _publish_status(self, status: Status) -> None:
        """Add the fields that all phases share to `status`, and publish it."""
        session = self.enrollment
        self._status = status.model_copy(
            update={
                "enrolling": session.prompt if session else None,
                "paused": self._get_remaining_lockout_s(self.identification) > 0,
                "hand": isinstance(self._state, _Presentation),
                "frame": self.counters["previews"],
                "scans": self.counters["scans"],
            }
        )
        self._last_heartbeat_s = self._clock()
        self.statuses.publish_event(self._status)
