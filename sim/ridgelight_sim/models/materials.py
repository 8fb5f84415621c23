"""The materials of casts, and the appearance of any subject in another spectral band.

All values are plausible choices, not measurements.
"""

from dataclasses import replace

import numpy as np

from ridgelight_sim.models.skin_reflectance import ALBEDO_EXPONENT, SCATTER_MM
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.rendering.height_field import HeightField

_GRAY_ALBEDO = 0.5
_OPAQUE_SCATTER_MM = 0.1
_SILICONE_SCATTER_MM = 0.8


def apply_cast_material(hand: HeightField, material: str) -> HeightField:
    """Return a cast with the shape of `hand`, made of one of `CAST_MATERIALS`."""
    if material == "tinted_silicone":
        return hand
    scatter_mm = _SILICONE_SCATTER_MM if material == "silicone" else _OPAQUE_SCATTER_MM
    return replace(
        hand,
        albedo=hand.albedo if material == "painted" else np.full_like(hand.albedo, _GRAY_ALBEDO),
        specular=np.zeros_like(hand.specular) if material == "plaster" else hand.specular,
        scatter_mm=scatter_mm,
    )


def convert_to_band(surface: HeightField, presentation: Presentation, band: str) -> HeightField:
    """Return `surface`, which is given for ``presentation.light_colour``, as it is in `band`."""
    material = presentation.material if presentation.kind == "cast" else presentation.kind
    is_skin = material in ("live", "patch", "replay", "tinted_silicone")
    if not (is_skin or material == "painted"):
        return surface
    exponent = ALBEDO_EXPONENT[band] / ALBEDO_EXPONENT[presentation.light_colour]
    scatter_mm = SCATTER_MM[band] if is_skin else surface.scatter_mm
    return replace(surface, albedo=np.maximum(surface.albedo, 0) ** exponent, scatter_mm=scatter_mm)
