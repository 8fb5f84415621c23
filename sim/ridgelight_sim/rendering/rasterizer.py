"""Z-buffer rasterization of a posed height field into a geometry buffer."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_sim.rendering.height_field import FloatArray, Grid, HeightField, Pose

# Plane indices of a GeometryBuffer.
POSITION = 0
NORMAL = 3
DIFFUSE_NORMAL = 6
ALBEDO = 9
SPECULAR = 10
EMISSION = 11
COVERAGE = 12
PLANE_COUNT = 13
# Fraction of the diffuse light that undergoes subsurface scattering (plausible, not measured).
_SCATTERED_FRACTION = 0.6
_NEAR_PLANE_MM = 10.0


@dataclass(frozen=True, eq=False)
class GeometryBuffer:
    """Per-pixel surface attributes (a G-buffer) of the window that starts at (`top`, `left`).

    `planes` has shape (PLANE_COUNT, height, width). It contains the position, the normal and the
    diffuse (subsurface-blurred) normal in rig coordinates, then the albedo, specular reflectance,
    emission and pixel coverage. `landmarks` are (column, row) in the frame.
    """

    top: int
    left: int
    planes: FloatArray
    roughness: float
    landmarks: dict[str, tuple[float, float]]


def project_points(camera: CameraModel, points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Project (..., 3) points in rig coordinates to (column, row, depth).

    The lens model is Brown-Conrady, as in OpenCV. Points behind the near plane or outside the
    monotonic range of the distortion have NaN image coordinates.
    """
    depth = np.where(points[..., 2] < -_NEAR_PLANE_MM, -points[..., 2], np.nan)
    x, y = points[..., 0] / depth, -points[..., 1] / depth
    if camera.distortion:
        k1, k2, p1, p2, k3 = camera.distortion
        r2 = x * x + y * y
        # Beyond its first extremum the polynomial maps points outside the view into the frame.
        is_monotonic = 1 + r2 * (3 * k1 + r2 * (5 * k2 + r2 * 7 * k3)) > 0
        radial = np.where(is_monotonic, 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), np.nan)
        x, y = (
            x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y,
        )
    return np.stack([camera.fx * x + camera.cx, camera.fy * y + camera.cy, depth], axis=-1)


def rasterize_surface(
    surface: HeightField, pose: Pose, camera: CameraModel, shape: tuple[int, int], margin: int = 0
) -> GeometryBuffer:
    """Rasterize `surface` up to `margin` pixels beyond a frame of `shape`."""
    pixel_mm = abs(float(pose.translation[2])) / camera.fx
    surface_points = np.stack(
        np.broadcast_arrays(*surface.body_grid.compute_coordinates(), surface.height), axis=-1
    )
    vertices = project_points(camera, surface_points @ pose.rotation.T + pose.translation)
    vertices[surface.signed_distance < -1.5 * surface.body_grid.pitch - pixel_mm] = np.nan
    visible_vertices = vertices[np.isfinite(vertices[..., 0])]
    limits = np.array(shape[::-1]) + margin
    window_start = np.clip(
        visible_vertices[:, :2].min(0, initial=1e9) - 2, -margin, limits - 2
    ).astype(int)
    window_stop = np.clip(
        visible_vertices[:, :2].max(0, initial=-1e9) + 3, window_start + 2, limits
    ).astype(int)
    (left, top), (width, height) = window_start.tolist(), (window_stop - window_start).tolist()
    vertices[..., :2] -= window_start

    fragments = np.zeros((height, width, 3), np.float32)
    _rasterize_triangles(vertices, surface.signed_distance, -pixel_mm / 2, fragments)
    planes = np.zeros((PLANE_COUNT, height, width), np.float32)
    body_maps = cv2.merge(
        [
            surface.height,
            *_compute_gradients(surface.height, surface.body_grid),
            surface.signed_distance,
        ]
    )
    grids = np.array([surface.body_grid[:3], surface.texture_grid[:3]], float)
    rotation, translation = (np.ascontiguousarray(part, float) for part in pose)
    _interpolate_attributes(
        fragments,
        body_maps,
        _pack_texels(surface, pixel_mm),
        grids,
        rotation,
        translation,
        pixel_mm,
        planes,
    )

    landmarks = {}
    for name, (x, y) in surface.landmarks.items():
        point = (
            rotation @ [x, y, surface.height[surface.body_grid.find_nearest_index(x, y)]]
            + translation
        )
        column, row, _ = project_points(camera, point).tolist()
        landmarks[name] = column, row
    return GeometryBuffer(top, left, planes, surface.roughness, landmarks)


def _compute_gradients(height: FloatArray, grid: Grid) -> tuple[FloatArray, FloatArray]:
    """Return the derivatives of `height` along x and y."""
    scale, border = 0.5 / grid.pitch, cv2.BORDER_REPLICATE
    return (
        cv2.Sobel(height, cv2.CV_32F, 1, 0, ksize=1, scale=scale, borderType=border),
        cv2.Sobel(height, cv2.CV_32F, 0, 1, ksize=1, scale=-scale, borderType=border),
    )


def _pack_texels(surface: HeightField, pixel_mm: float) -> FloatArray:
    """Return (H, W, 8) texels: relief, its gradient, the diffuse gradient and the material."""
    grid, diffuse_relief, albedo = surface.texture_grid, surface.relief, surface.albedo
    if surface.scatter_mm:
        blurred = cv2.GaussianBlur(diffuse_relief, (0, 0), surface.scatter_mm / grid.pitch)
        diffuse_relief = cv2.addWeighted(
            diffuse_relief, 1 - _SCATTERED_FRACTION, blurred, _SCATTERED_FRACTION, 0
        )
    if grid.pitch < 0.7 * pixel_mm:
        albedo = cv2.GaussianBlur(albedo, (0, 0), 0.4 * pixel_mm / grid.pitch)
    emission = np.zeros_like(albedo) if surface.emission is None else surface.emission
    slopes = (*_compute_gradients(surface.relief, grid), *_compute_gradients(diffuse_relief, grid))
    return cv2.merge([surface.relief, *slopes, albedo, surface.specular, emission])


