"""Height fields, their sampling grids and their poses.

In the coordinates of a height field, x points right, y up and z out of the surface, in mm.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
"""Single precision at run time; NumPy's stubs widen the type of mixed arithmetic."""


class Grid(NamedTuple):
    """A regular grid with spacing `pitch` mm from (`left`, `top`); rows run downward."""

    left: float
    top: float
    pitch: float
    shape: tuple[int, int]

    @classmethod
    def from_bounds(
        cls, left: float, right: float, bottom: float, top: float, pitch: float
    ) -> Self:
        """Return the smallest grid with spacing `pitch` that covers the bounds."""
        shape = int(np.ceil((top - bottom) / pitch)) + 1, int(np.ceil((right - left) / pitch)) + 1
        return cls(float(left), float(top), float(pitch), shape)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top, in mm."""
        height, width = ((count - 1) * self.pitch for count in self.shape)
        return self.left, self.left + width, self.top - height, self.top

    def compute_coordinates(self) -> tuple[FloatArray, FloatArray]:
        """Return x as a row and y as a column, which broadcast to `shape`."""
        rows, columns = (np.arange(count, dtype=np.float32) * self.pitch for count in self.shape)
        return (self.left + columns)[None, :], (self.top - rows)[:, None]

    def find_nearest_index(self, x: float, y: float) -> tuple[int, int]:
        """Return the row and column of the sample nearest to (`x`, `y`)."""
        row, column = round((self.top - y) / self.pitch), round((x - self.left) / self.pitch)
        return min(max(row, 0), self.shape[0] - 1), min(max(column, 0), self.shape[1] - 1)

    def mirror(self) -> Self:
        """Return the reflection about x = 0."""
        return self._replace(left=-self.bounds[1])


@dataclass(frozen=True, eq=False)
class HeightField:
    """A surface with a smooth body on a coarse grid and its detail on a fine grid.

    Attributes
    ----------
    body_grid : Grid
        Grid of `height` and `signed_distance`.
    height : ndarray
        Height of the body towards the viewer, in mm.
    signed_distance : ndarray
        Distance to the outline in mm; negative outside.
    texture_grid : Grid
        Grid of `relief`, `albedo`, `specular` and `emission`.
    relief : ndarray
        Fine height added to `height`, in mm.
    albedo : ndarray
        Diffuse reflectance.
    specular : ndarray
        Specular reflectance at normal incidence; about 0.03 for skin.
    roughness : float
        GGX alpha.
    scatter_mm : float
        Sigma of the Gaussian blur that models subsurface scattering.
    emission : ndarray or None
        Emitted light as a fraction of the white level.
    landmarks : dict
        Named (x, y) points.
    """

    body_grid: Grid
    height: FloatArray
    signed_distance: FloatArray
    texture_grid: Grid
    relief: FloatArray
    albedo: FloatArray
    specular: FloatArray
    roughness: float = 0.4
    scatter_mm: float = 0.0
    emission: FloatArray | None = None
    landmarks: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def from_albedo(cls, albedo: NDArray[Any], pitch: float, specular: float = 0.0) -> Self:
        """Return a plane centered on the origin with the `albedo` map, at `pitch` mm per pixel."""
        albedo = np.ascontiguousarray(albedo, np.float32)
        half_height, half_width = (count * pitch / 2 for count in albedo.shape)
        texture_grid = Grid(pitch / 2 - half_width, half_height - pitch / 2, pitch, albedo.shape)
        body_grid = Grid.from_bounds(
            -half_width - 2, half_width + 2, -half_height - 2, half_height + 2, 2
        )
        x, y = body_grid.compute_coordinates()
        signed_distance = np.minimum(half_width - abs(x), half_height - abs(y))
        relief, specular_map = np.zeros_like(albedo), np.full_like(albedo, specular)
        return cls(
            body_grid,
            np.zeros_like(signed_distance),
            signed_distance,
            texture_grid,
            relief,
            albedo,
            specular_map,
        )

    def mirror(self) -> Self:
        """Return the reflection about x = 0."""
        map_names = ("height", "signed_distance", "relief", "albedo", "specular", "emission")
        flipped: dict[str, Any] = {
            name: np.ascontiguousarray(values[:, ::-1])
            for name in map_names
            if (values := getattr(self, name)) is not None
        }
        landmarks = {name: (-x, y) for name, (x, y) in self.landmarks.items()}
        grids: dict[str, Any] = {
            "body_grid": self.body_grid.mirror(),
            "texture_grid": self.texture_grid.mirror(),
        }
        return replace(self, landmarks=landmarks, **grids, **flipped)


class Pose(NamedTuple):
    """The rigid transform ``rotation @ p + translation`` from surface to rig coordinates."""

    rotation: NDArray[np.float64]
    translation: NDArray[np.float64]

    @classmethod
    def from_angles(
        cls,
        distance_mm: float,
        tilt_deg: float = 0.0,
        tilt_direction_deg: float = 0.0,
        rotation_deg: float = 0.0,
        offset_mm: tuple[float, float] = (0.0, 0.0),
    ) -> Self:
        """Return the pose with these parameters, which are defined as in `Presentation`."""
        cos, sin = np.cos(np.radians(tilt_deg)), np.sin(np.radians(tilt_deg))
        tilt = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        rotation = (
            _create_z_rotation(tilt_direction_deg)
            @ tilt
            @ _create_z_rotation(rotation_deg - tilt_direction_deg)
        )
        return cls(rotation, np.array([*offset_mm, -distance_mm], float))


def _create_z_rotation(degrees: float) -> NDArray[np.float64]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
