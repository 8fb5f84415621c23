"""Guided calibration at a live rig, one board pose at a time."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ridgelight.calibration.board_export import validate_square_size
from ridgelight.calibration.fitting import Calibration, calibrate_from_board
from ridgelight.devices.device_lock import lock_devices
from ridgelight.devices.factory import load_live_rig, replace_camera_settings
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_acquisition.scanner import Scanner
from ridgelight_acquisition.session_io import save_session
from ridgelight_core.errors import InputError
from ridgelight_core.path_validation import validate_empty_directory
from ridgelight_reconstruction.calibration.board_observation import (
    BoardObservation,
    observe_board_in_scan,
)
from ridgelight_reconstruction.calibration.charuco_board import SQUARE_MM

_MAX_ATTEMPTS_PER_POSE = 5
_MAX_SATURATED_FRACTION = 0.3


class BoardPose(NamedTuple):
    """A pose of the board that the operator is asked for.

    Attributes
    ----------
    instruction : str
        Text for the operator.
    distance : float
        Distance from the camera, in working distances.
    tilt_deg, tilt_direction_deg : float
        Magnitude and direction of the tilt.
    offset : (float, float)
        Offset right and up from the optical axis, as a fraction of half the field of view.
    """

    instruction: str
    distance: float
    tilt_deg: float
    tilt_direction_deg: float
    offset: tuple[float, float]


_TILTED = "in the middle, its {} edge tilted away by about 25 degrees"
_IN_CORNER = "a little {}, in the {} corner, slightly tilted"

BOARD_POSES = (
    BoardPose("facing the camera, in the middle of the view", 1.0, 0, 0, (0, 0)),
    BoardPose(_TILTED.format("right"), 1.0, 25, 0, (0, 0)),
    BoardPose(_TILTED.format("top"), 1.0, 25, 90, (0, 0)),
    BoardPose(_TILTED.format("left"), 1.0, 25, 180, (0, 0)),
    BoardPose(_TILTED.format("bottom"), 1.0, 25, 270, (0, 0)),
    BoardPose(_IN_CORNER.format("nearer", "top right"), 0.9, 12, 200, (0.35, 0.35)),
    BoardPose(_IN_CORNER.format("farther", "top left"), 1.12, 12, 340, (-0.45, 0.45)),
    BoardPose(_IN_CORNER.format("nearer", "bottom left"), 0.9, 12, 20, (-0.35, -0.35)),
    BoardPose(_IN_CORNER.format("farther", "bottom right"), 1.12, 12, 160, (0.45, -0.45)),
)


def calibrate_live(
    scanner: Scanner,
    ready: Callable[[BoardPose], object] | None = None,
    *,
    square_mm: float = SQUARE_MM,
    capture_directory: str | Path | None = None,
    on_message: Callable[[str], object] = lambda text: None,
) -> Calibration:
    """Capture the board in nine poses, and fit the camera and the LEDs.

    Parameters
    ----------
    scanner : Scanner
        Its rig is the nominal one.
    ready : callable, optional
        Called with the requested `BoardPose` before each scan. It returns once the board is
        stationary in that pose. By default it prompts on the terminal.
    square_mm : float
        Measured width of the board's squares in mm. It sets the scale of the rig.
    capture_directory : str or Path, optional
        A new directory for the scans, which `calibrate` can read.
    on_message : callable, optional
        Receives each instruction and status line for the operator.

    Returns
    -------
    Calibration
        Its `refusal` is set if the fit failed a check.

    Raises
    ------
    InputError
        If the board is saturated, or is not detected in five scans of one pose.
    DeviceError
        If the camera or the LED ring fails.
    """
    validate_square_size(square_mm)
    if capture_directory:
        validate_empty_directory(Path(capture_directory))
    scanner.open()
    on_message("Directions are as the camera sees them. Keep shadows off the board.")
    observations = []
    for number, pose in enumerate(BOARD_POSES, 1):
        on_message(f"Pose {number} of {len(BOARD_POSES)}: rest the board {pose.instruction}.")
        scan, observation = _capture_pose(
            scanner, ready or _prompt_for_pose, pose, f"pose-{number}", on_message
        )
        _validate_exposure(observation)
        observations.append(observation)
        on_message(f"  detected {len(observation.detection.corners)} corners")
        if capture_directory:
            save_session(scan, Path(capture_directory) / observation.name)
    return calibrate_from_board(observations, square_mm, scanner.device_rig)


def calibrate_devices(
    rig_path: str | Path,
    wait_for_pose: Callable[[BoardPose], object],
    exposure_us: float | None,
    **options: Any,
) -> Calibration:
    """Run `calibrate_live` on the devices of a rig file. `exposure_us` applies to this run only."""
    # Deferred, so that a simulated calibration does not load the drivers.
    from ridgelight_acquisition.drivers.factory import create_drivers

    nominal_rig = load_live_rig(rig_path)
    capture_rig = override_exposure(nominal_rig, exposure_us)
    with (
        lock_devices(rig_path, capture_rig),
        Scanner(*create_drivers(capture_rig), capture_rig) as scanner,
    ):
        return replace(calibrate_live(scanner, wait_for_pose, **options), nominal_rig=nominal_rig)


def override_exposure(rig: Rig, exposure_us: float | None) -> Rig:
    """Return `rig` with the validated `exposure_us`, or unchanged if that is None."""
    if exposure_us is None:
        return rig
    fields = replace_camera_settings(rig, exposure_us=exposure_us).model_dump()
    return Rig.parse(fields, "calibration exposure")


def _prompt_for_pose(pose: BoardPose) -> None:
    input(f"Rest the board {pose.instruction}, and press Enter.")


def _capture_pose(
    scanner: Scanner,
    wait_for_pose: Callable[[BoardPose], object],
    pose: BoardPose,
    name: str,
    on_message: Callable[[str], object],
) -> tuple[Scan, BoardObservation]:
    """Scan until the board is detected, at most `_MAX_ATTEMPTS_PER_POSE` times."""
    attempt_count = 0
    while True:
        wait_for_pose(pose)
        scan = scanner.scan()
        attempt_count += 1
        try:
            return scan, observe_board_in_scan(scan, name)
        except InputError as error:
            if attempt_count == _MAX_ATTEMPTS_PER_POSE:
                raise
            on_message(f"{error}. Try again.")


def _validate_exposure(observation: BoardObservation) -> None:
    brightness = observation.brightness
    if np.isnan(brightness).sum() > _MAX_SATURATED_FRACTION * brightness.size:
        raise InputError(
            f"{observation.name}: the board is saturated",
            hint="reduce {parameter}",
            parameter="exposure_us",
        )
