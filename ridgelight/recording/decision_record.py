"""The metadata that a recorded session stores about its decision."""

import hashlib
from typing import Any, Literal

from ridgelight.settings import Settings
from ridgelight_core.models import FrozenModel
from ridgelight_recognition.decision.result import Outcome
from ridgelight_recognition.roi import Roi


class DecisionRecord(FrozenModel):
    """The ``decision`` object of ``session.json``. It holds opaque subject ids, never names.

    Attributes
    ----------
    claim : str or None
        Id of the subject who was claimed or enrolled.
    identity : str or None
        Id of the subject who matched.
    version : str
        Ridgelight's version.
    gallery, revision : str, int
        Id and revision of the gallery.
    thresholds : dict or None
        The thresholds fitted to the gallery at that revision, if any.
    region : str or None
        Result of `compute_roi_fingerprint`.
    """

    action: Literal["enroll", "verify", "identify"]
    claim: str | None = None
    decision: Outcome | None = None
    identity: str | None = None
    score: float | None = None
    threshold: float | None = None
    reason: str = ""
    version: str
    settings: Settings
    gallery: str
    revision: int
    thresholds: dict[str, Any] | None = None
    region: str | None = None


def compute_roi_fingerprint(roi: Roi | None) -> str | None:
    """Return a hash of the depth of `roi`, by which replay detects a change in ROI extraction."""
    return hashlib.sha256(roi.depth.tobytes()).hexdigest()[:16] if roi else None
