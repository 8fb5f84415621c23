"""A simulated calibration board, and a rig with assembly errors to calibrate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.rig import Rig
from ridgelight_sim.rendering.camera import get_camera_geometry
from ridgelight_sim.rendering.height_field import HeightField, Pose
from ridgelight_sim.rendering.renderer import HeightFieldScene

_BLACK_ALBEDO, _WHITE_ALBEDO = 0.04, 0.45


def create_board_scene(
    rig: Rig, image: NDArray[Any], pitch_mm: float, pose: Pose, seed: int = 0, specular: float = 0.0
) -> HeightFieldScene:
    """Return a scene of a flat board printed with the 8-bit `image`, at `pitch_mm` per pixel."""
    albedo = _BLACK_ALBEDO + (_WHITE_ALBEDO - _BLACK_ALBEDO) * image / 255
    return HeightFieldScene(
        rig, HeightField.from_albedo(albedo, pitch_mm, specular), pose, ambient=0.03, seed=seed
    )


def perturb_rig(
    rig: Rig, seed: int = 0, position_error_mm: float = 5.0, intensity_error: float = 0.2
) -> Rig:
    """Return `rig` with random assembly errors.

    Each LED is displaced by `position_error_mm`, and its intensity is raised or lowered by the
    fraction `intensity_error`. LED axes deviate by about 4 degrees and beam exponents by up to 30%.
    The lens has barrel distortion and a focal length error of 2%.
    """
    camera, _ = get_camera_geometry(rig)
    rng = np.random.default_rng(seed)
    shifts = rng.normal(size=(len(rig.lights), 3))
    positions = rig.get_light_positions() + position_error_mm * shifts / np.linalg.norm(
        shifts, axis=1, keepdims=True
    )
    axes = rig.compute_light_axes() + rng.normal(0, 0.05, shifts.shape)
    lights = tuple(
        light.model_copy(
            update={
                "position_mm": tuple(position.tolist()),
                "axis": tuple((axis / np.linalg.norm(axis)).tolist()),
                "beam_exponent": light.beam_exponent * rng.uniform(0.7, 1.3),
                "intensity": light.intensity * (1 + intensity_error * float(rng.choice([-1, 1]))),
            }
        )
        for light, position, axis in zip(rig.lights, positions, axes, strict=True)
    )
    lens = {"fx": 1.02 * camera.fx, "fy": 1.02 * camera.fy, "distortion": (-0.08, 0.02, 0, 0, 0)}
    principal_point = {"cx": camera.cx + 0.004 * camera.fx, "cy": camera.cy - 0.003 * camera.fy}
    return rig.model_copy(
        update={"lights": lights, "camera": camera.model_copy(update=lens | principal_point)}
    )
