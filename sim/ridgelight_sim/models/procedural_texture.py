"""Procedural height textures: Bezier strokes and value noise.

A stroke is a row of 11 numbers: four (x, y) control points of a cubic Bezier curve, the sigma of
its cross-section, its height (negative for a groove), and the phase of its perturbation.
Lengths are in mm.
"""

import math

import cv2
import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ridgelight_sim.rendering.height_field import FloatArray, Grid

Strokes = NDArray[np.float64]


def create_strokes(
    control_points: ArrayLike, sigma: ArrayLike, height: ArrayLike, phase: ArrayLike = 0
) -> Strokes:
    """Return (N, 11) strokes from (N, 4, 2) control points.

    The other arguments are broadcast to N. A `phase` of 0 disables the perturbation.
    """
    points = np.reshape(control_points, (-1, 8))
    strokes = np.empty((len(points), 11))
    strokes[:, :8], strokes[:, 8], strokes[:, 9], strokes[:, 10] = points, sigma, height, phase
    return strokes


def create_arcs(
    centers: ArrayLike, angles: ArrayLike, lengths: ArrayLike, sagittas: ArrayLike
) -> Strokes:
    """Return the (N, 4, 2) control points of arcs.

    The chords have the given `centers`, `angles` (radians) and `lengths`. The midpoint of each arc
    lies its sagitta to the left of its chord.
    """
    complex_centers = np.asarray(centers, float).reshape(-1, 2).view(complex)
    direction = np.exp(1j * np.reshape(angles, (-1, 1)))
    offsets = np.reshape(lengths, (-1, 1)) * np.array([-1 / 2, -1 / 6, 1 / 6, 1 / 2])
    offsets = offsets + np.reshape(sagittas, (-1, 1)) * np.array([0, 4j / 3, 4j / 3, 0])
    return (complex_centers + direction * offsets).view(float).reshape(-1, 4, 2)


def transform_strokes(strokes: Strokes, matrix: ArrayLike, shift: ArrayLike = 0.0) -> Strokes:
    """Return `strokes` with each control point ``p`` mapped to ``matrix @ p + shift``."""
    result = strokes.copy()
    result[:, :8] = (strokes[:, :8].reshape(-1, 2) @ np.transpose(matrix) + shift).reshape(-1, 8)
    return result


def draw_strokes(strokes: Strokes, grid: Grid) -> FloatArray:
    """Return the summed height of `strokes` on `grid`.

    Strokes narrower than the grid pitch are widened at constant volume, which prevents aliasing.
    """
    height_map = np.zeros(grid.shape, np.float32)
    _splat_strokes(height_map, strokes, grid.left, grid.top, grid.pitch)
    return height_map


def create_value_noise(
    rng: np.random.Generator, grid: Grid, cell_size_mm: float, lattice_size: int = 64
) -> FloatArray:
    """Return value noise of about unit variance, independent of the sampling of `grid`."""
    lattice = rng.standard_normal((lattice_size, lattice_size), np.float32)
    upsampled = cv2.resize(lattice, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    step = 4 / cell_size_mm
    grid_to_lattice = np.array(
        [
            [grid.pitch * step, 0, grid.left * step + 2 * lattice_size],
            [0, grid.pitch * step, 2 * lattice_size - grid.top * step],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        upsampled, grid_to_lattice, grid.shape[::-1], None, flags, cv2.BORDER_REFLECT
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _splat_strokes(
    height_map: FloatArray, strokes: Strokes, left: float, top: float, pitch: float
) -> None:
    """Accumulate a separable triweight kernel of radius 3 sigma along each curve."""
    height, width = height_map.shape
    column_weights = np.empty(width, np.float32)
    for stroke in strokes:
        x0, x1 = (stroke[0] - left) / pitch, (stroke[2] - left) / pitch
        x2, x3 = (stroke[4] - left) / pitch, (stroke[6] - left) / pitch
        y0, y1 = (top - stroke[1]) / pitch, (top - stroke[3]) / pitch
        y2, y3 = (top - stroke[5]) / pitch, (top - stroke[7]) / pitch
        sigma = math.sqrt((stroke[8] / pitch) ** 2 + 0.2)
        radius = 3 * sigma
        if max(x0, x1, x2, x3) < -radius or min(x0, x1, x2, x3) > width + radius:
            continue
        if max(y0, y1, y2, y3) < -radius or min(y0, y1, y2, y3) > height + radius:
            continue
        length = math.hypot(x1 - x0, y1 - y0) + math.hypot(x2 - x1, y2 - y1)
        length += math.hypot(x3 - x2, y3 - y2)
        splat_count = int(length / (1.1 * sigma)) + 2
        phase = stroke[10]
        for splat_index in range(splat_count):
            t = (splat_index + 0.5) / splat_count
            s = 1 - t
            x = s * s * (s * x0 + 3 * t * x1) + t * t * (3 * s * x2 + t * x3)
            y = s * s * (s * y0 + 3 * t * y1) + t * t * (3 * s * y2 + t * y3)
            if not (-radius < x < width + radius and -radius < y < height + radius):
                continue
            dx = 3 * (s * s * (x1 - x0) + 2 * s * t * (x2 - x1) + t * t * (x3 - x2))
            dy = 3 * (s * s * (y1 - y0) + 2 * s * t * (y2 - y1) + t * t * (y3 - y2))
            speed = math.sqrt(dx * dx + dy * dy) + 1e-9
            weight = (
                stroke[9] * stroke[8] / pitch / sigma * speed / splat_count / (radius * 32 / 35)
            )
            weight *= min(1.0, 6 * t * s)
            if phase:
                arc_length = t * length * pitch
                low_frequency = _approximate_sine(arc_length / 13 + phase)
                high_frequency = _approximate_sine(arc_length / 4.3 + 7 * phase)
                lateral_offset = (0.22 * low_frequency + 0.08 * high_frequency) / pitch / speed
                x, y = x - lateral_offset * dy, y + lateral_offset * dx
                weight *= 1 + 0.2 * _approximate_sine(arc_length / 7.7 + 3 * phase)
            start_column, stop_column = max(0, int(x - radius + 1)), min(width, int(x + radius + 1))
            for column in range(start_column, stop_column):
                column_weights[column] = max(0.0, 1 - ((column - x) / radius) ** 2) ** 3
            for row in range(max(0, int(y - radius + 1)), min(height, int(y + radius + 1))):
                row_weight = np.float32(weight * max(0.0, 1 - ((row - y) / radius) ** 2) ** 3)
                for column in range(
                    np.uint64(start_column), np.uint64(max(start_column, stop_column))
                ):
                    height_map[row, column] += row_weight * column_weights[column]


@njit(cache=True, nogil=True, fastmath=True)
def _approximate_sine(cycles: float) -> float:
    """Approximate ``-sin(2 * pi * cycles)`` by two parabolas."""
    t = 2 * (cycles - math.floor(cycles)) - 1
    return 4 * t * (1 - abs(t))
