"""Values that a live station publishes. Field names are JSON keys of the HTTP API."""

from datetime import datetime
from typing import Literal, Self

from pydantic import ConfigDict

from ridgelight.gallery.models import Sample
from ridgelight.settings import Settings
from ridgelight_core.models import FrozenModel
from ridgelight_recognition.decision.result import Outcome
from ridgelight_recognition.traits import FingerName

Phase = Literal["starting", "ready", "placing", "scanning", "result", "withdraw", "paused", "fault"]
Component = Literal["rig", "gallery", "station"]
Mode = Literal["identify", "verify"]
Access = Literal["pending", "granted", "denied", "undelivered"]
RigTraitName = Literal["palm", "knuckle"]


class ApiModel(FrozenModel):
    """Base class of API schemas. A ``title`` replaces the class name in the OpenAPI document."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class BiometricInstance(ApiModel, title="Part"):
    """One palm or knuckle."""

    trait: RigTraitName = "palm"
    hand: Literal["left", "right"] | None = None
    """Null accepts either hand."""
    finger: FingerName = "forefinger"

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Return the instance, of either hand, that `settings` capture."""
        return cls.model_validate(settings.model_dump(include={"trait", "finger"}))

    def is_comparable_with(self, other: BiometricInstance | Sample) -> bool:
        """Return whether `other` has the same trait and, for a knuckle, may be the same finger."""
        is_same_finger = self.trait == "palm" or other.finger in (None, self.finger)
        return other.trait == self.trait and is_same_finger

    def __str__(self) -> str:
        finger = self.finger if self.finger == "forefinger" else f"{self.finger} finger"
        label = "palm" if self.trait == "palm" else f"{finger} knuckle"
        return f"{self.hand} {label}" if self.hand else label


class Status(ApiModel):
    """The state that the kiosk displays. A door controller must not act on it."""

    phase: Phase
    message: str
    """Instruction for the person at the rig."""
    outcome: Outcome | None = None
    """Set while the phase is `result`."""
    identity: str | None = None
    """Name of the matched person."""
    enrolling: str | None = None
    """The sample that the running enrollment expects next."""
    hand: bool = False
    """Whether a presentation is in progress."""
    frame: int = 0
    """Number of previews since the start."""
    scans: int = 0
    """Number of scans since the start."""
    access: Access | None = None
    """The OSDP controller's answer, which outranks `outcome`. Set while the phase is `result`."""
    awaiting_claim: bool = False
    """Whether a hand needs a claim before it is scanned."""
    paused: bool = False
    """Whether the lockout after failed attempts is in force, in any phase."""

    @property
    def is_healthy(self) -> bool:
        """Whether the station has started and has no fault."""
        return self.phase not in ("starting", "fault")

    @property
    def is_deciding(self) -> bool:
        """Whether a new presentation would get a decision."""
        return self.is_healthy and not self.paused and not self.enrolling


class LiveDecision(ApiModel):
    """The single decision on one presentation at the rig."""

    id: str
    """Unique to this decision."""
    time: datetime
    expires: datetime
    """Do not act on the decision after this time."""
    decision: Outcome
    identity: str | None
    person: str | None
    """ID of the matched person, which a rename does not change."""
    trait: str
    simulated: bool
    """Whether the rig is simulated."""
    station: str
    actor: str
    """The client that made the claim, or else `rig`."""
    claim: str | None = None
    """ID of the claim that was verified; null for an identification."""
    suspected_fake: bool = False
    """Whether presentation attack detection rejected the hand. The decision is then `retake`."""


class Claim(ApiModel):
    """A pending request to compare the next hand with one person."""

    id: str
    """The `claim` of the resulting decision."""
    expires: datetime
    """The hand must arrive before this time."""


class Fault(ApiModel):
    """A failure of one component."""

    part: Component
    cause: str
    time: datetime
    """Start of the outage."""
