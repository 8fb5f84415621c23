"""Height fields of whole hands, single fingers and skin patches."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ridgelight_core.array_types import Float64Array
from ridgelight_sim.models import creases, hand_geometry
from ridgelight_sim.models.hand_geometry import compute_smoothstep
from ridgelight_sim.models.photographed_hand import create_photographed_surface
from ridgelight_sim.models.procedural_texture import Strokes, create_value_noise, draw_strokes
from ridgelight_sim.models.skeleton import WRIST_Y_MM, Digit, Skeleton, create_skeleton
from ridgelight_sim.models.skin_reflectance import (
    SCATTER_MM,
    SKIN_SPECULAR,
    apply_deformation,
    compute_skin_albedo,
    create_deformation_map,
)
from ridgelight_sim.presentation import FINGERS, ResolvedPresentation
from ridgelight_sim.rendering.height_field import FloatArray, Grid, HeightField
from ridgelight_sim.rng import create_rng

# Lower limits of the texture pitch; the model has no finer detail.
_MIN_PITCH_MM, _MIN_CLOSE_UP_PITCH_MM = 0.12, 0.05


def create_hand_surface(
    presentation: ResolvedPresentation, pixel_mm: float, extent_mm: float
) -> HeightField:
    """Return the skin surface of `presentation`.

    Parameters
    ----------
    presentation : ResolvedPresentation
        The subject and its pose.
    pixel_mm : float
        Requested texture pitch.
    extent_mm : float
        Distance from the origin to which the forearm, finger or patch is modeled.

    Returns
    -------
    HeightField
        Its origin is on the skin at the palm center, or at the middle joint in a close-up.
    """
    skeleton = create_skeleton(
        presentation.person, presentation.hand, presentation.visit, presentation.spread
    )
    pitch = max(
        pixel_mm / presentation.size,
        _MIN_CLOSE_UP_PITCH_MM if presentation.close_up else _MIN_PITCH_MM,
    )
    extent = min(extent_mm / presentation.size, 400 if presentation.kind == "patch" else 900)
    if presentation.photograph is not None:
        path = Path(presentation.photograph)
        surface = create_photographed_surface(presentation, path, pitch, extent)
        if presentation.sleeve:
            _add_sleeve(surface, *_sample_sleeve(presentation))
    elif presentation.close_up:
        surface = _create_finger(
            presentation, skeleton.fingers[FINGERS.index(presentation.finger)], pitch, extent
        )
    elif presentation.kind == "patch":
        surface = _create_skin_patch(presentation, pitch, extent)
    else:
        surface = _create_whole_hand(presentation, skeleton, pitch, extent)
    surface = replace(surface, relief=surface.relief * np.float32(presentation.relief_scale))
    if presentation.watch and not presentation.close_up:
        _add_watch(surface)
    surface = _scale_surface(surface, presentation.size)
    is_mirrored = (presentation.hand == "left") == (presentation.trait == "palm")
    return surface.mirror() if is_mirrored and presentation.photograph is None else surface


def _create_whole_hand(
    presentation: ResolvedPresentation, skeleton: Skeleton, pitch: float, extent: float
) -> HeightField:
    seed_keys = (presentation.person, presentation.hand)
    digits = (*skeleton.fingers, skeleton.thumb)
    points = np.vstack([digit.points for digit in digits])
    forearm_end_x = extent * np.tan(skeleton.forearm_angle_rad)
    left = min(points[:, 0].min() - 15, forearm_end_x - 50)
    right = max(points[:, 0].max() + 15, forearm_end_x + 50)
    body_grid = Grid.from_bounds(left, right, -max(extent, 90), points[:, 1].max() + 13, 1)
    texture_grid = Grid.from_bounds(*body_grid.bounds, pitch)
    cuff_y, sleeve_albedo = _sample_sleeve(presentation)

    if presentation.trait == "palm":
        prominences = [
            hand_geometry.create_palm_eminences(
                create_rng("mounds", *seed_keys), presentation.cupping
            )
        ]
        prominences += [
            hand_geometry.create_finger_pads(digit)[digit is skeleton.thumb :] for digit in digits
        ]
        crease_strokes = [
            creases.create_palm_creases(*seed_keys),
            *(creases.create_flexion_creases(*seed_keys, digit) for digit in digits),
        ]
    else:
        prominences = [
            hand_geometry.create_dorsal_prominences(skeleton),
            *(hand_geometry.create_joint_prominences(digit) for digit in digits),
        ]
        crease_strokes = [creases.create_knuckle_creases(*seed_keys, digit) for digit in digits]
    cupping = presentation.cupping if presentation.trait == "palm" else -presentation.cupping
    height, signed_distance = hand_geometry.create_hand_body(
        skeleton,
        body_grid,
        np.vstack(prominences),
        cupping,
        cuff_y if presentation.sleeve else None,
    )
    surface = _apply_skin(
        presentation, body_grid, height, signed_distance, texture_grid, np.vstack(crease_strokes)
    )

    if presentation.trait == "knuckle":
        for digit in digits:
            _add_nail(surface, digit)
    if presentation.ring:
        _add_ring(surface, skeleton.fingers[2])
    if presentation.sleeve:
        _add_sleeve(surface, cuff_y, sleeve_albedo)
    landmarks = {"palm_centre": np.zeros(2), "wrist": np.array([0, WRIST_Y_MM])}
    for digit in digits:
        landmarks |= _compute_digit_landmarks(digit)
    for index, pair in enumerate(pairwise(skeleton.fingers)):
        landmarks[f"valley_{index}"] = _locate_valley(surface, *pair)
    return replace(surface, landmarks={name: (x, y) for name, (x, y) in landmarks.items()})


def _create_finger(
    presentation: ResolvedPresentation, finger: Digit, pitch: float, extent: float
) -> HeightField:
    finger = finger.center_on_middle_joint()
    body_grid = Grid.from_bounds(-16, 16, -max(extent, 40), finger.points[3, 1] + 10, 0.3)
    height, signed_distance = hand_geometry.create_finger_body(
        finger, body_grid, hand_geometry.create_joint_prominences(finger), presentation.cupping / 4
    )
    crease_strokes = creases.create_knuckle_creases(presentation.person, presentation.hand, finger)
    surface = _apply_skin(
        presentation,
        body_grid,
        height,
        signed_distance,
        Grid.from_bounds(*body_grid.bounds, pitch),
        crease_strokes,
    )
    _add_nail(surface, finger)
    if presentation.ring and finger.name == "ring":
        _add_ring(surface, finger)
    landmarks = _compute_digit_landmarks(finger)
    return replace(surface, landmarks={name: (x, y) for name, (x, y) in landmarks.items()})


def _create_skin_patch(
    presentation: ResolvedPresentation, pitch: float, extent: float
) -> HeightField:
    """Return palm creases on a low dome that fills the field of view."""
    body_grid = Grid.from_bounds(-extent, extent, -extent, extent, 1)
    x, y = body_grid.compute_coordinates()
    height = 6 * np.exp(-(x * x + y * y) / (2 * 35**2))
    texture_grid = Grid.from_bounds(*body_grid.bounds, pitch)
    crease_strokes = creases.create_palm_creases(presentation.person, presentation.hand)
    surface = _apply_skin(
        presentation, body_grid, height, np.full_like(height, 10), texture_grid, crease_strokes
    )
    return replace(surface, landmarks={"palm_centre": (0.0, 0.0)})


def _apply_skin(
    presentation: ResolvedPresentation,
    body_grid: Grid,
    height: FloatArray,
    signed_distance: FloatArray,
    texture_grid: Grid,
    crease_strokes: Strokes,
) -> HeightField:
    seed_keys = (
        presentation.person,
        presentation.hand,
        presentation.trait,
        presentation.finger if presentation.close_up else "",
    )
    subject_rng = create_rng("skin", *seed_keys)
    visit_rng = create_rng("skin", *seed_keys, presentation.visit)
    roughness = subject_rng.uniform(0.24, 0.42)
    # Crease depth varies with skin tension.
    crease_strokes = crease_strokes.copy()
    depth_variation = visit_rng.standard_normal(len(crease_strokes))
    crease_strokes[:, 9] *= 1 + 0.12 * presentation.stretch * depth_variation
    relief = draw_strokes(crease_strokes, texture_grid)
    base_albedo = compute_skin_albedo(
        presentation.trait, presentation.skin_tone, presentation.light_colour
    )
    # Creases are more pigmented, with more contrast in darker skin.
    albedo = np.maximum(1 + (0.75 - 0.7 * base_albedo) * relief, 0.5)
    fine_noise = create_value_noise(subject_rng, texture_grid, 2.2)
    coarse_noise = create_value_noise(subject_rng, texture_grid, 11)
    albedo += 0.025 * fine_noise + 0.035 * coarse_noise
    albedo *= base_albedo
    if presentation.trait == "palm":
        relief += creases.create_palm_undulation(
            presentation.person, presentation.hand, texture_grid
        )
    if texture_grid.pitch < 0.4:
        relief += 0.006 * create_value_noise(subject_rng, texture_grid, 0.45, lattice_size=128)
    positions = create_deformation_map(visit_rng, texture_grid, presentation.stretch)
    return HeightField(
        body_grid,
        height - height[body_grid.find_nearest_index(0, 0)],
        signed_distance,
        texture_grid,
        apply_deformation(relief, positions),
        apply_deformation(albedo, positions),
        np.full(texture_grid.shape, SKIN_SPECULAR * presentation.gloss, np.float32),
        roughness,
        SCATTER_MM[presentation.light_colour],
    )


def _select_neighborhood(
    grid: Grid, center: Float64Array, basis: Float64Array, radius: float
) -> tuple[tuple[slice, slice], FloatArray, FloatArray]:
    """Return the window within `radius` of `center`, and its coordinates in `basis`."""
    top, left = grid.find_nearest_index(center[0] - radius, center[1] + radius)
    bottom, right = grid.find_nearest_index(center[0] + radius, center[1] - radius)
    x, y = grid.compute_coordinates()
    x, y = x[:, left:right] - center[0], y[top:bottom] - center[1]
    transverse, axial = (x * basis[0, axis] + y * basis[1, axis] for axis in (0, 1))
    return (slice(top, bottom), slice(left, right)), transverse, axial


def _add_nail(surface: HeightField, digit: Digit) -> None:
    radius, basis = digit.radii[3], digit.compute_basis(2)
    window, transverse, axial = _select_neighborhood(
        surface.texture_grid, digit.points[3] - basis[:, 1], basis, 12
    )
    nail_distance = (
        1 - (abs(transverse / (0.72 * radius)) ** 2.5 + abs(axial / (0.92 * radius)) ** 2.5) ** 0.4
    )
    nail_weight = compute_smoothstep(nail_distance, 0.12)
    fold_weight = np.exp(-((nail_distance / 0.07) ** 2))
    surface.relief[window] = (
        surface.relief[window] * (1 - nail_weight) - 0.25 * fold_weight - 0.15 * nail_weight
    )
    nail_albedo = (
        0.17
        + 0.7 * surface.albedo[window].mean()
        + 0.12 * compute_smoothstep(axial - 0.68 * radius, 0.8)
    )
    surface.albedo[window] += nail_weight * (nail_albedo - surface.albedo[window])
    surface.albedo[window] *= 1 - 0.25 * fold_weight
    surface.specular[window] *= 1 + 1.2 * nail_weight


def _add_ring(surface: HeightField, digit: Digit) -> None:
    basis = digit.compute_basis(0)
    window, transverse, axial = _select_neighborhood(
        surface.texture_grid, digit.points[0] + 8 * basis[:, 1], basis, 14
    )
    ring_weight = compute_smoothstep(2.4 - abs(axial), 0.7)
    ring_weight = ring_weight * compute_smoothstep(digit.radii[0] + 1 - abs(transverse), 0.7)
    surface.relief[window] += ring_weight * (1.1 - 0.08 * axial * axial - surface.relief[window])
    surface.albedo[window] += ring_weight * (0.08 - surface.albedo[window])
    surface.specular[window] += 0.5 * ring_weight


def _add_watch(surface: HeightField) -> None:
    _, y = surface.texture_grid.compute_coordinates()
    strap_weight = compute_smoothstep(10 - abs(y - (WRIST_Y_MM - 18)), 1.0)
    surface.relief[:] += strap_weight * (2.5 - surface.relief)
    surface.albedo[:] += strap_weight * (0.03 - surface.albedo)
    surface.specular[:] += 0.1 * strap_weight


def _sample_sleeve(presentation: ResolvedPresentation) -> tuple[float, float]:
    """Return the y of the cuff in mm, and the albedo of the sleeve."""
    rng = create_rng("clothes", presentation.person, presentation.visit)
    return WRIST_Y_MM - rng.uniform(12, 50), rng.uniform(0.04, 0.6)


def _add_sleeve(surface: HeightField, cuff_y: float, albedo: float) -> None:
    x, _ = surface.texture_grid.compute_coordinates()
    row, _ = surface.texture_grid.find_nearest_index(0, cuff_y)
    surface.relief[row:] = 0.2 * np.sin(2.1 * x)
    surface.albedo[row:] = albedo * (1 + 0.12 * np.sin(2.1 * x))
    surface.specular[row:] = 0


def _compute_digit_landmarks(digit: Digit) -> dict[str, Float64Array]:
    return {
        f"{digit.name}_base": digit.points[0],
        f"{digit.name}_joint": digit.points[1],
        f"{digit.name}_tip": digit.points[3] + (digit.radii[3] - 1) * digit.compute_basis(2)[:, 1],
    }


def _locate_valley(surface: HeightField, first: Digit, second: Digit) -> Float64Array:
    """Return the point at which the midline between two fingers leaves the palm."""
    fraction = first.radii[0] / (first.radii[0] + second.radii[0])
    base = first.points[0] + fraction * (second.points[0] - first.points[0])
    direction = (first.compute_basis(0)[:, 1] + second.compute_basis(0)[:, 1]) / 2
    path = base + np.outer(np.arange(-8, 12, 0.5), direction)
    signed_distance = np.array(
        [surface.signed_distance[surface.body_grid.find_nearest_index(x, y)] for x, y in path]
    )
    return path[np.argmax(signed_distance <= max(0, signed_distance.min()))]


def _scale_surface(surface: HeightField, size: float) -> HeightField:
    def scale_grid(grid: Grid) -> Grid:
        return Grid(grid.left * size, grid.top * size, grid.pitch * size, grid.shape)

    return replace(
        surface,
        body_grid=scale_grid(surface.body_grid),
        texture_grid=scale_grid(surface.texture_grid),
        height=(surface.height * size).astype(np.float32),
        signed_distance=(surface.signed_distance * size).astype(np.float32),
        landmarks={name: (x * size, y * size) for name, (x, y) in surface.landmarks.items()},
    )
