"""The intrinsic and radiometric parameters of a camera."""

from collections.abc import Callable
from numbers import Integral
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from ridgelight_core.errors import InputError
from ridgelight_core.limits import MAX_IMAGE_PIXELS
from ridgelight_core.models import FrozenModel

SATURATION_FRACTION = 0.998
"""Fraction of the white level from which a sample is saturated; sensors flatten just below it."""
RADIOMETRIC_FIELDS = {"white_level", "black_level", "response"}

# The bounds keep squares and reciprocals within the range of float32.
BoundedFloat = Annotated[float, Field(ge=-1e12, le=1e12)]
BoundedPositiveFloat = Annotated[float, Field(ge=1e-12, le=1e12)]
BoundedNonNegativeFloat = Annotated[float, Field(ge=0, le=1e12)]
_SideLength = Annotated[int, Field(gt=0, le=MAX_IMAGE_PIXELS)]


class SensorLevels(FrozenModel):
    """The radiometric part of `CameraModel`, which is all that distant lights need."""

    white_level: BoundedPositiveFloat | None = None
    black_level: BoundedNonNegativeFloat = 0.0
    response: Literal["linear", "srgb"] | BoundedPositiveFloat | None = None

    @field_validator("response", mode="wrap")
    @classmethod
    def _validate_response(cls, value: object, validate: Callable[[object], object]) -> object:
        try:
            return validate(value.strip().lower() if isinstance(value, str) else value)
        except ValidationError:
            raise ValueError(
                f'should be "linear", "srgb" or a gamma such as 2.2, not {value!r:.40}'
            ) from None

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        if self.white_level is not None and self.black_level >= self.white_level:
            raise ValueError(
                f"black_level {self.black_level:g} must be below white_level {self.white_level:g}"
            )
        return self

    @property
    def is_nonlinear(self) -> bool:
        """Whether `response` declares counts that are not proportional to irradiance."""
        return self.response not in (None, "linear", 1.0)


class CameraModel(SensorLevels):
    """A pinhole camera with Brown-Conrady distortion, in pixels of the delivered frame.

    Parameters
    ----------
    fx, fy : float
        Focal lengths in pixels.
    cx, cy : float
        Principal point in pixels. (0, 0) is the center of the top left pixel.
    white_level : float, optional
        Count at which the sensor saturates. By default the maximum of the frames' data type.
    black_level : float
        Count without light. It must be below `white_level`.
    width, height : int, optional
        Frame size in pixels. If given, frames are checked against it.
    distortion : tuple of float, optional
        OpenCV's ``(k1, k2, p1, p2, k3)``.
    response : {"linear", "srgb"} or float, optional
        Response curve, by name or as a gamma. By default linear, or inferred from image files.
    """

    fx: BoundedPositiveFloat
    fy: BoundedPositiveFloat
    cx: BoundedFloat
    cy: BoundedFloat
    width: _SideLength | None = None
    height: _SideLength | None = None
    distortion: (
        tuple[BoundedFloat, BoundedFloat, BoundedFloat, BoundedFloat, BoundedFloat] | None
    ) = None

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        if self.width and self.height and self.width * self.height > MAX_IMAGE_PIXELS:
            raise ValueError(
                f"width x height {self.width} x {self.height} exceeds the limit of "
                f"{MAX_IMAGE_PIXELS:,} pixels"
            )
        return self

    def crop_window(self, top: int, left: int, height: int, width: int) -> Self:
        """Return the camera whose frame is the given window of this one's, in pixels."""
        window = {"cx": self.cx - left, "cy": self.cy - top, "height": height, "width": width}
        return self.model_copy(update=window)

    def binned(self, factor: int) -> Self:
        """Return the camera whose pixels are means of `factor` x `factor` of this one's."""
        validate_binning_factor(factor)
        return self.model_copy(
            update={
                "fx": self.fx / factor,
                "fy": self.fy / factor,
                "cx": (self.cx + 0.5) / factor - 0.5,
                "cy": (self.cy + 0.5) / factor - 0.5,
                "width": self.width and self.width // factor,
                "height": self.height and self.height // factor,
            }
        )


def validate_binning_factor(factor: object) -> None:
    """Raise `InputError` unless `factor` is a positive integer."""
    if not isinstance(factor, Integral) or int(factor) < 1:
        raise InputError(f"binning factor must be a positive integer, not {factor!r}")
