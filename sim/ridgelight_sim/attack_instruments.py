"""Presentation attack instruments: prints, screens and casts of a simulated hand."""

from dataclasses import replace

import cv2
import numpy as np

from ridgelight_sim.models.materials import apply_cast_material
from ridgelight_sim.models.procedural_texture import create_value_noise
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.rendering.height_field import FloatArray, Grid, HeightField
from ridgelight_sim.rng import create_rng


def create_attack_instrument(hand: HeightField, presentation: Presentation) -> HeightField:
    """Return the life-size artifact of `hand` that ``presentation.kind`` specifies."""
    rng = create_rng("fake", presentation.person, presentation.visit, presentation.kind)
    if presentation.kind == "cast":
        return apply_cast_material(hand, presentation.material)
    image, coverage = _render_photograph(hand, rng)
    x, y = hand.body_grid.compute_coordinates()
    left, right, bottom, top = hand.body_grid.bounds
    border_distance = (
        np.minimum(np.minimum(x - left, right - x), np.minimum(y - bottom, top - y)) - 1
    )
    flat_surface = replace(
        hand, height=np.zeros_like(border_distance), signed_distance=border_distance, scatter_mm=0.0
    )
    if presentation.kind == "screen":
        return replace(
            flat_surface,
            relief=np.zeros_like(image),
            albedo=np.full_like(image, 0.01),
            specular=np.full_like(image, 0.04),
            roughness=rng.uniform(0.04, 0.2),
            emission=image * coverage * rng.uniform(0.3, 1.0),
        )
    # Paper has low-frequency waviness and a fine grain.
    height = rng.uniform(0, 0.4) * create_value_noise(rng, hand.body_grid, 45)
    if presentation.kind == "curved_print":
        height += _create_bend(hand.body_grid, rng, 14.0 if presentation.close_up else 60.0)
    return replace(
        flat_surface,
        height=height,
        signed_distance=np.minimum(hand.signed_distance, border_distance)
        if presentation.cut_out
        else border_distance,
        relief=0.002 * create_value_noise(rng, hand.texture_grid, 0.6),
        albedo=0.03 + 0.82 * image * coverage,
        specular=np.full_like(image, rng.uniform(0.005, 0.045)),
        roughness=rng.uniform(0.12, 0.6),
    )


def _render_photograph(
    hand: HeightField, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return an image of `hand` under oblique light, and its coverage of each pixel."""
    scale = hand.texture_grid.pitch / hand.body_grid.pitch
    left = (hand.texture_grid.left - hand.body_grid.left) / hand.body_grid.pitch
    texture_to_body = np.array([[scale, 0, left], [0, scale, 0]])
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, hand.texture_grid.shape[::-1]
    row_slope, column_slope, signed_distance = (
        cv2.warpAffine(values, texture_to_body, size, None, flags, cv2.BORDER_REPLICATE)
        for values in (*np.gradient(hand.height, hand.body_grid.pitch), hand.signed_distance)
    )
    relief_row_slope, relief_column_slope = np.gradient(hand.relief, hand.texture_grid.pitch)
    row_slope, column_slope = row_slope + relief_row_slope, column_slope + relief_column_slope
    light_x, light_y = rng.uniform(-0.6, 0.6, 2).tolist()
    shading = np.maximum(1 - light_x * column_slope + light_y * row_slope, 0) / np.sqrt(
        1 + column_slope**2 + row_slope**2
    )
    image = hand.albedo * (0.2 + 0.8 * shading)
    image *= rng.uniform(0.45, 0.7) / float(image[signed_distance > 0].mean())
    return np.minimum(image, 1), np.clip(0.5 + signed_distance / hand.texture_grid.pitch, 0, 1)


def _create_bend(grid: Grid, rng: np.random.Generator, min_radius_mm: float) -> FloatArray:
    """Return the height of paper bent about one axis, usually parallel to the hand."""
    x, y = grid.compute_coordinates()
    angle = rng.normal(0, 0.15) + np.pi / 2 * (rng.random() < 0.25)
    axis_distance = x * float(np.cos(angle)) + y * float(np.sin(angle))
    radius = min_radius_mm * rng.uniform(1, 4)
    # A hyperbola with this radius of curvature at its vertex and a slope below 45 degrees.
    return (np.sqrt(axis_distance**2 + radius**2) - radius) * (-1 if rng.random() < 0.7 else 1)
