"""Calibration of the camera's intrinsics and distortion by Zhang's method."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import Bound, Limit, LimitCheck
from ridgelight_reconstruction.calibration.board_observation import BoardObservation
from ridgelight_reconstruction.calibration.charuco_board import COLUMN_COUNT, ROW_COUNT

_FROM_OPENCV = np.array([1, -1, -1])


@dataclass(frozen=True)
class IntrinsicsParameters:
    """Acceptance limits of the camera calibration. The values are empirical."""

    min_pose_count: int = 5
    min_tilt_std_deg: int = 5
    # Area of the convex hull of all corners, relative to the frame.
    min_coverage_percent: int = 35
    # The RMS limit is this, or the longer side of the frame over the divisor if that is larger.
    max_reprojection_error_px: float = 0.5
    reprojection_error_divisor: int = 2500
    # Standard error of the focal length.
    max_focal_error_percent: int = 1


PARAMETERS = IntrinsicsParameters()


@dataclass(frozen=True, eq=False)
class CameraFit:
    """The intrinsics, and the P poses of the board in the rig's coordinate system.

    Attributes
    ----------
    camera : CameraModel
        The fitted intrinsics and distortion.
    centers : (P, 3) ndarray
        Center of the board, in mm.
    normals : (P, 3) ndarray
        Normal of the board, toward the camera.
    reprojection_errors : list of (K, 2) ndarray
        Detected minus projected corners of each pose, in pixels.
    limit_checks : list of LimitCheck
        Acceptance checks.
    """

    camera: CameraModel
    centers: NDArray[np.float64]
    normals: NDArray[np.float64]
    reprojection_errors: list[NDArray[np.float64]]
    limit_checks: list[LimitCheck]


def fit_camera(observations: Sequence[BoardObservation], square_mm: float) -> CameraFit:
    """Fit the focal lengths, the principal point and the distortion k1, k2, p1, p2.

    Parameters
    ----------
    observations : sequence of BoardObservation
        One per pose.
    square_mm : float
        Side of a square of the printed board.

    Raises
    ------
    InputError
        If the poses are too few, degenerate, or of different frame sizes.

    References
    ----------
    .. [1] Z. Zhang, "A flexible new technique for camera calibration", IEEE Trans. PAMI 22(11),
       2000.
    """
    if len(observations) < PARAMETERS.min_pose_count:
        raise InputError(
            f"the board was found in {len(observations)} poses, "
            f"but {PARAMETERS.min_pose_count} are needed"
        )
    height, width = observations[0].shape
    for observation in observations:
        if observation.shape != (height, width):
            raise InputError(
                f"{observation.name}: frame size differs from that of {observations[0].name}"
            )
    board_center = np.array([COLUMN_COUNT / 2, ROW_COUNT / 2])
    points = [
        np.pad((observation.detection.corners - board_center) * square_mm, ((0, 0), (0, 1))).astype(
            np.float32
        )
        for observation in observations
    ]
    pixels = [observation.detection.pixels for observation in observations]
    try:
        rms, matrix, distortion, rotations, translations, standard_errors, *_ = (
            cv2.calibrateCameraExtended(
                points, pixels, (width, height), None, None, flags=cv2.CALIB_FIX_K3
            )
        )
    except cv2.error:
        raise InputError(
            "these poses do not determine the intrinsics: tilt the board more"
        ) from None
    (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
    intrinsics = {"fx": fx, "fy": fy, "cx": cx, "cy": cy}
    rounded = {name: round(value, 3) for name, value in intrinsics.items()}
    other_fields = {
        "width": width,
        "height": height,
        "distortion": distortion.ravel()[:5].round(6).tolist(),
    }
    camera = CameraModel.parse(
        rounded | other_fields, "these poses do not determine the intrinsics"
    )
    reprojection_errors = [
        observed
        - cv2.projectPoints(corners, rotation, translation, matrix, distortion)[0].reshape(-1, 2)
        for observed, corners, rotation, translation in zip(
            pixels, points, rotations, translations, strict=True
        )
    ]
    normals = np.array([-cv2.Rodrigues(rotation)[0][:, 2] for rotation in rotations]) * _FROM_OPENCV
    centers = np.array(translations).reshape(-1, 3) * _FROM_OPENCV
    # The smaller principal spread, because tilts about a single axis are degenerate.
    tilt_std = np.sqrt(max(0, np.linalg.eigvalsh(np.cov(normals[:, :2].T, bias=True))[0]))
    coverage = cv2.contourArea(cv2.convexHull(np.concatenate(pixels))) / (width * height)
    focal_error_percent = 100 * float(standard_errors.ravel()[:2].max()) / fx
    tilt_advice = "tilt the board by about 20 degrees to the left, right, top and bottom"
    max_rms = max(
        PARAMETERS.max_reprojection_error_px,
        max(width, height) / PARAMETERS.reprojection_error_divisor,
    )
    checks = [
        Limit(
            "spread of tilts", Bound.LOWER, PARAMETERS.min_tilt_std_deg, "degrees", tilt_advice
        ).check_value(np.degrees(tilt_std)),
        Limit(
            "frame covered",
            Bound.LOWER,
            PARAMETERS.min_coverage_percent,
            "%",
            "move the board to each corner",
        ).check_value(100 * coverage),
        Limit(
            "reprojection error",
            Bound.UPPER,
            max_rms,
            "px",
            "keep the board flat, still and in focus",
        ).check_value(rms),
        Limit(
            "standard error of the focal length",
            Bound.UPPER,
            PARAMETERS.max_focal_error_percent,
            "%",
            tilt_advice,
        ).check_value(focal_error_percent),
    ]
    return CameraFit(camera, centers, normals, reprojection_errors, checks)
