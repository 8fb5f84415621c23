"""The curl and the outline of a normal map, which reveal its axes and whether it is a surface.

The slopes of a surface have no curl, and its normals point outward at an occluding outline.
Mirrored or rotated axes violate the first; a rotation by 180 degrees violates only the second.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_reconstruction.integration.depth import convert_to_orthographic


@dataclass(frozen=True)
class IntegrabilityParameters:
    """Parameters of the curl and outline tests. The values are empirical."""

    # The subject is binned to about these many pixels per side, from fine to coarse relief.
    sides_px: tuple[int, ...] = (160, 40, 16)
    # Binning aliases a periodic relief into curl. A central patch of this side is not binned, and
    # overrules the other scales if it has at most this fraction of the curl that they suggest.
    patch_side_px: int = 128
    max_patch_curl_ratio: float = 0.4
    min_cell_count: int = 50
    # Steeper normals are excluded from the curl, because their slopes are noisy.
    min_normal_z: float = 0.3
    # Added to every curl, in slope per side of the subject, so that a plane favors no axes.
    curl_floor: float = 0.02
    # Other axes are preferred if they reduce the curl to this fraction.
    max_curl_ratio: float = 0.6
    # They are not if they increase it by this factor at any scale.
    max_contrary_ratio: float = 1.3
    # A symmetric relief fits several axes; one reversed axis is preferred within this ratio.
    mirror_preference: float = 0.05
    # Step of the rotations that are tried; a smaller one is a calibration error.
    rotation_step_deg: int = 15
    # Mean outward component of the normals at an occluding outline.
    min_outline_component: float = 0.4
    # Fraction of the subject's perimeter that must lie inside the image.
    min_outline_fraction: float = 0.5
    # A smaller curl, in slope per side of the subject, does not distort the depth noticeably.
    max_absolute_curl: float = 0.5


PARAMETERS = IntegrabilityParameters()


class AxisTransform(NamedTuple):
    """A negation of y if `is_mirrored`, followed by a counterclockwise rotation about z."""

    is_mirrored: bool = False
    rotation_deg: int = 0

    @property
    def matrix(self) -> Float64Array:
        """The (2, 2) matrix that acts on (x, y)."""
        angle = np.radians(self.rotation_deg)
        cosine, sine = np.round([np.cos(angle), np.sin(angle)], 12)
        return np.array([[cosine, -sine], [sine, cosine]]) * (1, -1 if self.is_mirrored else 1)

    def format_correction(self) -> str:
        """Return the transform as an instruction."""
        if self in _INSTRUCTIONS:
            return _INSTRUCTIONS[self]
        rotation = f"rotate them by {self.rotation_deg} degrees counterclockwise about z"
        return f"negate y and {rotation}" if self.is_mirrored else rotation


IDENTITY, NEGATE_X = AxisTransform(), AxisTransform(True, 180)
NEGATE_Y, NEGATE_XY = AxisTransform(True, 0), AxisTransform(False, 180)
# Their curls are the divergence and the two shears of the slopes.
_OTHER_DERIVATIVES = AxisTransform(False, 90), NEGATE_Y, AxisTransform(True, 90)
_INSTRUCTIONS = {
    NEGATE_X: "negate x",
    NEGATE_Y: "negate y",
    NEGATE_XY: "negate x and y",
    AxisTransform(True, 90): "swap x and y",
    AxisTransform(True, 270): "swap and negate x and y",
}


class Integrability:
    """The curl and the outline of (H, W, 3) `normals` in `mask`, under any `AxisTransform`."""

    def __init__(
        self, normals: Float32Array, mask: BoolArray, camera: CameraModel | None = None
    ) -> None:
        self._jacobians: list[Float64Array] = []
        self._patch_jacobians = np.zeros((2, 2, 0))
        self._outline_moments = np.zeros((2, 2))
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        if min(width, height) < 2:
            return
        side = PARAMETERS.patch_side_px
        row, column = top + max(0, height - side) // 2, left + max(0, width - side) // 2
        patch = np.s_[row : row + side, column : column + side]
        vectors = normals[patch]
        if camera:
            vectors = convert_to_orthographic(
                vectors, camera.crop_window(row, column, *vectors.shape[:2])
            )
        self._patch_jacobians = _compute_slope_jacobians(vectors, mask[patch])
        # The margin keeps an outline at the bounding box apart from the border of the image.
        margin = 2 + round(2 * np.sqrt(width * height) / PARAMETERS.sides_px[0])
        region = np.s_[
            max(0, top - margin) : top + height + margin,
            max(0, left - margin) : left + width + margin,
        ]
        normals, coverage = normals[region], mask[region].astype(np.float32)
        camera = camera and camera.crop_window(region[0].start, region[1].start, *coverage.shape)
        for side_px in PARAMETERS.sides_px:
            step = max(1, round(np.sqrt(coverage.sum()) / side_px))
            if step > min(coverage.shape):
                break
            normals, coverage = _bin_array(normals, step), _bin_array(coverage, step)
            camera = camera and camera.binned(step)
            vectors = convert_to_orthographic(normals, camera) if camera else normals
            self._jacobians.append(_compute_slope_jacobians(vectors, coverage > 0.99))
            if side_px == PARAMETERS.sides_px[0]:
                self._outline_moments = _compute_outline_moments(normals, coverage > 0.99)
        self._jacobians = [
            jacobians
            for jacobians in self._jacobians
            if jacobians.shape[2] >= PARAMETERS.min_cell_count
        ]

    def compute_curl(self, transform: AxisTransform = IDENTITY) -> Float64Array:
        """Return the mean absolute curl at each scale, in slope per side of the subject."""
        return np.array([_compute_mean_curl(scale, transform) for scale in self._jacobians])

    def compute_relative_curl(self) -> Float64Array:
        """Return the curl at each scale, over the mean of the other three slope derivatives."""
        others = np.mean([self.compute_curl(transform) for transform in _OTHER_DERIVATIVES], axis=0)
        return self.compute_curl() / (others + PARAMETERS.curl_floor)

    def is_integrable(self, max_relative_curl: float) -> bool:
        """Return whether the curl is small at any scale, or cannot be measured."""
        is_large = self.compute_curl() > PARAMETERS.max_absolute_curl
        is_large &= self.compute_relative_curl() > max_relative_curl
        return not (is_large.size and is_large.all()) or self._is_overruled(*_OTHER_DERIVATIVES)

    def find_correction(self) -> tuple[AxisTransform, ...]:
        """Return the transforms that make the normals a surface's.

        Returns
        -------
        tuple of AxisTransform
            `IDENTITY` alone unless the evidence contradicts it. Two transforms, which give a
            relief and its inverse, if there is no occluding outline to select one.
        """
        best = self._find_min_curl_transform()
        candidates = (best, best._replace(rotation_deg=best.rotation_deg + 180))
        if best == IDENTITY and not self._has_outward_outline(IDENTITY):
            # A paraboloid has no curl even if it is mirrored.
            negations = (NEGATE_XY, NEGATE_X, NEGATE_Y)
            return tuple(filter(self._has_outward_outline, negations))[:1] or (IDENTITY,)
        return tuple(filter(self._has_outward_outline, candidates)) or candidates

    def _find_min_curl_transform(self) -> AxisTransform:
        if not self._jacobians:
            return IDENTITY
        initial_curl = self.compute_curl() + PARAMETERS.curl_floor
        ratios = {
            transform: _combine_ratios(
                (self.compute_curl(transform) + PARAMETERS.curl_floor) / initial_curl
            )
            for is_mirrored in (False, True)
            for rotation_deg in range(0, 180, PARAMETERS.rotation_step_deg)
            for transform in [AxisTransform(is_mirrored, rotation_deg)]
        }
        best = min(ratios, key=ratios.__getitem__)
        max_ratio = min(ratios[best] + PARAMETERS.mirror_preference, PARAMETERS.max_curl_ratio)
        best = NEGATE_Y if ratios[NEGATE_Y] < max_ratio else best
        return best if ratios[best] < max_ratio and not self._is_overruled(best) else IDENTITY

    def _is_overruled(self, *transforms: AxisTransform) -> bool:
        """Return whether the unbinned patch has far less curl as it is than under `transforms`."""
        if self._patch_jacobians.shape[2] < PARAMETERS.min_cell_count:
            return False
        curl, *others = (
            _compute_mean_curl(self._patch_jacobians, transform) + PARAMETERS.curl_floor
            for transform in (IDENTITY, *transforms)
        )
        return bool(curl < PARAMETERS.max_patch_curl_ratio * np.mean(others))

    def _has_outward_outline(self, transform: AxisTransform) -> bool:
        component = np.trace(transform.matrix @ self._outline_moments)
        return bool(component > PARAMETERS.min_outline_component)


def _compute_mean_curl(jacobians: Float64Array, transform: AxisTransform) -> float:
    x_row, y_row = transform.matrix
    return float(abs(x_row @ jacobians[:, 1] - y_row @ jacobians[:, 0]).mean())


def _combine_ratios(ratios: Float64Array) -> float:
    """Return the lowest curl ratio among the scales, unless another scale contradicts it."""
    return float(ratios.min() if ratios.max() < PARAMETERS.max_contrary_ratio else ratios.max())


def _bin_array(array: Float32Array, step: int) -> Float32Array:
    row_count, column_count = array.shape[0] // step, array.shape[1] // step
    cropped = array[: row_count * step, : column_count * step]
    return cv2.resize(cropped, (column_count, row_count), interpolation=cv2.INTER_AREA)


def _compute_slope_jacobians(normals: Float32Array, mask: BoolArray) -> Float64Array:
    """Return the (2, 2, P) derivatives of (nx, ny) / nz along (x, y), in cells of 2 x 2 pixels."""
    mask = mask & (normals[..., 2] > PARAMETERS.min_normal_z)
    cell_mask = mask[1:, 1:] & mask[:-1, :-1] & mask[1:, :-1] & mask[:-1, 1:]
    normal_z = np.maximum(normals[..., 2], PARAMETERS.min_normal_z)
    slopes = np.moveaxis(normals[..., :2], 2, 0) / normal_z
    along_x = np.diff(slopes[:, 1:] + slopes[:, :-1], axis=2)[:, cell_mask]
    along_y = -np.diff(slopes[:, :, 1:] + slopes[:, :, :-1], axis=1)[:, cell_mask]
    # The weight converts a change of slope to about that of the normal.
    weights = normal_z[1:, 1:][cell_mask] ** 2 * np.sqrt(cell_mask.sum()) / 2
    return np.stack([along_x, along_y], axis=1) * weights


def _compute_outline_moments(normals: Float32Array, mask: BoolArray) -> Float64Array:
    """Return the mean outer product of (nx, ny) and the outline's outward direction, or zeros."""
    kernel, mask_image = np.ones((3, 3), np.uint8), mask.view(np.uint8)
    # Holes are mostly shadows and highlights, whose edges occlude nothing.
    contours = cv2.findContours(mask_image, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    mask_image = cv2.drawContours(mask_image.copy(), contours, -1, 1, cv2.FILLED)
    outline = mask & (cv2.erode(mask_image, kernel) == 0)
    perimeter = mask & (cv2.erode(mask_image, kernel, borderValue=0) == 0)
    if outline.sum() <= PARAMETERS.min_outline_fraction * perimeter.sum():
        return np.zeros((2, 2))
    smoothed = cv2.GaussianBlur(mask_image.astype(np.float32), (0, 0), 1.5)
    outward = np.stack([-cv2.Scharr(smoothed, -1, 1, 0), cv2.Scharr(smoothed, -1, 0, 1)], 2)[
        outline
    ]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-9
    return np.asarray(normals[outline][:, :2].T @ outward / len(outward), float)
