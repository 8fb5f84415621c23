"""The surroundings of a simulated subject: its background, and the defects of the optics."""

from typing import Annotated, Literal

from pydantic import Field, ValidationError

from ridgelight_core.models import FrozenModel, convert_validation_error


class _ValidatedModel(FrozenModel):
    def __init__(self, **fields: object) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise convert_validation_error(error, f"invalid {type(self).__name__}") from None


class Background(_ValidatedModel):
    """A Lambertian surface behind the subject.

    Parameters
    ----------
    kind : {"wall", "patches", "clutter", "torso"}
        A uniform plane; a plane with rectangles of different albedo; tilted rectangles at
        depths that differ by up to 150 mm; or a cylinder with folds and stripes.
    albedo : float
        The highest diffuse reflectance. Patterns range down to a quarter of it.
    distance_mm : float, optional
        Depth of the nearest part; by default 1.7 working distances.
    cast_shadows : bool
        Whether the subject's shadow falls on it.
    seed : int
        Seed of the pattern.
    """

    kind: Literal["wall", "patches", "clutter", "torso"] = "wall"
    albedo: Annotated[float, Field(ge=0, le=1)] = 0.7
    distance_mm: Annotated[float | None, Field(ge=50, le=10_000)] = None
    cast_shadows: bool = True
    seed: int = 0


class ImagingDefects(_ValidatedModel):
    """Patterns that are fixed to the rig, and so are common to all subjects.

    Parameters
    ----------
    vignetting : float
        Fraction of the brightness that is lost in the corners of the frame.
    fixed_pattern_noise : float
        Standard deviation of the pixels' gain. Columns vary by half as much.
    window_dirt : float
        Opacity of the smudges on a window halfway between the LEDs and the working distance. They
        dim the view, and cast shadows that move with the LED.
    seed : int
        Seed of the patterns.
    """

    vignetting: Annotated[float, Field(ge=0, le=1)] = 0.0
    fixed_pattern_noise: Annotated[float, Field(ge=0, le=0.2)] = 0.0
    window_dirt: Annotated[float, Field(ge=0, le=1)] = 0.0
    seed: int = 0
