"""The settings that affect a decision. Each recorded session stores them."""

from typing import Annotated

from pydantic import Field, PositiveFloat, field_validator

from ridgelight_core.models import FrozenModel
from ridgelight_recognition.parameters import MethodName
from ridgelight_recognition.traits import FingerName, TraitName


class Settings(FrozenModel):
    """Settings for processing a sample and deciding on it. Immutable, and validated on creation.

    Parameters
    ----------
    trait : {"palm", "knuckle", "ear"}
        The biometric trait in the sample.
    finger : {"forefinger", "middle", "ring", "little"}
        The finger whose knuckle is extracted.
    method : {"default", "snd", "mdcr"}
        The variant of the built-in comparator.
    false_match_rate : float, optional
        Probability that one impostor attempt matches any reference, in (0, 0.1]; 1e-5 by default.
    pixel_mm : float, optional
        Pixel size of a precomputed ROI in mm; by default, the nominal one of `trait`.
    attack_checks : bool
        Whether scans undergo presentation attack detection.
    gate_limits : dict of str to float
        Limits that replace the default ones, by the names that ``gates`` prints, such as
        ``{"tilted": 25, "lights.residual": 0.2}``.
    """

    trait: TraitName = "palm"
    finger: FingerName = "forefinger"
    method: MethodName = "default"
    false_match_rate: Annotated[float, Field(gt=0, le=0.1)] | None = None
    pixel_mm: PositiveFloat | None = None
    attack_checks: bool = True
    gate_limits: dict[str, float] = Field(default={}, exclude_if=lambda limits: not limits)

    def __hash__(self) -> int:
        return hash((self.model_dump_json(exclude={"gate_limits"}), *sorted(self.gate_limits)))

    @field_validator("gate_limits")
    @classmethod
    def _validate_gate_names(cls, limits: dict[str, float]) -> dict[str, float]:
        for name in limits:
            # Deferred, because it loads OpenCV.
            from ridgelight_recognition.gate_names import list_limit_names

            if name not in (known_names := list_limit_names()):
                raise ValueError(f"no limit named {name!r}: choose {', '.join(known_names)}")
        return limits
