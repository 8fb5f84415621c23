"""The description of a rig, as stored in ``rig.toml``: its camera, lights and devices.

Axes: x right, y up, z toward the camera, with the origin at the lens and lengths in mm. A subject
at depth ``d`` lies at ``z = -d``.
"""

from collections import Counter
from collections.abc import Sequence
from importlib import resources
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
import tomli_w
from pydantic import Field, model_validator

from ridgelight_acquisition.camera_model import (
    RADIOMETRIC_FIELDS,
    BoundedFloat,
    BoundedNonNegativeFloat,
    BoundedPositiveFloat,
    CameraModel,
    SensorLevels,
    validate_binning_factor,
)
from ridgelight_acquisition.device_settings import Devices
from ridgelight_acquisition.optics import Optics
from ridgelight_core.array_types import Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.models import FrozenModel
from ridgelight_core.text_io import read_toml

Vector = tuple[BoundedFloat, BoundedFloat, BoundedFloat]
Band = Literal["blue", "green", "white", "red", "infrared"]

BANDS: tuple[Band, ...] = get_args(Band)
"""In ascending order of mean wavelength."""
RIG_FILE_NAME = "rig.toml"
MIN_LIGHT_COUNT = 3
# Of the matrix of light directions. Below it, noise dominates one component of the normals.
_MIN_INVERSE_CONDITION_NUMBER = 0.01
_DEFAULT_LEVELS = SensorLevels()


class Light(FrozenModel):
    """A near LED or a distant light.

    An LED's irradiance is ``intensity * cos(angle off axis) ** beam_exponent / distance ** 2``.

    Parameters
    ----------
    position_mm : (3,) tuple of float, optional
        Position of a near LED. Exactly one of `position_mm` and `direction` is required.
    direction : (3,) tuple of float, optional
        Direction from the subject toward a distant light.
    axis : (3,) tuple of float, optional
        Beam axis. By default it meets the optical axis at the working distance.
    beam_exponent : float
        Exponent of the angular falloff.
    intensity : float
        Relative radiant intensity.
    band : {"white", "blue", "green", "red", "infrared"}
        Spectral band.
    """

    position_mm: Vector | None = None
    direction: Vector | None = None
    axis: Vector | None = None
    beam_exponent: BoundedNonNegativeFloat = 0.0
    intensity: BoundedPositiveFloat = 1.0
    band: Band = "white"

    @model_validator(mode="after")
    def _validate_vectors(self) -> Self:
        if (self.position_mm is None) == (self.direction is None):
            raise ValueError("set either position_mm (a near LED) or direction (a distant light)")
        if any(vector is not None and not any(vector) for vector in (self.direction, self.axis)):
            raise ValueError("direction and axis cannot be [0, 0, 0]")
        return self


