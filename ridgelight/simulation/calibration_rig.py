"""A simulated rig that deviates from its nominal description, for calibration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ridgelight.calibration.interactive import BOARD_POSES, BoardPose, override_exposure
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.calibration.charuco_board import COLUMN_COUNT, render_board_image
from ridgelight_sim.calibration_targets import create_board_scene, perturb_rig
from ridgelight_sim.devices import SimulatedRig
from ridgelight_sim.rendering.height_field import Pose

_MAX_ROLL_DEG = 9.0


class CalibrationSimulation(NamedTuple):
    """A scanner with the nominal rig, a callback that poses the board, and the ground truth."""

    scanner: Scanner
    set_pose: Callable[[BoardPose], None]
    true_rig: Rig


def create_calibration_simulation(
    nominal_rig: Rig, square_mm: float, exposure_us: float | None = None
) -> CalibrationSimulation:
    """Simulate a perturbed copy of `nominal_rig`, and a board with squares of `square_mm`."""
    camera, distance_mm = nominal_rig.camera, nominal_rig.working_distance_mm
    if camera is None or distance_mm is None:
        raise InputError("nominal_rig must have a camera and a working_distance_mm")
    true_rig, simulator = (
        perturb_rig(override_exposure(nominal_rig, exposure_us)),
        SimulatedRig(nominal_rig),
    )
    half_view_mm = np.array([camera.cx / camera.fx, camera.cy / camera.fy]) * distance_mm
    board_image = render_board_image()
    pixel_mm = square_mm * (COLUMN_COUNT + 1) / board_image.shape[1]

    def set_pose(pose: BoardPose) -> None:
        index, (x, y) = BOARD_POSES.index(pose), half_view_mm * pose.offset
        angles_deg = pose.tilt_deg, pose.tilt_direction_deg, _MAX_ROLL_DEG * np.sin(2.0 + index)
        transform = Pose.from_angles(pose.distance * distance_mm, *angles_deg, (x, y))
        simulator.present(
            create_board_scene(true_rig, board_image, pixel_mm, transform, seed=index)
        )

    return CalibrationSimulation(simulator.scanner(seed=0), set_pose, true_rig)