@njit(cache=True, nogil=True, error_model="numpy")
def _rasterize_triangles(
    vertices: NDArray[np.float64],
    signed_distance: FloatArray,
    min_distance: float,
    fragments: FloatArray,
) -> None:
    """Write the inverse depth and body grid coordinates of each pixel's nearest fragment."""
    height, width = fragments.shape[:2]
    for row in range(signed_distance.shape[0] - 1):
        for column in range(signed_distance.shape[1] - 1):
            for triangle in range(2):
                # The triangle of one cell corner and its neighbors along the row and the column.
                r, c, step = row + triangle, column + triangle, 1 - 2 * triangle
                x0, y0 = vertices[r, c, 0], vertices[r, c, 1]
                x1, y1 = vertices[r, c + step, 0] - x0, vertices[r, c + step, 1] - y0
                x2, y2 = vertices[r + step, c, 0] - x0, vertices[r + step, c, 1] - y0
                area = x1 * y2 - x2 * y1
                if not area > 1e-9:
                    continue
                inverse_depth0, inverse_depth1 = 1 / vertices[r, c, 2], 1 / vertices[r, c + step, 2]
                inverse_depth2 = 1 / vertices[r + step, c, 2]
                corner_distance = signed_distance[r, c]
                min_x = max(0, math.ceil(x0 + min(0.0, x1, x2)))
                max_x = min(width - 1, math.floor(x0 + max(0.0, x1, x2)))
                max_y = min(height - 1, math.floor(y0 + max(0.0, y1, y2)))
                for y in range(max(0, math.ceil(y0 + min(0.0, y1, y2))), max_y + 1):
                    for x in range(min_x, max_x + 1):
                        a = ((x - x0) * y2 - (y - y0) * x2) / area
                        b = ((y - y0) * x1 - (x - x0) * y1) / area
                        if min(a, b, 1 - a - b) < -1e-7:
                            continue
                        inverse_depth = (
                            inverse_depth0
                            + a * (inverse_depth1 - inverse_depth0)
                            + b * (inverse_depth2 - inverse_depth0)
                        )
                        a = a * inverse_depth1 / inverse_depth
                        b = b * inverse_depth2 / inverse_depth
                        distance = corner_distance + a * (
                            signed_distance[r, c + step] - corner_distance
                        )
                        distance += b * (signed_distance[r + step, c] - corner_distance)
                        if inverse_depth > fragments[y, x, 0] and distance > min_distance:
                            fragments[y, x, 0] = inverse_depth
                            fragments[y, x, 1], fragments[y, x, 2] = c + step * a, r + step * b


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _sample_bilinear(image: FloatArray, column: float, row: float, result: FloatArray) -> None:
    column = min(max(column, 0.0), image.shape[1] - 1.001)
    row = min(max(row, 0.0), image.shape[0] - 1.001)
    c, r = np.uint32(column), np.uint32(row)
    a, b = np.float32(column - c), np.float32(row - r)
    for k in range(image.shape[2]):
        upper = image[r, c, k] + a * (image[r, c + 1, k] - image[r, c, k])
        lower = image[r + 1, c, k] + a * (image[r + 1, c + 1, k] - image[r + 1, c, k])
        result[k] = upper + b * (lower - upper)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _interpolate_attributes(
    fragments: FloatArray,
    body_maps: FloatArray,
    texels: FloatArray,
    grids: NDArray[np.float64],
    rotation: NDArray[np.float64],
    translation: NDArray[np.float64],
    pixel_mm: float,
    planes: FloatArray,
) -> None:
    """Fill `planes` by sampling the surface maps at `fragments`."""
    body_sample, texel = np.empty(4, np.float32), np.empty(8, np.float32)
    for row in range(fragments.shape[0]):
        for column in range(fragments.shape[1]):
            if fragments[row, column, 0] == 0:
                planes[POSITION + 2, row, column] = -1e4
                continue
            u, v = fragments[row, column, 1], fragments[row, column, 2]
            x, y = grids[0, 0] + u * grids[0, 2], grids[0, 1] - v * grids[0, 2]
            _sample_bilinear(body_maps, u, v, body_sample)
            _sample_bilinear(
                texels, (x - grids[1, 0]) / grids[1, 2], (grids[1, 1] - y) / grids[1, 2], texel
            )
            for k in range(3):
                rotated = rotation[k, 0] * x + rotation[k, 1] * y
                rotated += rotation[k, 2] * (body_sample[0] + texel[0])
                planes[POSITION + k, row, column] = rotated + translation[k]
            for normal_index in range(2):
                dx = body_sample[1] + texel[1 + 2 * normal_index]
                dy = body_sample[2] + texel[2 + 2 * normal_index]
                scale = 1 / math.sqrt(1 + dx * dx + dy * dy)
                for k in range(3):
                    normal = rotation[k, 2] - rotation[k, 0] * dx - rotation[k, 1] * dy
                    planes[NORMAL + 3 * normal_index + k, row, column] = normal * scale
            for k in range(3):
                planes[ALBEDO + k, row, column] = texel[5 + k]
            planes[COVERAGE, row, column] = min(1.0, max(0.0, 0.5 + body_sample[3] / pixel_mm))
