"""A simulated subject, who presents a hand at the simulated rig and follows the prompts."""

import random
from typing import Annotated, Literal

from pydantic import Field

from ridgelight.live.controller import LiveController
from ridgelight.live.enrollment_session import EnrollmentSession
from ridgelight.live.models import ApiModel, Status
from ridgelight_sim.devices import SimulatedRig
from ridgelight_sim.presentation import Presentation

# Impostors take seeds from this value upward, so that none of them can be requested by number.
_PERSON_COUNT = 1_000_000
# Previews before withdrawal: after a completed presentation, and after an undetected one.
_DWELL_PREVIEW_COUNT = 8
_UNDETECTED_PREVIEW_COUNT = 6


class PresentationRequest(ApiModel, title="Caller"):
    """The hand or attack instrument to present at the simulated rig."""

    subject: Literal["person", "stranger", "print", "curved_print", "screen", "nobody"] = "person"
    """A print or a screen shows the hand of `person`. Each `stranger` is a new random person."""
    person: Annotated[int, Field(ge=0, lt=_PERSON_COUNT)] = 0
    hand: Literal["left", "right"] = "right"
    """Ignored if the running enrollment specifies a hand."""
    stay: bool = False
    """Keep the hand in view after the decision."""


class SimulatedSubject:
    """Drives the scene of `rig`. Subscribe `handle_status` to the statuses of `controller`.

    Only that method changes the scene, so every change falls between two steps of the live loop.
    """

    def __init__(self, rig: SimulatedRig, controller: LiveController) -> None:
        self.rig = rig
        self._controller = controller
        # A list of at most one item, because its operations are atomic across threads.
        self._pending_requests: list[PresentationRequest] = []
        self._request = PresentationRequest(subject="nobody")
        self._enrollment: EnrollmentSession | None = None
        self._person_seed = 0
        self._remaining_preview_count = 0

    def submit_request(self, request: PresentationRequest) -> None:
        """Withdraw the current hand, and present `request` once the loop has detected that."""
        self._pending_requests[:] = [request]

    def handle_status(self, status: Status) -> None:
        """Present, hold or withdraw the hand in response to `status`."""
        if status.phase in ("scanning", "fault"):
            return
        if self._remaining_preview_count:
            self._update_dwell_time(status)
        elif not status.hand:
            if self._pending_requests:
                self._request = self._pending_requests.pop()
                self._person_seed = self._request.person
                if self._request.subject == "stranger":
                    self._person_seed = _PERSON_COUNT + random.randrange(2**40)
                self._enrollment = self._controller.enrollment
                self._present_hand()
            elif status.enrolling and self._enrollment is self._controller.enrollment:
                self._present_hand()

    def _update_dwell_time(self, status: Status) -> None:
        if self._pending_requests:
            self._remaining_preview_count = 0
        elif status.phase == "placing" or (self._request.stay and not status.enrolling):
            self._remaining_preview_count = 1 if status.enrolling else _DWELL_PREVIEW_COUNT
        else:
            self._remaining_preview_count -= 1
        if not self._remaining_preview_count:
            self.rig.present(None)

    def _present_hand(self) -> None:
        request, instance = self._request, self._controller.transaction.instance
        if request.subject == "nobody":
            return
        self.rig.present(
            Presentation(
                person=self._person_seed,
                visit=random.randrange(2**31),
                trait=instance.trait,
                finger=instance.finger,
                hand=instance.hand or request.hand,
                kind="live" if request.subject in ("person", "stranger") else request.subject,
            )
        )
        self._remaining_preview_count = _UNDETECTED_PREVIEW_COUNT
