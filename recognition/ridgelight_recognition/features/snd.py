"""Surface Normal Direction (SND) codes (Cheng and Kumar, IJCB 2020).

A *code byte* holds the four directions of one pixel: bit ``k`` is set if direction ``k + 1`` is
unambiguous, and bit ``k + 4`` if it is convex.
"""

from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import UInt8Array
from ridgelight_core.errors import InputError

CONCAVE, AMBIGUOUS, CONVEX = 1, 2, 3


def snd_codes(normals: NDArray[Any]) -> NDArray[np.int8]:
    """Compute Surface Normal Direction codes (Cheng and Kumar, IJCB 2020, equations 1 to 17).

    Parameters
    ----------
    normals : (H, W, 3) ndarray
        Unit normals, with x to the right, y up and z toward the camera.

    Returns
    -------
    (H, W, 4) ndarray of int8
        1 (concave), 2 (ambiguous) or 3 (convex) along the rows, the columns, the diagonal from the
        top left and the diagonal from the top right. A dome is convex in all four directions.
        Border pixels are ambiguous.

    Raises
    ------
    InputError
        If `normals` has another shape, or is smaller than 3 x 3.
    """
    bits = compute_code_bytes(split_planes(normals))[..., None] >> np.arange(4, dtype=np.uint8)
    codes = np.where(bits & 0x01, np.where(bits & 0x10, CONVEX, CONCAVE), AMBIGUOUS)
    return codes.astype(np.int8)


def compute_code_bytes(normal_planes: NDArray[Any], min_difference: float = 0.0) -> UInt8Array:
    """Return the (H, W) code bytes of (3, H, W) normals.

    A code is ambiguous unless the normals of its two neighbors differ by over `min_difference`.
    """
    codes = np.zeros(normal_planes.shape[1:], np.uint8)
    threshold = normal_planes.dtype.type(min_difference)
    _encode_pixels(normal_planes.reshape(3, -1), codes.shape[1], threshold, codes.reshape(-1))
    codes[:, 0] = codes[:, -1] = 0
    return codes


def split_planes(normals: NDArray[Any]) -> NDArray[Any]:
    """Convert (H, W, 3) normals to contiguous (3, H, W) planes of float32 or float64."""
    if normals.ndim != 3 or normals.shape[2] != 3 or min(normals.shape[:2]) < 3:
        raise InputError(f"SND needs H x W x 3 normals, not an array of shape {normals.shape}")
    dtype = np.float64 if normals.dtype == np.float64 else np.float32
    return np.ascontiguousarray(normals.transpose(2, 0, 1), dtype)


def rotate_vector_field(planes: NDArray[Any], angle_deg: float) -> NDArray[Any]:
    """Rotate a (C, H, W) vector field counterclockwise. Planes 0 and 1 are its x and y."""
    if not angle_deg:
        return planes
    rotated = np.empty_like(planes)
    for target, source in zip(rotated, planes, strict=True):
        target[:] = rotate_image(source, angle_deg)
    cos, sin = float(np.cos(np.radians(angle_deg))), float(np.sin(np.radians(angle_deg)))
    x, y = rotated[0], rotated[1]
    rotated[0], rotated[1] = cos * x - sin * y, sin * x + cos * y
    return rotated


def rotate_image(image: NDArray[Any], angle_deg: float) -> NDArray[Any]:
    """Rotate `image` counterclockwise about its center, with zero padding."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle_deg, 1)
    return cv2.warpAffine(image, matrix, (width, height))


@njit(cache=True, nogil=True, error_model="numpy")
def _encode_pixels(
    normals: NDArray[Any], width: int, min_difference: float, codes: UInt8Array
) -> None:
    """Set the bits of the flattened `codes` from (3, H * W) `normals`."""
    # The rotation of equations 1 to 6, which takes the central normal c to the z axis, takes a
    # neighbor n to n_xy - c_xy (n . c + n_z) / (1 + c_z).
    start, one = width + 1, np.float32(1)
    x, y, z = normals[0], normals[1], normals[2]
    cx, cy, cz, out = x[start:], y[start:], z[start:], codes[start:]
    for direction in range(4):
        column_step, row_step = ((1, 0), (0, 1), (1, 1), (-1, 1))[direction]
        step = row_step * width + column_step
        ux, uy = np.float32(column_step), np.float32(-row_step)
        bx, by, bz = x[start - step :], y[start - step :], z[start - step :]
        fx, fy, fz = x[start + step :], y[start + step :], z[start + step :]
        threshold = min_difference * np.float32(column_step * column_step + row_step * row_step)
        concave_bits, convex_bits = np.uint8(0x01 << direction), np.uint8(0x11 << direction)
        for i in range(len(codes) - 2 * start):
            tangential = (ux * cx[i] + uy * cy[i]) / (one + cz[i])
            backward = ux * bx[i] + uy * by[i]
            backward -= tangential * (bx[i] * cx[i] + by[i] * cy[i] + bz[i] * cz[i] + bz[i])
            forward = ux * fx[i] + uy * fy[i]
            forward -= tangential * (fx[i] * cx[i] + fy[i] * cy[i] + fz[i] * cz[i] + fz[i])
            is_concave = (backward > 0) & (forward < 0) & (backward - forward > threshold)
            is_convex = (backward < 0) & (forward > 0) & (forward - backward > threshold)
            out[i] |= np.uint8(is_concave * concave_bits + is_convex * convex_bits)
