"""Tracking of one presentation, from the first preview that shows a hand until its withdrawal."""

import math
from dataclasses import dataclass

from ridgelight.pipeline.capture_feedback import CaptureFeedback


@dataclass(frozen=True)
class TrackingParameters:
    """Limits of presentation tracking. They are design choices, tested on simulated hands."""

    max_steady_displacement: float = 0.015
    """Movement of a steady hand between previews, as a fraction of the frame width."""
    min_steady_preview_count: int = 2
    """Consecutive steady previews that trigger a scan."""
    min_absent_preview_count: int = 3
    """Consecutive empty previews that end a presentation; one missed detection must not."""
    retake_delay_fraction: float = 0.25
    """Time to read and follow retake advice, as a fraction of the positioning timeout."""


class PresentationTracker:
    """Determines from successive previews when to scan a hand, and when it has been withdrawn.

    Attributes
    ----------
    positioning_start_s : float
        Clock time of the arrival or of the last retake.
    retake_count : int
        Number of scans that have been rejected.
    preview_advice, retake_advice : str or None
        Instruction from the last preview, and from the last rejected scan.
    blocking_reason : str or None
        Why the hand is not being scanned, until its first scan.
    """

    def __init__(self, now_s: float, parameters: TrackingParameters | None = None) -> None:
        self.positioning_start_s = now_s
        self.retake_count = 0
        self.preview_advice: str | None = None
        self.retake_advice: str | None = None
        self.blocking_reason: str | None = None
        self._parameters = parameters or TrackingParameters()
        self._center: tuple[float, float] | None = None
        self._steady_preview_count = 0
        self._absent_preview_count = 0

    @property
    def is_withdrawn(self) -> bool:
        """Whether the hand has left the rig."""
        return self._absent_preview_count >= self._parameters.min_absent_preview_count

    def add_preview(self, feedback: CaptureFeedback, frame_width_px: int) -> None:
        """Update the state with the analysis of the next preview."""
        center = feedback.center if feedback.present else None
        max_displacement_px = self._parameters.max_steady_displacement * frame_width_px
        is_steady = (
            center is not None
            and self._center is not None
            and math.dist(center, self._center) <= max_displacement_px
            and not feedback.advice
        )
        self._steady_preview_count = self._steady_preview_count + 1 if is_steady else 0
        self._absent_preview_count = 0 if feedback.present else self._absent_preview_count + 1
        self._center = center
        self.preview_advice = feedback.advice if feedback.present else None

    def is_scan_due(self, now_s: float, timeout_s: float) -> bool:
        """Return whether the hand is steady, or has been in view for `timeout_s`."""
        if self._absent_preview_count:
            return False
        elapsed_s = now_s - self.positioning_start_s
        delay_s = self._parameters.retake_delay_fraction * timeout_s if self.retake_count else 0
        is_steady = self._steady_preview_count >= self._parameters.min_steady_preview_count
        return (is_steady and elapsed_s >= delay_s) or elapsed_s >= timeout_s

    def register_retake(self, advice: str, now_s: float) -> None:
        """Restart positioning after a rejected scan."""
        self.retake_count += 1
        self.retake_advice = advice
        self.positioning_start_s = now_s
        self._steady_preview_count = 0
