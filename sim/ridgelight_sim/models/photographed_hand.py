"""A height field derived from a photograph of an open palm.

The outline, the creases and their changes between photographs are real. The shape is inflated from
the outline, and the relief is the band-passed log intensity, so neither is a measurement.
"""

from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from ridgelight_core.array_types import BoolArray, Float64Array, UInt8Array
from ridgelight_core.errors import InputError
from ridgelight_core.image_io import read_photograph
from ridgelight_sim.models.skin_reflectance import SCATTER_MM, SKIN_SPECULAR, compute_skin_albedo
from ridgelight_sim.presentation import ResolvedPresentation
from ridgelight_sim.rendering.height_field import FloatArray, Grid, HeightField
from ridgelight_sim.rng import create_rng

# All values are plausible choices, not measurements.
_MAX_IMAGE_SIDE_PX = 1600
_MIN_REDNESS_CONTRAST = 8  # between skin and background, in 8-bit levels of Cr
_OUTLINE_LEVEL = 0.35  # of that contrast; skin is darker at the outline
_MAX_HOLE_AREA = 0.001  # of the hand's area
_MIN_PALM_RADIUS_PX = 30
_MIN_FINGER_AREA = 0.5  # squared palm radii
_PALM_RADIUS_MM = 43.0  # of the inscribed circle
_HAND_BOUNDS_MM = -125.0, 125.0, 165.0  # left, right, top
_BODY_PITCH_MM = 0.6
_EDGE_WIDTH_MM, _EDGE_HEIGHT_MM = 10.0, 8.0
_HOLLOW_DEPTH_MM, _HOLLOW_SIGMA_MM = 16.0, 24.0  # at a cupping of 1
_RELIEF_SIGMAS_MM = 0.75, 4.0
_RELIEF_RMS_MM = 0.075
_RELIEF_CLIP_SIGMA_COUNT = 5
_PIGMENT_EXPONENT = 0.5  # share of the photograph's log contrast that becomes albedo
_PIGMENT_SIGMA_MM = 15.0


