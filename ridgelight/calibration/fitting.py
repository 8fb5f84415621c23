"""Calibration from board observations or from images of a mirror sphere."""

from collections.abc import Sequence
from pathlib import Path

from ridgelight.calibration.board_export import validate_overwrite
from ridgelight.calibration.report import write_calibration_report
from ridgelight.calibration.result import (
    WORKING_DISTANCE_GATE,
    CalibrationResult,
    compute_board_distance,
)
from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import BoolArray
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import Bound, Limit
from ridgelight_reconstruction.calibration.board_observation import BoardObservation
from ridgelight_reconstruction.calibration.intrinsics import fit_camera
from ridgelight_reconstruction.calibration.mirror_sphere import fit_mirror_sphere
from ridgelight_reconstruction.calibration.near_light import fit_leds
from ridgelight_reconstruction.io.image_stack import ImageStack

_MAX_DISTANCE_OFFSET_PERCENT = 25


class Calibration(CalibrationResult):
    """The result of `calibrate` or `calibrate_live`.

    Attributes
    ----------
    rig : Rig
        The nominal rig with the measured values. It raises `InputError` if a check failed.
    refusal : str or None
        The first failed check and its remedy, or None if all checks passed.
    checks : list of LimitCheck
        Acceptance checks, such as that of the reprojection error.
    camera_fit, led_fit, sphere_fit
        Parameters and residuals of each fit; None if the fit was not run.
    notes : tuple of str
        Skipped inputs and assumptions.
    """

    def save(self, output_path: str | Path, force: bool = False) -> Path:
        """Write the rig file, and an HTML report in the same directory.

        Parameters
        ----------
        output_path : str or Path
            The rig file.
        force : bool
            Whether to replace an existing file, which is kept with the added suffix ``.bak``.

        Returns
        -------
        Path
            The report.

        Raises
        ------
        InputError
            If `output_path` exists and `force` is false, or if a check failed. In the second case
            only the report is written.
        """
        path = Path(output_path)
        validate_overwrite(path, force)
        try:
            self.validate_checks()
        except InputError as error:
            report_path = path.with_name(f"{path.stem}-refused.html")
            write_calibration_report(report_path, self)
            error.message += f" (see {report_path})"
            raise
        content = self.rig.to_toml().encode()
        report_path = path.with_name(f"{path.stem}-report.html")
        write_calibration_report(report_path, self)
        if path.exists():
            write_bytes_atomically(path.with_name(path.name + ".bak"), path.read_bytes())
        write_bytes_atomically(path, content)
        return report_path


def calibrate_from_board(
    observations: Sequence[BoardObservation],
    square_mm: float,
    nominal_rig: Rig | None = None,
    *,
    fit_lights: bool = True,
    notes: tuple[str, ...] = (),
) -> Calibration:
    """Fit the camera, and then the LEDs if `fit_lights` is true and the camera's checks pass."""
    camera_fit = fit_camera(observations, square_mm)
    checks = list(camera_fit.limit_checks)
    if nominal_rig and nominal_rig.working_distance_mm:
        # A wrong `square_mm` scales the whole rig without increasing any residual.
        distance_ratio = compute_board_distance(camera_fit) / nominal_rig.working_distance_mm
        advice = f"check the board's distance, and that its squares are {square_mm:g} mm wide"
        limit = Limit(WORKING_DISTANCE_GATE, Bound.UPPER, _MAX_DISTANCE_OFFSET_PERCENT, "%", advice)
        checks.append(limit.check_value(100 * abs(distance_ratio - 1)))
    led_fit = None
    if fit_lights and all(check.passed for check in checks):
        led_fit = fit_leds(observations, camera_fit)
        checks += led_fit.limit_checks
    return Calibration(nominal_rig, checks, observations, camera_fit, led_fit, notes=notes)


def calibrate_from_sphere(
    stack: ImageStack, mask: BoolArray, nominal_rig: Rig | None
) -> Calibration:
    """Fit distant light directions to the highlights on a mirror sphere with silhouette `mask`."""
    fit = fit_mirror_sphere(stack.frames, mask, stack.ambient, stack.camera)
    notes = (*stack.notes, "a mirror ball does not measure intensity, so all lights are set equal")
    return Calibration(nominal_rig, fit.limit_checks, sphere_fit=fit, notes=notes)
