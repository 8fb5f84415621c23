"""The parameters of a simulated presentation: subject, pose and illumination."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from ridgelight_acquisition.rig import BANDS, Rig
from ridgelight_core.errors import InputError
from ridgelight_core.models import FrozenModel
from ridgelight_sim.environment import Background, ImagingDefects
from ridgelight_sim.rendering.camera import compute_frame_shape, get_camera_geometry
from ridgelight_sim.rng import create_rng

FINGERS = ("forefinger", "middle", "ring", "little")
SKIN_TONES = ("very_light", "light", "intermediate", "tan", "brown", "dark")
"""From lightest to darkest. Person ``n`` has tone ``n % 6``."""
ATTACKS = ("print", "curved_print", "screen", "replay")
KINDS = ("live", "patch", "cast", *ATTACKS)
OPAQUE_MATERIALS = ("resin", "plaster", "painted")
CAST_MATERIALS = (*OPAQUE_MATERIALS, "silicone", "tinted_silicone")

_CHOICES_BY_FIELD = {
    "trait": ("palm", "knuckle"),
    "hand": ("right", "left"),
    "finger": FINGERS,
    "kind": KINDS,
    "skin_tone": (*SKIN_TONES, None),
    "light_colour": BANDS,
    "material": CAST_MATERIALS,
}
# The smallest field of view at the working distance that contains a whole hand.
_MIN_WHOLE_HAND_VIEW_MM = 160.0
_Speed = Annotated[float, Field(ge=-1000, le=1000)]


@dataclass(frozen=True)
class Presentation:
    """One presentation of a hand or an attack instrument to the simulated camera.

    A parameter that is None is sampled from a typical range, seeded by `person` and `visit`.
    Setting one parameter does not change the value sampled for another.

    Parameters
    ----------
    person : int
        Seed of the subject. With `hand` and `finger` it determines the creases.
    visit : int
        Seed of the pose, the skin deformation and the ambient light.
    trait : {"palm", "knuckle"}
        Selects the palmar or the dorsal side.
    hand : {"right", "left"}
        The presented hand.
    finger : {"forefinger", "middle", "ring", "little"}
        The finger of a close-up.
    kind : {"live", "patch", "cast", "print", "curved_print", "screen", "replay"}
        A live hand, a skin patch that fills the field of view, or an attack.
    close_up : bool, optional
        Whether a knuckle's `finger` is presented alone. By default, if the field of view is
        smaller than 160 mm.
    tilt_deg : float, optional
        Angle between the planes of the hand and the sensor.
    tilt_direction_deg : float, optional
        Azimuth of the hand's normal, counterclockwise from the image's x axis.
    rotation_deg : float, optional
        Counterclockwise rotation in the image; at 0 the fingers point up.
    distance_mm : float, optional
        Depth of the skin at the palm center or the knuckle.
    offset_mm : (float, float), optional
        Displacement right and up from the optical axis.
    tremor_px : float, optional
        Displacement between consecutive frames.
    defocus_px : float
        Sigma of a Gaussian blur in addition to that of the lens.
    ambient : float, optional
        Ambient light on a white surface, as a fraction of the white level.
    flicker : float, optional
        Modulation depth of the ambient light at twice the mains frequency.
    exposure : float
        Relative exposure; 1 suits the lightest skin at the near end of the working range.
    light_colour : {"white", "blue", "green", "red", "infrared"}
        Color of the rig's white LEDs.
    skin_tone : {"very_light", "light", "intermediate", "tan", "brown", "dark"}, optional
        By default, the tone at index ``person % 6``.
    size : float, optional
        Scale of the hand; 1 is a palm 84 mm wide.
    gloss : float, optional
        Relative specular reflectance: 0 is Lambertian, 1 typical skin and 3 wet skin.
    spread : float, optional
        Finger abduction: 0 is closed and 1 comfortably spread.
    cupping : float, optional
        Curvature of the palm: 0 is flat and 1 deeply cupped.
    stretch : float
        Scale of the skin deformation; 1 is about 0.4 mm between visits.
    ring, sleeve : bool, optional
        Whether the subject wears a finger ring or a sleeve.
    cut_out : bool, optional
        Whether a print is trimmed to the outline of the hand.
    recorded_order : tuple of int, optional
        Order of the lights in the recording that a replay shows.
    photograph : str or Path, optional
        A color photograph of an open palm on a plain background. It replaces the generated outline
        and creases, so `hand`, `spread`, `stretch` and `ring` have no effect.
    relief_scale : float
        Factor on the depth of the creases. At 1, those of a `photograph` have an RMS of 0.075 mm.
    watch : bool
        Whether the subject wears a wristwatch.
    velocity_mm_s : (float, float, float)
        Velocity right, up and towards the camera, from the pose at the first of 60 frames per
        second. It blurs each frame over the rig's exposure time.
    angular_velocity_deg_s : (float, float, float)
        Rotation about the same axes, through the palm center or the knuckle.
    background : Background, optional
        By default, a black backdrop.
    defects : ImagingDefects, optional
        Vignetting, fixed-pattern noise and window dirt; by default none.
    material : {"resin", "plaster", "painted", "silicone", "tinted_silicone"}
        Material of a cast. The first three are opaque: glossy gray, matte gray, and glossy with the
        color of the skin. Silicone scatters every band equally, unless it is tinted to match skin.

    Raises
    ------
    InputError
        If a parameter has the wrong type, is not finite or is out of range.
    """

    person: int = 0
    visit: int = 0
    trait: str = "palm"
    hand: str = "right"
    finger: str = "forefinger"
    kind: str = "live"
    close_up: bool | None = None
    tilt_deg: Annotated[float | None, Field(ge=-75, le=75)] = None
    tilt_direction_deg: float | None = None
    rotation_deg: float | None = None
    distance_mm: Annotated[float | None, Field(ge=50, le=2000)] = None
    offset_mm: tuple[float, float] | None = None
    tremor_px: Annotated[float | None, Field(ge=0, le=200)] = None
    defocus_px: Annotated[float, Field(ge=0, le=50)] = 0.0
    ambient: Annotated[float | None, Field(ge=0, le=100)] = None
    flicker: Annotated[float | None, Field(ge=0, le=1)] = None
    exposure: Annotated[float, Field(ge=0, le=100)] = 1.0
    light_colour: str = "white"
    skin_tone: str | None = None
    size: Annotated[float | None, Field(ge=0.5, le=1.5)] = None
    gloss: Annotated[float | None, Field(ge=0, le=10)] = None
    spread: Annotated[float | None, Field(ge=0, le=1.5)] = None
    cupping: Annotated[float | None, Field(ge=-0.5, le=2)] = None
    stretch: Annotated[float, Field(ge=0, le=5)] = 1.0
    ring: bool | None = None
    sleeve: bool | None = None
    cut_out: bool | None = None
    recorded_order: tuple[int, ...] | None = None
    photograph: str | Path | None = None
    relief_scale: Annotated[float, Field(ge=0, le=5)] = 1.0
    watch: bool = False
    velocity_mm_s: tuple[_Speed, _Speed, _Speed] = (0.0, 0.0, 0.0)
    angular_velocity_deg_s: tuple[_Speed, _Speed, _Speed] = (0.0, 0.0, 0.0)
    background: Background | None = None
    defects: ImagingDefects | None = None
    material: str = "resin"

    def __post_init__(self) -> None:
        vars(self).update(_SCHEMA.parse(vars(self), "invalid presentation"))
        if self.photograph is not None and (self.trait != "palm" or self.kind == "patch"):
            raise InputError("invalid presentation: photograph requires a whole palm")


# A separate schema, so that errors name positional arguments too and the choices stay typed as str.
_FIELD_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Presentation)} | {
    name: Literal[choices] for name, choices in _CHOICES_BY_FIELD.items()
}
_SCHEMA = create_model("PresentationSchema", __base__=FrozenModel, **_FIELD_TYPES)


class ResolvedPresentation(Presentation):
    """A presentation whose unspecified parameters have been sampled."""

    close_up: bool
    tilt_deg: float
    tilt_direction_deg: float
    rotation_deg: float
    distance_mm: float
    offset_mm: tuple[float, float]
    tremor_px: float
    ambient: float
    flicker: float
    skin_tone: str
    size: float
    gloss: float
    spread: float
    cupping: float


def resolve_presentation(presentation: Presentation, rig: Rig) -> ResolvedPresentation:
    """Sample the parameters of `presentation` that are None, within the ranges that suit `rig`."""
    camera, working_distance_mm = get_camera_geometry(rig)
    height, width = compute_frame_shape(camera)
    view_mm = min(height, width) * working_distance_mm / camera.fx
    close_up = presentation.trait == "knuckle" and (
        view_mm < _MIN_WHOLE_HAND_VIEW_MM
        if presentation.close_up is None
        else presentation.close_up
    )
    person = presentation.person
    subject_rng = create_rng("person", person)
    visit_rng = create_rng(
        "visit", person, presentation.visit, presentation.hand, presentation.finger
    )
    # Every value is sampled, so that specifying one does not shift the random sequence.
    sampled: dict[str, Any] = {
        "skin_tone": SKIN_TONES[person % len(SKIN_TONES)],
        # Adult palms are about 70 to 98 mm wide.
        "size": min(1.17, max(0.84, create_rng("size", person).normal(1, 0.07))),
        "gloss": subject_rng.uniform(0.7, 1.4) * visit_rng.uniform(0.85, 1.2),
        "ring": bool(subject_rng.random() < 0.2),
        "tilt_deg": visit_rng.uniform(0, 10),
        "tilt_direction_deg": visit_rng.uniform(0, 360),
        "rotation_deg": visit_rng.uniform(-20, 20) - 90 * close_up,
        "distance_mm": working_distance_mm * visit_rng.uniform(0.94, 1.06),
        "offset_mm": tuple((view_mm * visit_rng.uniform(-0.035, 0.035, 2)).tolist()),
        "tremor_px": visit_rng.uniform(0, 1) * width / 1280,
        "ambient": visit_rng.uniform(0.005, 0.06),
        "flicker": visit_rng.uniform(0, 0.25),
        "spread": visit_rng.uniform(0.6, 1.1),
        "cupping": subject_rng.uniform(0.05, 0.25) + visit_rng.uniform(0, 0.2),
        "sleeve": bool(visit_rng.random() < 0.3),
        "cut_out": bool(visit_rng.random() < 0.5),
    }
    specified = {name: value for name, value in vars(presentation).items() if value is not None}
    specified["close_up"] = close_up
    return ResolvedPresentation(**(sampled | specified))