def create_photographed_surface(
    presentation: ResolvedPresentation, path: Path, pitch: float, extent: float
) -> HeightField:
    """Return the hand in the photograph at `path`, at size 1 with its fingers up.

    The origin is the palm center. `pitch` is the texture pitch, and `extent` the distance to which
    the forearm is extended, both in mm.

    Raises
    ------
    InputError
        If the file is unreadable, or shows no hand against a background of another hue.
    """
    photograph = read_photograph(path)
    if (scale := _MAX_IMAGE_SIDE_PX / max(photograph.shape)) < 1:
        photograph = cv2.resize(photograph, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    mask = _segment_skin(photograph)
    if (surface_to_image := _locate_palm(mask)) is None:
        raise InputError(
            f"{path}: no hand found",
            hint="provide a color photograph of an open palm on a plain background unlike skin",
        )

    def resample(image: FloatArray, grid: Grid) -> FloatArray:
        grid_to_surface = [[grid.pitch, 0, grid.left], [0, -grid.pitch, grid.top], [0, 0, 1]]
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, grid.shape[::-1]
        # The replicated border extends the forearm.
        transform = surface_to_image @ np.array(grid_to_surface)
        return cv2.warpAffine(image, transform, size, None, flags, cv2.BORDER_REPLICATE)

    left, right, top = _HAND_BOUNDS_MM
    body_grid = Grid.from_bounds(left, right, -max(extent, 90), top, _BODY_PITCH_MM)
    texture_grid = Grid.from_bounds(*body_grid.bounds, pitch)
    height, signed_distance = _inflate_outline(
        resample(mask.astype(np.float32), body_grid) > 0.5, body_grid, presentation.cupping
    )
    relief, pigment = (
        resample(image, texture_grid)
        for image in _decompose_texture(photograph, mask, surface_to_image)
    )
    return HeightField(
        body_grid,
        height,
        signed_distance,
        texture_grid,
        relief,
        pigment * compute_skin_albedo("palm", presentation.skin_tone, presentation.light_colour),
        np.full(texture_grid.shape, SKIN_SPECULAR * presentation.gloss, np.float32),
        create_rng("roughness", presentation.person).uniform(0.24, 0.42),
        SCATTER_MM[presentation.light_colour],
        landmarks={"palm_centre": (0.0, 0.0)},
    )


def _segment_skin(photograph: UInt8Array) -> UInt8Array:
    """Return the largest component that is redder than the rest, without holes; or all zeros."""
    redness = cv2.GaussianBlur(cv2.cvtColor(photograph, cv2.COLOR_RGB2YCrCb)[..., 1], (0, 0), 1)
    mask = cv2.threshold(redness, 0, 1, cv2.THRESH_OTSU)[1]
    background_level = cv2.mean(redness, 1 - mask)[0]
    contrast = cv2.mean(redness, mask)[0] - background_level
    if mask.all() or contrast < _MIN_REDNESS_CONTRAST:
        return np.zeros_like(mask)
    mask = (redness > background_level + _OUTLINE_LEVEL * contrast).astype(np.uint8)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    largest_mask = labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
    # A hole is a highlight or a crease, unless it is as large as a gap between touching fingers.
    holes, _ = ndimage.label(~largest_mask)
    is_small = np.bincount(holes.ravel()) < _MAX_HOLE_AREA * largest_mask.sum()
    return np.asarray(largest_mask | is_small[holes], np.uint8)


def _locate_palm(mask: UInt8Array) -> Float64Array | None:
    """Return the 2 x 3 similarity from surface mm to image pixels; None without fingers."""
    distances = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    _, radius, _, center = cv2.minMaxLoc(distances)
    if radius < _MIN_PALM_RADIUS_PX:
        return None
    # Fingers are what a morphological opening with a disk of 0.4 palm radii removes.
    core_distances = cv2.distanceTransform(np.uint8(distances < 0.4 * radius), cv2.DIST_L2, 5)
    finger_points = np.argwhere((core_distances > 0.5 * radius) & (mask > 0))[:, ::-1]
    if len(finger_points) < _MIN_FINGER_AREA * radius**2:
        return None
    up = np.median(finger_points, axis=0) - center
    up *= radius / _PALM_RADIUS_MM / np.linalg.norm(up)
    return np.column_stack([[-up[1], up[0]], up, center])


def _inflate_outline(mask: BoolArray, grid: Grid, cupping: float) -> tuple[FloatArray, FloatArray]:
    """Return the height and the signed distance of a body with an elliptic edge and a hollow."""
    inside, outside = (
        cv2.distanceTransform(np.uint8(part), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        for part in (mask, ~mask)
    )
    signed_distance = grid.pitch * cv2.GaussianBlur(inside - outside - mask + 0.5, (0, 0), 1.2)
    edge_fraction = np.clip(1 - signed_distance / _EDGE_WIDTH_MM, 0, 1)
    height = cv2.GaussianBlur(_EDGE_HEIGHT_MM * np.sqrt(1 - edge_fraction**2), (0, 0), 0.7)
    x, y = grid.compute_coordinates()
    height -= cupping * _HOLLOW_DEPTH_MM * np.exp(-(x * x + y * y) / (2 * _HOLLOW_SIGMA_MM**2))
    return height - height[grid.find_nearest_index(0, 0)], signed_distance


def _decompose_texture(
    photograph: UInt8Array, mask: UInt8Array, surface_to_image: Float64Array
) -> tuple[FloatArray, FloatArray]:
    """Return the relief in mm and the relative albedo, in the photograph's pixels."""
    px_per_mm = float(np.hypot(*surface_to_image[:, 0]))
    weight = cv2.erode(mask, np.ones((5, 5), np.uint8)).astype(np.float32)
    log_intensity = np.log(photograph[..., 1].astype(np.float32) + 8)

    def blur_skin(sigma_mm: float) -> FloatArray:
        # A triangular kernel of equal variance is much faster than a Gaussian at large sigmas.
        size = (2 * round(2.45 * sigma_mm * px_per_mm) + 1,) * 2
        total, count = (cv2.stackBlur(image, size) for image in (log_intensity * weight, weight))
        return np.asarray(total / np.maximum(count, 1e-3))

    fine, coarse = map(blur_skin, _RELIEF_SIGMAS_MM)
    taper = np.clip(2 * cv2.GaussianBlur(weight, (0, 0), px_per_mm) - 1, 0, 1)
    relief = (fine - coarse) * taper
    column, row = surface_to_image[:, 2].astype(int)
    half_side = int(0.7 * _PALM_RADIUS_MM * px_per_mm)
    palm = relief[row - half_side : row + half_side, column - half_side : column + half_side]
    relief /= max(float(palm.std()), 1e-3)
    relief = _RELIEF_RMS_MM * relief.clip(-_RELIEF_CLIP_SIGMA_COUNT, _RELIEF_CLIP_SIGMA_COUNT)
    log_pigment = (log_intensity - blur_skin(_PIGMENT_SIGMA_MM)) * taper
    return relief, np.exp(_PIGMENT_EXPONENT * log_pigment)
