"""Integration of a normal map to depth, in an orthographic or perspective view."""

from dataclasses import dataclass

import cv2
import numpy as np

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.integration.bilateral import (
    has_false_discontinuities,
    integrate_bilateral,
)
from ridgelight_reconstruction.integration.frankot_chellappa import integrate_frankot_chellappa
from ridgelight_reconstruction.integration.inpainting import align_components, fill_nearest
from ridgelight_reconstruction.integration.masked_poisson import integrate_masked_poisson
from ridgelight_reconstruction.rays import compute_view_rays

INTEGRATORS = ("auto", "frankot-chellappa", "masked", "bilateral")


@dataclass(frozen=True)
class IntegrationParameters:
    """Parameters of integration. The values are empirical."""

    # Fractions of the image up to which invalid pixels are inpainted: per hole, and in total.
    max_hole_fraction: float = 0.005
    max_total_hole_fraction: float = 0.05
    # Bound on the log of depth over distance, which prevents overflow.
    max_log_depth: int = 20


PARAMETERS = IntegrationParameters()


def integrate(
    normals: Float32Array,
    mask: BoolArray | None = None,
    *,
    method: str = "auto",
    camera: CameraModel | None = None,
    pixel_size: float = 1.0,
    distance: float | None = None,
    initial_depth: Float32Array | None = None,
) -> Float32Array:
    """Integrate a normal map to a depth map.

    Parameters
    ----------
    normals : (H, W, 3) ndarray
        Unit vectors; x right, y up, z toward the camera.
    mask : (H, W) ndarray of bool, optional
        Valid pixels. Elsewhere the normals are ignored and the depth is extrapolated.
    method : {"auto", "frankot-chellappa", "masked", "bilateral"}
        "frankot-chellappa" suits a full rectangle, "masked" solves the Poisson equation inside
        `mask`, and "bilateral" also preserves depth discontinuities. "auto" is the first if `mask`
        has only small holes, else the last, unless it tears the depth where normals are smooth.
    camera : CameraModel, optional
        Intrinsics for a perspective view. Without them the view is orthographic.
    pixel_size : float
        Size of one pixel on the subject, in the unit of the result.
    distance : float, optional
        Median depth over `mask` in a perspective view; by default that implied by `pixel_size`.
    initial_depth : (H, W) ndarray, optional
        An earlier result for the same view, as the initial estimate of "masked".

    Returns
    -------
    (H, W) ndarray of float32
        Depth; larger is farther. In an orthographic view its mean over `mask` is zero.

    Raises
    ------
    InputError
        If `method` is unknown, a shape is wrong, or a normal inside `mask` is not finite.
    """
    validate_integrator(method)
    normals, mask = _validate_input(normals, mask)
    if not mask.any():
        return np.full(
            mask.shape, (distance or camera.fx * pixel_size) if camera else 0, np.float32
        )
    if camera:
        normals = convert_to_orthographic(normals, camera)
    if method in ("auto", "frankot-chellappa") and not has_boundary(mask):
        depth = integrate_frankot_chellappa(normals if mask.all() else fill_nearest(normals, mask))
    elif method == "frankot-chellappa":
        depth = integrate_frankot_chellappa(normals * mask[..., None])
    else:
        if initial_depth is not None:
            initial_depth = np.asarray(
                np.log(initial_depth / initial_depth.mean()) * camera.fx
                if camera
                else initial_depth / pixel_size,
                np.float32,
            )
        depth = _integrate_masked_region(normals, mask, method, initial_depth)
    if camera is None:
        depth -= depth.mean() if mask.all() else depth[mask].mean()
        depth *= pixel_size
        return depth
    valid_depths = depth[mask]
    valid_depths.partition(valid_depths.size // 2)
    depth -= valid_depths[valid_depths.size // 2]
    depth /= camera.fx
    depth.clip(-PARAMETERS.max_log_depth, PARAMETERS.max_log_depth, out=depth)
    np.exp(depth, out=depth)
    depth *= distance or camera.fx * pixel_size
    return depth


def validate_integrator(method: str) -> None:
    """Raise `InputError` unless `method` is one of `INTEGRATORS`."""
    if method not in INTEGRATORS:
        raise InputError(f"there is no integrator {method!r}: choose {', '.join(INTEGRATORS)}")


def has_boundary(mask: BoolArray) -> bool:
    """Return whether `mask` excludes more than a few small holes."""
    invalid_count = mask.size - np.count_nonzero(mask)
    if (
        invalid_count <= PARAMETERS.max_hole_fraction * mask.size
        or invalid_count > PARAMETERS.max_total_hole_fraction * mask.size
    ):
        return bool(invalid_count > PARAMETERS.max_total_hole_fraction * mask.size)
    holes = cv2.connectedComponentsWithStats((~mask).view(np.uint8))[2][1:]
    return bool(holes[:, cv2.CC_STAT_AREA].max() > PARAMETERS.max_hole_fraction * mask.size)


def _validate_input(
    normals: Float32Array, mask: BoolArray | None
) -> tuple[Float32Array, BoolArray]:
    normals = np.asarray(normals, np.float32)
    if normals.ndim != 3 or normals.shape[2] != 3 or not normals.size:
        raise InputError(f"normals must be rows x columns x 3, not {normals.shape}")
    mask = np.ones(normals.shape[:2], bool) if mask is None else np.ascontiguousarray(mask, bool)
    if mask.shape != normals.shape[:2]:
        raise InputError(f"the mask is {mask.shape} but the normals are {normals.shape[:2]}")
    if not np.isfinite(normals).all():
        if not np.isfinite(normals[mask]).all():
            raise InputError("the normals hold NaN or infinite values inside the mask")
        normals = np.where(mask[..., None], normals, np.float32(0))
    return normals, mask


def convert_to_orthographic(normals: Float32Array, camera: CameraModel) -> Float32Array:
    """Return the normals of the orthographic surface ``fx * log(depth)``."""
    # A point is depth * (x, y, -1), so d log(depth) = (nx dx + ny dy) / (nz - nx x - ny y).
    x, y = compute_view_rays(camera, normals.shape)
    nx, ny, nz = cv2.split(normals)
    # Stored as planes, because the integrators read one component at a time.
    orthographic = np.empty((3, *x.shape), np.float32).transpose(1, 2, 0)
    orthographic[..., 2] = nz - nx * x - ny * y
    if camera.distortion and min(x.shape) > 1:
        orthographic[..., 0] = camera.fx * (
            nx * np.gradient(x, axis=1) + ny * np.gradient(y, axis=1)
        )
        orthographic[..., 1] = -camera.fx * (
            nx * np.gradient(x, axis=0) + ny * np.gradient(y, axis=0)
        )
    else:
        orthographic[..., 0], orthographic[..., 1] = nx, ny * (camera.fx / camera.fy)
    return orthographic


def _integrate_masked_region(
    normals: Float32Array, mask: BoolArray, method: str, initial_depth: Float32Array | None
) -> Float32Array:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    bounding_box = np.s_[top : top + height, left : left + width]
    cropped_mask = np.ascontiguousarray(mask[bounding_box])
    if method != "masked":
        depth = integrate_bilateral(normals[bounding_box], cropped_mask).copy()
    if method == "masked" or (
        method == "auto" and has_false_discontinuities(depth, normals[bounding_box], cropped_mask)
    ):
        depth = integrate_masked_poisson(
            normals[bounding_box],
            cropped_mask,
            None if initial_depth is None else initial_depth[bounding_box],
        ).copy()
    align_components(depth, cropped_mask)
    margins = top, mask.shape[0] - top - height, left, mask.shape[1] - left - width
    return cv2.copyMakeBorder(fill_nearest(depth, cropped_mask), *margins, cv2.BORDER_REPLICATE)
