"""The table of advice for the person at the rig. It is interface text, in plain English."""

from enum import Enum

from ridgelight_core.limit_check import Bound, Limit, LimitCheck

_SHOW_SKIN = "show the bare {trait} again"


class Advice(Enum):
    """The cause of a failed check, and the instruction that corrects it."""

    NO_PALM = "No hand found", "show your open palm to the camera"
    NO_FINGER = "No hand found", "show the back of a straight finger or open hand to the camera"
    OUT_OF_FRAME = "Out of frame", "move your hand to the middle"
    FINGERS_CLOSED = "Fingers closed", "spread your fingers"
    UNCLEAR_OUTLINE = (
        "The hand's outline is unclear",
        "hold your open hand flat, with nothing touching it or close behind it",
    )
    AMBIENT = (
        "Too much ambient light, or a glowing screen",
        "shade the station from windows and lamps, and present a bare hand",
    )
    DARK = "Too dark", "move your hand closer; if this persists, the exposure is too short"
    CLIPPED = "Clipped by too much light", "move your hand back a little, and dry it if it is wet"
    MOVED = "Moved", "hold your hand still until the lights stop"
    TOO_NEAR = "Too near", "move your hand away from the camera"
    TOO_FAR = "Too far", "move your hand closer to the camera"
    TOO_LARGE = "Too large for a palm or finger", "show one bare hand, with its fingers apart"
    TILTED = "Too tilted", "hold your hand flat, facing the camera"
    BLURRED = "Blurred", "hold still at the usual distance; if this persists, focus the lens"
    COVERED = "Part of the skin cannot be seen", "open your hand flat and uncover it"
    NOISY = (
        "The creases are too faint against the noise",
        "hold still, a little closer; if this persists, clean the window or lengthen the exposure",
    )
    LIGHTS_FAILED = "Too few LEDs work", "{lights} must be repaired"

    # Presentation attack detection.
    FLAT_ARTIFACT = (
        "Not a live hand",
        "the surface is flat, like a print or a screen; present a bare hand",
    )
    OPAQUE_ARTIFACT = (
        "Not a live hand",
        "the surface is opaque, like a cast or a glove; present a bare hand",
    )
    UNVERIFIED_SKIN = (
        "The skin cannot be told from a cast",
        "hold still, a little closer; if this persists, the camera needs a higher resolution",
    )
    INCONSISTENT_SHADING = (
        "The frames do not answer the lights",
        "present a bare hand, away from flickering light",
    )

    # Texture of any ROI.
    TOO_STEEP = "the region is far steeper than skin", "is its depth in mm?"
    LOW_COVERAGE = "too little relief (too much of the region is flat or hidden)", _SHOW_SKIN
    TOO_SMOOTH = "too little relief (the region is too smooth)", _SHOW_SKIN
    PERIODIC = "too little relief (the region shows only a regular pattern)", _SHOW_SKIN
    NOISE = "too little relief (the region shows only noise)", _SHOW_SKIN

    # Texture of an ROI that is to be enrolled.
    PARTLY_FLAT = "too little relief to enrol (part of the region is flat or hidden)", _SHOW_SKIN
    PARTLY_PERIODIC = (
        "too little relief to enrol (a regular pattern lies over the region)",
        _SHOW_SKIN,
    )
    SYMMETRIC = (
        "too little relief to enrol (the region is as symmetric as a made object)",
        _SHOW_SKIN,
    )

    # Comparison with the gallery.
    AMBIGUOUS = "two enrolled people fit about equally well", "try again"
    FIXED_PATTERN = (
        "The scan shares a fixed pattern with an enrolled one",
        "move your hand a little; if this persists, the window needs cleaning",
    )

    def __init__(self, cause: str, instruction: str) -> None:
        self.cause = cause
        self.text = f"{cause}: {instruction}"

    def create_limit(self, name: str, bound: Bound, limit: float, unit: str) -> Limit:
        """Return a limit whose checks give this advice. `name` is ``gate`` or ``gate.feature``."""
        gate, _, feature = name.partition(".")
        return Limit(gate, bound, limit, unit, self.text, self.cause, feature)

    def create_failure(self, gate: str, **fields: str) -> LimitCheck:
        """Return a failed check without a limit. `fields` fill the placeholders of the text."""
        return LimitCheck(gate, False, self.text.format(**fields), label=self.cause)
