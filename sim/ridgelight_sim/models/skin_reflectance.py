"""Skin reflectance, and the elastic deformation of skin between visits."""

import cv2
import numpy as np

from ridgelight_acquisition.rig import BANDS
from ridgelight_sim.presentation import SKIN_TONES
from ridgelight_sim.rendering.height_field import FloatArray, Grid

# All values are plausible choices, not measurements. Palmar skin has less melanin than dorsal skin.
_ALBEDO = {
    "palm": dict(zip(SKIN_TONES, (0.56, 0.51, 0.45, 0.38, 0.30, 0.22), strict=True)),
    "knuckle": dict(zip(SKIN_TONES, (0.54, 0.45, 0.35, 0.25, 0.16, 0.09), strict=True)),
}
SKIN_SPECULAR = 0.03
# Longer wavelengths scatter farther below the surface and are absorbed less.
SCATTER_MM: dict[str, float] = dict(zip(BANDS, (0.25, 0.4, 0.55, 1.0, 1.4), strict=True))
ALBEDO_EXPONENT: dict[str, float] = dict(zip(BANDS, (1.4, 1.15, 1.0, 0.82, 0.72), strict=True))


def compute_skin_albedo(trait: str, tone: str, light_color: str) -> float:
    """Return the diffuse albedo of skin of `tone` under light of `light_color`."""
    return float(_ALBEDO[trait][tone] ** ALBEDO_EXPONENT[light_color])


def create_deformation_map(rng: np.random.Generator, grid: Grid, scale: float) -> FloatArray:
    """Return a random smooth deformation as an (H, W, 2) coordinate map for ``cv2.remap``.

    The displacement is a sum of sinusoids with wavelengths of about 70 mm. Its magnitude is about
    ``0.4 * scale`` mm.
    """
    x, y = grid.compute_coordinates()
    wave_vectors = rng.normal(0, 2 * np.pi / 100, (2, 3, 2)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, (2, 3)).astype(np.float32)
    amplitude = np.float32(0.23 * scale / grid.pitch)
    rows, columns = (np.arange(count, dtype=np.float32) for count in grid.shape)
    planes = []
    for wave_vector, phase, identity_map in zip(
        wave_vectors, phases, (columns[None], rows[:, None]), strict=True
    ):
        # Expanding sin(a + b) makes the field a low-rank matrix product.
        column_phase, row_phase = wave_vector[:, :1] * x + phase[:, None], y * wave_vector[:, 1]
        row_factors = amplitude * np.hstack([np.cos(row_phase), np.sin(row_phase)])
        planes.append(
            row_factors @ np.vstack([np.sin(column_phase), np.cos(column_phase)]) + identity_map
        )
    return cv2.merge(planes)


def apply_deformation(values: FloatArray, positions: FloatArray) -> FloatArray:
    """Resample `values` at `positions`, a map from `create_deformation_map`."""
    return cv2.remap(values, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
