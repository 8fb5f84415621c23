"""The result of a verification or an identification."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["match", "no_match", "retake"]


@dataclass(frozen=True)
class Decision:
    """The result of a verification (1:1) or an identification (1:N).

    Attributes
    ----------
    decision : {"match", "no_match", "retake"}
        The outcome.
    identity : str or None
        The matched identity; None for any other outcome.
    score : float or None
        Distance to the best candidate; smaller means more similar. None for a retake.
    reason : str
        Explanation for the person at the rig; for a retake, the instruction. It contains no name.
    threshold : float or None
        Maximum score that matches in this attempt.
    gate : str or None
        For a retake, the name of the failed check.
    sample : int or None
        Sample ID of the reference that gave `score`.
    """

    decision: Outcome
    identity: str | None = None
    score: float | None = None
    reason: str = ""
    threshold: float | None = None
    gate: str | None = None
    sample: int | None = None
