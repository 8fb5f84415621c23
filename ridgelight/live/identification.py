"""The default transaction of a live station: a 1:N search for each presentation."""

from collections.abc import Callable

from ridgelight.gallery.attribution import RIG_ACTOR
from ridgelight.live import status_messages
from ridgelight.live.models import BiometricInstance
from ridgelight.live.transaction import SampleResult
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.station.attempts import Attempt
from ridgelight.station.facade import Station
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.presentation_attack_detection import PAD_GATES

_LATE_DECISION = Decision("retake", reason=status_messages.DECISION_TIMEOUT, gate="late")


class Identification:
    """A `Transaction` that identifies every presentation and never ends."""

    makes_decisions = True
    is_active = True
    actor = RIG_ACTOR
    withdrawal_message = status_messages.WITHDRAW

    def __init__(
        self, station: Station, decision_timeout_s: float, clock: Callable[[], float]
    ) -> None:
        self.settings = station.settings
        self.instance = BiometricInstance.from_settings(self.settings)
        self._station = station
        self._decision_timeout_s = decision_timeout_s
        self._clock = clock

    def enforce_deadline(self) -> None:
        """Do nothing: identification has no deadline."""

    def process_sample(self, sample: ProcessedSample, scan_start_s: float) -> SampleResult:
        """Decide on `sample`, and withhold a match that exceeds the decision timeout."""
        attempt = self._make_attempt(sample)
        is_late = self._clock() - scan_start_s > self._decision_timeout_s
        if attempt.person_id and attempt.event_id and is_late:
            # After the event is written, because that write may be what was slow.
            self._station.gallery.mark_match_late(attempt.event_id)
            attempt = Attempt(_LATE_DECISION, None, sample)
        decision = attempt.decision
        # A further scan would give a suspected presentation attack a further attempt.
        allows_retake = decision.decision == "retake" and decision.gate not in PAD_GATES
        return SampleResult(attempt, decision.reason if allows_retake else None)

    def _make_attempt(self, sample: ProcessedSample) -> Attempt:
        return self._station.make_attempt(sample, live=True)
