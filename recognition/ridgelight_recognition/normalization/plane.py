"""Projection between frame pixels and 3D points, and the plane in which an ROI lies.

3D points are in camera coordinates: x right, y up, z towards the camera.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import Float64Array
from ridgelight_recognition.normalization.windows import rasterize_polygon
from ridgelight_reconstruction.surface import Surface


@dataclass(frozen=True)
class PlaneParameters:
    """Parameters of projection and plane fitting, chosen for numerical stability."""

    orthographic_focal_length_px: float = 2e4  # approximates a parallel projection
    depth_stride_px: int = 4  # subsampling for the median depth
    min_foreshortening: float = 0.3  # cosine; bounds the weight of a grazing pixel
    min_incidence: float = 0.1  # cosine; bounds the depth of a grazing intersection


PLANE_PARAMETERS = PlaneParameters()


@dataclass(frozen=True)
class Projection:
    """A pinhole camera with Brown-Conrady distortion.

    Attributes
    ----------
    camera : CameraModel
        Intrinsics of the full frame.
    depth_offset : float
        Added to a surface's depth to give the distance along the optical axis.
    """

    camera: CameraModel
    depth_offset: float = 0.0

    def compute_rays(self, pixels: Float64Array) -> Float64Array:
        """Back-project (N, 2) pixels to (N, 3) points at depth 1."""
        camera = self.camera
        normalized = (pixels - [camera.cx, camera.cy]) / [camera.fx, camera.fy]
        if camera.distortion:
            distortion = np.array(camera.distortion)
            normalized = cv2.undistortPoints(normalized[:, None], np.eye(3), distortion)[:, 0]
        return np.column_stack([normalized[:, 0], -normalized[:, 1], -np.ones(len(normalized))])

    def project_points(self, points: NDArray[Any]) -> NDArray[Any]:
        """Project (3, ...) points to (2, ...) columns and rows."""
        # cv2.projectPoints would also compute a Jacobian for every pixel of an ROI.
        camera = self.camera
        x, y = -points[0] / points[2], points[1] / points[2]
        if camera.distortion:
            k1, k2, p1, p2, k3 = camera.distortion
            r2 = x * x + y * y
            gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
            x, y = x * gain + p2 * r2, y * gain + p1 * r2
        return np.stack([camera.fx * x + camera.cx, camera.fy * y + camera.cy])


def create_projection(
    rig: Rig, surface: Surface, parameters: PlaneParameters = PLANE_PARAMETERS
) -> Projection:
    """Return the rig's perspective projection, or a parallel one if the distance is unknown."""
    if rig.camera and surface.distance_mm:
        return Projection(rig.camera)
    focal_length, stride = parameters.orthographic_focal_length_px, parameters.depth_stride_px
    distance = focal_length * (surface.pixel_mm or 1.0) / surface.window.step
    camera = CameraModel(fx=focal_length, fy=focal_length, cx=0, cy=0)
    return Projection(camera, distance - float(np.median(surface.depth[::stride, ::stride])))


@dataclass(frozen=True, eq=False)
class Plane:
    """A plane through `point`, whose unit `normal` faces the camera.

    Plane coordinates have their origin at `point`, and run right and down like those of the frame.
    """

    point: Float64Array
    normal: Float64Array

    @property
    def tilt_deg(self) -> float:
        """Angle between the plane and the sensor."""
        return float(np.degrees(np.arccos(np.clip(self.normal[2], -1, 1))))

    def intersect_rays(
        self, projection: Projection, pixels: Float64Array, depth_behind: float = 0.0
    ) -> Float64Array:
        """Return the (N, 2) plane coordinates of `pixels` that lie `depth_behind` the plane."""
        rays = projection.compute_rays(pixels)
        incidence = np.minimum(rays @ self.normal, -PLANE_PARAMETERS.min_incidence)
        depths = (self.point @ self.normal - depth_behind) / incidence
        return np.asarray((rays * depths[:, None] - self.point) @ self._axes.T)

    def convert_to_3d(self, coordinates: Float64Array) -> Float64Array:
        """Convert (N, 2) plane coordinates to (N, 3) points."""
        return np.asarray(self.point + coordinates @ self._axes)

    @cached_property
    def _axes(self) -> Float64Array:
        right = np.array([self.normal[2], 0, -self.normal[0]])
        right /= max(float(np.linalg.norm(right)), 1e-9)
        return np.array([right, np.cross(right, self.normal)])


def fit_plane(
    surface: Surface,
    projection: Projection,
    corners: Float64Array,
    parameters: PlaneParameters = PLANE_PARAMETERS,
) -> Plane | None:
    """Return the mean plane of `surface` within `corners`, or None if no pixel there is valid."""
    mask = rasterize_polygon(corners, surface.window) & surface.mask
    if not mask.any():
        return None
    ray = projection.compute_rays(corners.mean(0, keepdims=True))[0]
    normals = surface.normals[mask]
    # Each normal is weighted by surface area, which foreshortening reduces in the image.
    normal = 1 / np.maximum(-normals @ ray, parameters.min_foreshortening) @ normals
    depth = float(surface.depth[mask].mean()) + projection.depth_offset
    return Plane(ray * depth, normal / np.linalg.norm(normal))
