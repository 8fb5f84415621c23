"""The result that the kiosk displays for a limited time."""

from collections.abc import Callable
from typing import NamedTuple

from ridgelight.live import status_messages
from ridgelight.live.models import Access, LiveDecision, Status


class _Result(NamedTuple):
    status: Status
    expiry_s: float
    decision_id: str | None


class ResultDisplay:
    """Holds the last result for `duration_s`."""

    def __init__(self, duration_s: float, clock: Callable[[], float]) -> None:
        self._duration_s = duration_s
        self._clock = clock
        self._result: _Result | None = None

    @property
    def status(self) -> Status | None:
        """The status to display, unless it has expired."""
        result = self._result
        return result.status if result and self._clock() < result.expiry_s else None

    def show_retake(self, advice: str) -> None:
        """Display the rejection of a sample that has no decision."""
        self._set_result(Status(phase="result", message=advice, outcome="retake"), None)

    def show_decision(self, decision: LiveDecision, reason: str) -> None:
        """Display `decision`. `reason` is the message of a retake."""
        messages = (
            status_messages.BY_CLAIM_OUTCOME if decision.claim else status_messages.BY_OUTCOME
        )
        status = Status(
            phase="result",
            message=messages.get(decision.decision, reason),
            outcome=decision.decision,
            identity=decision.identity,
        )
        self._set_result(status, decision.id)

    def show_access(self, access: Access, decision: LiveDecision | None) -> None:
        """Display the door controller's answer, unless `decision` has been cleared or replaced."""
        fields = {"message": status_messages.BY_ACCESS[access], "access": access}
        if decision is None:
            self._set_result(Status.model_validate({"phase": "result", **fields}), None)
        elif (result := self._result) and result.decision_id == decision.id:
            self._set_result(result.status.model_copy(update=fields), decision.id)

    def clear_result(self) -> None:
        """Remove the result, and with it the name."""
        self._result = None

    def _set_result(self, status: Status, decision_id: str | None) -> None:
        self._result = _Result(status, self._clock() + self._duration_s, decision_id)
