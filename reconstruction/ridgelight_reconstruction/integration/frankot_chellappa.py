"""Frankot-Chellappa integration on a cosine basis, which has no periodic boundary."""

import numpy as np
from numba import njit

from ridgelight_core.array_types import Float32Array
from ridgelight_core.parallel import get_thread_count, run_in_parallel

# Limits the slope at occluding contours to 10.
_MIN_NZ = np.float32(0.1)
_MIN_PIXELS_PER_THREAD = 100_000
_BLOCK_ROW_COUNT = 64


def integrate_frankot_chellappa(normals: Float32Array, pixel_size: float = 1.0) -> Float32Array:
    """Return the least-squares surface for the slopes (nx / nz, ny / nz) over the rectangle.

    The discrete cosine transform solves the Poisson equation with Neumann boundary conditions.

    Parameters
    ----------
    normals : (H, W, 3) ndarray
        Normals in an orthographic view.
    pixel_size : float
        Size of one pixel, in the unit of the result.

    Returns
    -------
    (H, W) ndarray of float32
        Depth with zero mean.

    References
    ----------
    .. [1] R. T. Frankot and R. Chellappa, "A method for enforcing integrability in shape from
       shading algorithms", IEEE Trans. PAMI 10(4), 1988.
    """
    from scipy import fft  # Slow to import, and most commands do not need it.

    normals = np.ascontiguousarray(normals, np.float32)
    height, width = normals.shape[:2]
    rows = normals.reshape(height, -1)
    min_row_count = 1 + _MIN_PIXELS_PER_THREAD // width
    worker_count = max(1, min(get_thread_count(), height // min_row_count))
    # Padding avoids cache-set conflicts in the column pass if the width is a multiple of 256.
    divergence = np.empty((height, width + 16 * (width % 256 == 0)), np.float32)
    run_in_parallel(
        lambda start, stop: _compute_divergence(divergence, rows, start, stop),
        height,
        min_chunk_size=min_row_count,
    )
    spectrum = fft.dctn(divergence[:, :width], overwrite_x=True, workers=worker_count)
    # Eigenvalues of the Laplacian; 2 cos(a) - 2 would lose the smallest to cancellation.
    row_eigenvalues, column_eigenvalues = (
        (-4 / pixel_size * np.sin(np.pi / 2 * np.arange(n) / n) ** 2).astype(np.float32)
        for n in (height, width)
    )
    for top in range(0, height, _BLOCK_ROW_COUNT):
        eigenvalues = row_eigenvalues[top : top + _BLOCK_ROW_COUNT, None] + column_eigenvalues
        if top == 0:
            eigenvalues[0, 0] = np.inf
        spectrum[top : top + _BLOCK_ROW_COUNT] /= eigenvalues
    return np.ascontiguousarray(fft.idctn(spectrum, overwrite_x=True, workers=worker_count))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_divergence(out: Float32Array, normals: Float32Array, start: int, stop: int) -> None:
    """Write the central-difference divergence of the slopes, with zero flux at the boundary."""
    height, width = normals.shape[0], normals.shape[1] // 3
    x_slopes = np.empty((3, width + 2), np.float32)
    y_slopes = np.empty((3, width), np.float32)
    for row in range(start - 1, stop + 1):
        source = normals[min(max(row, 0), height - 1)]
        sign = np.float32(0.5 if 0 <= row < height else -0.5)
        x_slope, below = x_slopes[row % 3], y_slopes[row % 3]
        for i in range(width):
            scale = sign / max(source[3 * i + 2], _MIN_NZ)
            x_slope[i + 1] = source[3 * i] * scale
            below[i] = source[3 * i + 1] * scale
        x_slope[0], x_slope[width + 1] = -x_slope[1], -x_slope[width]
        if row > start:
            x_slope, above, result = x_slopes[(row - 1) % 3], y_slopes[(row - 2) % 3], out[row - 1]
            for i in range(width):
                result[i] = x_slope[i + 2] - x_slope[i] + above[i] - below[i]
