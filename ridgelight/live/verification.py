"""The transaction of a claim: a 1:1 comparison for one presentation."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from ridgelight.live import status_messages
from ridgelight.live.identification import Identification
from ridgelight.live.models import Claim
from ridgelight.live.policy import Policy
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.station.attempts import Attempt
from ridgelight.station.facade import Station
from ridgelight.station.recognizer import NotEnrolledError
from ridgelight_recognition.decision.result import Decision


class Verification(Identification):
    """A `Transaction` that compares with `person_id` only. The controller ends it.

    Attributes
    ----------
    claim : Claim
        What the client was told.
    """

    def __init__(
        self,
        station: Station,
        person_id: str,
        actor: str,
        policy: Policy,
        clock: Callable[[], float],
    ) -> None:
        super().__init__(station, policy.decision_timeout_s, clock)
        self.person_id = person_id
        self.actor = actor
        expiry_time = datetime.now(UTC) + timedelta(seconds=policy.claim_timeout_s)
        self.claim = Claim(id=secrets.token_hex(8), expires=expiry_time)
        self._deadline_s = clock() + policy.claim_timeout_s
        self._scanning_time_s = policy.max_scan_count * policy.positioning_timeout_s

    def is_overdue(self, *, has_hand: bool) -> bool:
        """Return whether the claim must end. A hand that arrived in time may use all its scans."""
        deadline_s = self._deadline_s + (self._scanning_time_s if has_hand else 0)
        return self.is_active and self._clock() > deadline_s

    def _make_attempt(self, sample: ProcessedSample) -> Attempt:
        try:
            return self._station.make_attempt(sample, claimed_id=self.person_id, live=True)
        except NotEnrolledError:  # The person or the hand was removed after the claim.
            detail = {"reason": "not_enrolled", "claimed": True}
            self._station.gallery.log_event("claim_refused", self.person_id, detail)
            return Attempt(Decision("no_match", reason=status_messages.NOT_CLAIMED), None, sample)
