"""The attack checks that read the frames instead of the surface: light order and translucency."""

from collections.abc import Callable

import cv2
import numpy as np

from ridgelight.pipeline.scan_analysis import RegisteredScan
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import BoolArray, Float64Array
from ridgelight_core.limit_check import LimitCheck
from ridgelight_core.parallel import start_task
from ridgelight_recognition.light_order import check_light_order, compute_contrast_covariance
from ridgelight_recognition.relief_contrast import coarsen_window
from ridgelight_recognition.roi import Translucency
from ridgelight_recognition.translucency import BandPairs, measure_translucency, pair_bands
from ridgelight_reconstruction.photometric_stereo.observations import read_window_frames
from ridgelight_reconstruction.registration.motion_estimation import extend_motion
from ridgelight_reconstruction.surface import Window


class FrameAnalysis:
    """Analysis of the frames around an ROI, begun on another thread before there is a surface.

    `add_secondary_band` must precede `measure_translucency`, even for a rig with one band.

    Parameters
    ----------
    registered : RegisteredScan
        The working lights of the primary band.
    window : Window
        The bins around the ROI's estimate.
    mask : ndarray of bool
        Those inside it.
    roi_pixel_size_px : float
        The size of an ROI pixel in the frames.
    nominal_pixel_mm : float
        Its nominal size on the subject.
    """

    _get_band_pairs: Callable[[], BandPairs | None]

    def __init__(
        self,
        registered: RegisteredScan,
        window: Window,
        mask: BoolArray,
        roi_pixel_size_px: float,
        nominal_pixel_mm: float,
    ) -> None:
        self._registered = registered
        self._window, self._mask = coarsen_window(window, mask, roi_pixel_size_px)
        self._nominal_bin_mm = nominal_pixel_mm * self._window.step / roi_pixel_size_px
        # A bound method would form a reference cycle, which delays freeing the frames.
        self._get_roi_covariance = start_task(
            _compute_roi_covariance, registered, self._window, self._mask
        )

    def add_secondary_band(self, scan: Scan) -> None:
        """Begin to pair the bands of `scan`, which has the working lights of all of them."""
        self._get_band_pairs = start_task(
            _pair_bands, scan, self._registered, self._window, self._mask, self._nominal_bin_mm
        )

    def measure_translucency(self, frame_pixel_mm: float | None) -> Translucency | None:
        """Return the translucency, given the size of a frame pixel on the ROI if it is known."""
        bin_mm = frame_pixel_mm * self._window.step if frame_pixel_mm else self._nominal_bin_mm
        pairs = self._get_band_pairs()
        return pairs and measure_translucency(pairs, bin_mm)

    def check_light_order(
        self, rig: Rig, dead_indices: tuple[int, ...], hand_mask: BoolArray
    ) -> LimitCheck:
        """Check the ROI and the whole frame's coarse `hand_mask`. `rig` includes dead lights."""
        size = hand_mask.shape[::-1]
        frames = np.array([cv2.resize(frame, size) for frame in self._registered.frames])
        is_working = ~np.isin(rig.primary_indices, dead_indices)
        return check_light_order(
            [compute_contrast_covariance(frames, hand_mask), self._get_roi_covariance()],
            rig.compute_light_directions()[rig.primary_indices],
            np.flatnonzero(is_working).tolist(),
        )


def _pair_bands(
    scan: Scan, registered: RegisteredScan, window: Window, mask: BoolArray, bin_mm: float
) -> BandPairs | None:
    motion = extend_motion(
        registered.motion, scan.rig, scan.frames.__getitem__, registered.motion_mask
    )
    return pair_bands(scan, window, mask, bin_mm, motion)


def _compute_roi_covariance(
    registered: RegisteredScan, window: Window, mask: BoolArray
) -> Float64Array:
    frames = read_window_frames(registered.scan, window, registered.motion)
    return compute_contrast_covariance(frames, mask)