class Rig(FrozenModel):
    """The imaging geometry of a scan, and the settings of the devices that capture it.

    Parameters
    ----------
    format : {1}
        Version of the file format.
    working_distance_mm : float, optional
        Typical depth of the subject. Required with near lights.
    pixel_mm : float, optional
        Size of a pixel on the subject, for distant lights without a camera model.
    camera : CameraModel, optional
        Required with near lights.
    lights : tuple of Light
        All near or all distant. The most frequent band is the primary one, which gives the shape.
        It needs at least 3 lights that are not coplanar with the subject. One secondary band is
        allowed; it measures translucency.
    devices : Devices, optional
        Connection and timing settings of the camera and the LED ring.
    optics : Optics, optional
        Physical values of the lens, sensor and LEDs, for simulation.
    sensor : SensorLevels, optional
        The content of a ``[camera]`` table that has only levels and a response, and no lens.
    """

    format: Literal[1] = 1
    working_distance_mm: BoundedPositiveFloat | None = None
    pixel_mm: BoundedPositiveFloat | None = None
    camera: CameraModel | None = None
    lights: Annotated[tuple[Light, ...], Field(min_length=MIN_LIGHT_COUNT)]
    devices: Devices | None = None
    optics: Optics | None = None
    sensor: SensorLevels | None = Field(default=None, exclude_if=lambda levels: levels is None)

    @model_validator(mode="before")
    @classmethod
    def _separate_sensor_levels(cls, content: Any) -> Any:
        camera = content.get("camera") if isinstance(content, dict) else None
        if isinstance(camera, dict) and camera.keys() <= RADIOMETRIC_FIELDS:
            return content | {"camera": None, "sensor": camera}
        return content

    @model_validator(mode="after")
    def _validate_geometry(self) -> Self:
        if len({light.position_mm is None for light in self.lights}) > 1:
            raise ValueError("lights must all be near (position_mm) or all distant (direction)")
        if self.has_near_lights and (self.camera is None or self.working_distance_mm is None):
            raise ValueError(
                "near lights require working_distance_mm, and fx, fy, cx and cy under [camera]"
            )
        directions = self.compute_light_directions()
        if not (directions[:, 2] > 0).any():
            raise ValueError("every light is behind the subject; z points toward the camera")
        if self.has_near_lights:
            reversed_indices = np.flatnonzero((self.compute_light_axes() * directions).sum(1) >= 0)
            if reversed_indices.size:
                raise ValueError(
                    f"axis of light {reversed_indices[0]} points away from the subject, "
                    "which lies at negative z"
                )
        if len({light.band for light in self.lights}) > 2:
            raise ValueError("lights must have at most 2 bands")
        if len(self.primary_indices) < MIN_LIGHT_COUNT:
            raise ValueError(f"at least {MIN_LIGHT_COUNT} lights must have the same band")
        singular_values = np.linalg.svd(directions[self.primary_indices], compute_uv=False)
        if singular_values[2] < _MIN_INVERSE_CONDITION_NUMBER * singular_values[0]:
            raise ValueError("lights are coplanar with the subject, so normals are undetermined")
        return self

    @property
    def levels(self) -> SensorLevels:
        """The white level, black level and response curve, with or without a camera model."""
        return self.camera or self.sensor or _DEFAULT_LEVELS

    def with_levels(self, levels: SensorLevels) -> Self:
        """Return the rig with the white level, black level and response curve of `levels`."""
        fields = levels.model_dump(include=RADIOMETRIC_FIELDS)
        if self.camera:
            return self.model_copy(update={"camera": self.camera.model_copy(update=fields)})
        return self.model_copy(update={"sensor": SensorLevels(**fields)})

    @property
    def has_near_lights(self) -> bool:
        """Whether the lights have positions instead of directions."""
        return self.lights[0].position_mm is not None

    @property
    def primary_indices(self) -> list[int]:
        """Indices of the lights of the most frequent band; in a tie, that of the first light."""
        [(band, _)] = Counter(light.band for light in self.lights).most_common(1)
        return [index for index, light in enumerate(self.lights) if light.band == band]

    @property
    def secondary_indices(self) -> list[int]:
        """Indices of the lights of the other band, if there is one."""
        return sorted(set(range(len(self.lights))) - set(self.primary_indices))

    def get_light_positions(self) -> Float64Array:
        """Return the (N, 3) positions of near lights, in mm."""
        return np.array([light.position_mm for light in self.lights], float)

    def compute_light_directions(self) -> Float64Array:
        """Return (N, 3) unit vectors from the center of the subject to each light."""
        if self.has_near_lights:
            offset = np.array([0.0, 0.0, self.working_distance_mm])
            return _normalize_rows(self.get_light_positions() + offset)
        return _normalize_rows(np.array([light.direction for light in self.lights], float))

    def compute_light_axes(self) -> Float64Array:
        """Return the (N, 3) unit beam axes of the lights."""
        pairs = zip(self.lights, -self.compute_light_directions(), strict=True)
        return _normalize_rows(np.array([light.axis or default for light, default in pairs], float))

    def with_lights(self, indices: Sequence[int]) -> Self:
        """Return the rig with only the lights at the zero-based `indices`, in that order.

        Each light keeps its channel of the ring.
        """
        for index in indices:
            if not (isinstance(index, Integral) and 0 <= index < len(self.lights)):
                raise InputError(f"no light {index}: indices are 0 to {len(self.lights) - 1}")
        if len(set(indices)) < len(indices):
            raise InputError("a light index is selected twice")
        if len(indices) < MIN_LIGHT_COUNT:
            raise InputError(f"select at least {MIN_LIGHT_COUNT} lights, not {len(indices)}")
        lights = [self.lights[index] for index in indices]
        devices = self.devices and self.devices.with_lights(indices, len(self.lights))
        return self.parse({**dict(self), "lights": lights, "devices": devices}, "light selection")

    def binned(self, factor: int) -> Self:
        """Return the rig whose pixels are means of `factor` x `factor` of this one's."""
        validate_binning_factor(factor)
        camera = self.camera and self.camera.binned(factor)
        if camera and 0 in (camera.width, camera.height):
            raise InputError(f"binning factor {factor} exceeds the frame size")
        pixel_mm = self.pixel_mm and self.pixel_mm * factor
        return self.model_copy(update={"camera": camera, "pixel_mm": pixel_mm})

    def to_toml(self) -> str:
        """Serialize the rig as the content of a ``rig.toml``."""
        content = self.model_dump(mode="json", exclude_none=True)
        if sensor := content.pop("sensor", None):
            content.setdefault("camera", sensor)
        return tomli_w.dumps(content)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read and validate a ``rig.toml``, or raise an `InputError` that names the invalid key."""
        return cls.parse(read_toml(Path(path)), path)

    @classmethod
    def reference(cls, name: str = "palm") -> Self:
        """Load the ``"palm"`` or ``"knuckle"`` reference rig, which the simulator renders."""
        if name not in ("palm", "knuckle"):
            raise InputError(f"no reference rig for {name!r}", hint="choose palm or knuckle")
        return cls.load(str(resources.files("ridgelight_acquisition") / "rigs" / f"{name}.toml"))


def _normalize_rows(vectors: Float64Array) -> Float64Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
