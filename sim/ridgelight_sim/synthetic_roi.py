"""Synthetic ROIs as depth maps, generated without rendering or reconstruction."""

from typing import NamedTuple

import cv2
import numpy as np

from ridgelight_core.errors import InputError
from ridgelight_sim.models import creases, hand_geometry
from ridgelight_sim.models.ear import create_ear_folds
from ridgelight_sim.models.procedural_texture import draw_strokes
from ridgelight_sim.models.skeleton import create_skeleton
from ridgelight_sim.models.skin_reflectance import create_deformation_map
from ridgelight_sim.presentation import FINGERS, Presentation
from ridgelight_sim.rendering.height_field import FloatArray, Grid
from ridgelight_sim.rng import create_rng


class _RoiModel(NamedTuple):
    """Sampling of an ROI, and the standard deviations of its errors (plausible, not measured)."""

    shape: tuple[int, int]
    pitch_mm: float
    noise_mm: float
    translation_error_mm: float
    rotation_error_deg: float


_ROI_MODEL_BY_TRAIT = {
    "palm": _RoiModel((128, 128), 0.5, 0.006, 0.6, 1.2),
    "knuckle": _RoiModel((70, 100), 0.25, 0.004, 0.5, 1.5),
    "ear": _RoiModel((96, 65), 0.7, 0.08, 0.7, 2.0),
}
_MARGIN_MM = 3.0


def cut_depth(
    trait: str, person: int, visit: int = 0, hand: str = "right", finger: str = "forefinger"
) -> FloatArray:
    """Generate the depth map of a simulated ROI.

    Palms and knuckles have the creases of the same person's rendered hand. The fingers of a palm
    point up, and the finger of a knuckle points right.

    Parameters
    ----------
    trait : {"palm", "knuckle", "ear"}
        Determines the shape and the pixel size.
    person : int
        Seed of the subject.
    visit : int
        Seed of the misalignment, the skin deformation and the noise.
    hand : {"right", "left"}
        The hand, or the side of an ear.
    finger : {"forefinger", "middle", "ring", "little"}
        The finger of a knuckle.

    Returns
    -------
    (row_count, column_count) ndarray of float32
        Depth in mm; larger is farther from the camera.

    Raises
    ------
    InputError
        If `trait`, `hand` or `finger` is unknown.
    """
    if trait not in _ROI_MODEL_BY_TRAIT:
        raise InputError(
            f"cannot simulate the trait {trait!r}: choose {', '.join(_ROI_MODEL_BY_TRAIT)}"
        )
    Presentation(hand=hand, finger=finger)  # Validates both names.
    (row_count, column_count), pitch, noise_mm, translation_error_mm, rotation_error_deg = (
        _ROI_MODEL_BY_TRAIT[trait]
    )
    visit_rng = create_rng("cut", trait, person, visit, hand, finger)
    half_width, half_height = (
        count * pitch / 2 + _MARGIN_MM for count in (column_count, row_count)
    )
    grid = Grid.from_bounds(-half_width, half_width, -half_height, half_height, pitch)
    if trait == "palm":
        height = _create_palm_height(person, hand, grid, visit_rng)
    elif trait == "knuckle":
        height = _create_knuckle_height(person, hand, finger, grid)
    else:
        height = draw_strokes(create_ear_folds(person, hand), grid)[
            :, :: 1 if hand == "left" else -1
        ]

    center = (column_count - 1) / 2, (row_count - 1) / 2
    misalignment = cv2.getRotationMatrix2D(
        center, visit_rng.normal(0, rotation_error_deg), visit_rng.normal(1, 0.01)
    )
    misalignment[:, 2] += visit_rng.normal(_MARGIN_MM, translation_error_mm, 2) / pitch
    roi_grid = Grid(0, 0, pitch, (row_count, column_count))
    positions = cv2.transform(create_deformation_map(visit_rng, roi_grid, 0.7), misalignment)
    height = cv2.remap(height, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    (x, y) = roi_grid.compute_coordinates()
    (slope_x, slope_y) = visit_rng.normal(0, 0.03, 2).tolist()
    noise = (visit_rng.random((row_count, column_count), np.float32) - 0.5) * (noise_mm * 12**0.5)
    return noise - height + slope_x * x + slope_y * y


def _create_palm_height(
    person: int, hand: str, grid: Grid, visit_rng: np.random.Generator
) -> FloatArray:
    eminences = hand_geometry.create_palm_eminences(
        create_rng("mounds", person, hand), visit_rng.uniform(0.1, 0.4)
    )
    # The eminences have only low spatial frequencies, so a coarse grid suffices and is faster.
    coarse_grid = Grid(grid.left - 3.25, grid.top + 3.25, 2.5, (32, 32))
    base_height = cv2.resize(
        draw_strokes(eminences, coarse_grid), None, fx=5, fy=5, interpolation=cv2.INTER_LANCZOS4
    )
    height = cv2.GaussianBlur(base_height, (0, 0), 2)[8 : 8 + grid.shape[0], 8 : 8 + grid.shape[1]]
    height += draw_strokes(creases.create_palm_creases(person, hand), grid)
    height += creases.create_palm_undulation(person, hand, grid)
    return height if hand == "right" else height[:, ::-1]


def _create_knuckle_height(person: int, hand: str, finger: str, grid: Grid) -> FloatArray:
    digit = (
        create_skeleton(person, hand, 0, 1).fingers[FINGERS.index(finger)].center_on_middle_joint()
    )
    upright_grid = Grid(-grid.top, -grid.left, grid.pitch, grid.shape[::-1])
    x, _ = upright_grid.compute_coordinates()
    height = draw_strokes(creases.create_knuckle_creases(person, hand, digit), upright_grid)
    height += draw_strokes(
        hand_geometry.create_joint_prominences(digit), upright_grid
    ) - x * x / float(2 * digit.radii[1])
    return np.rot90(height if hand == "left" else height[:, ::-1], -1)
