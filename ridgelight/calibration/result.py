"""The fits and acceptance checks of a calibration, and the rig that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgelight_acquisition.camera_model import RADIOMETRIC_FIELDS
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import LimitCheck, find_first_failure
from ridgelight_reconstruction.calibration.board_observation import BoardObservation
from ridgelight_reconstruction.calibration.intrinsics import CameraFit
from ridgelight_reconstruction.calibration.mirror_sphere import MirrorSphereFit
from ridgelight_reconstruction.calibration.near_light import LedFit

WORKING_DISTANCE_GATE = "board's offset from the working distance"


@dataclass(frozen=True, eq=False)
class CalibrationResult:
    """The data of a `Calibration`, from which its report is written."""

    nominal_rig: Rig | None
    checks: list[LimitCheck]
    observations: Sequence[BoardObservation] = ()
    camera_fit: CameraFit | None = None
    led_fit: LedFit | None = None
    sphere_fit: MirrorSphereFit | None = None
    notes: tuple[str, ...] = ()

    @property
    def refusal(self) -> str | None:
        """The first failed check and its remedy, or None if all checks passed."""
        check = find_first_failure(self.checks)
        return f"the fit failed a check; {check}: {check.advice}" if check else None

    @property
    def rig(self) -> Rig:
        """The nominal rig with the measured values. It raises `InputError` if a check failed."""
        self.validate_checks()
        fields: dict[str, Any] = dict(self.nominal_rig) if self.nominal_rig else {}
        if self.camera_fit:
            camera = fields.get("camera")
            levels = camera.model_dump(include=RADIOMETRIC_FIELDS) if camera else {}
            fields["camera"] = self.camera_fit.camera.model_copy(update=levels)
            if not fields.get("working_distance_mm"):
                fields["working_distance_mm"] = round(compute_board_distance(self.camera_fit), 1)
        if light_fit := self.led_fit or self.sphere_fit:
            bands = (light.band for light in fields.get("lights", ()))
            fields["lights"] = [
                light.model_copy(update={"band": next(bands, light.band)})
                for light in light_fit.lights
            ]
        return Rig.parse(fields, "the calibrated rig")

    def validate_checks(self) -> None:
        """Raise `InputError` with `refusal` as its message if a check failed."""
        if check := find_first_failure(self.checks):
            error = InputError(str(self.refusal))
            if check.gate == WORKING_DISTANCE_GATE:
                error.hint, error.parameter = "set {parameter} to the measured width", "square_mm"
            raise error


def compute_board_distance(camera_fit: CameraFit) -> float:
    """Return the median distance of the board's center along the optical axis, in mm."""
    return float(np.median(-camera_fit.centers[:, 2]))
