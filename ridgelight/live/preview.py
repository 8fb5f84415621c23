"""Rendering of a preview frame for the kiosk."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.rig import Rig

_DISPLAY_GAMMA = 2.2
_GAMMA_TABLE = np.round(255 * np.linspace(0, 1, 256) ** (1 / _DISPLAY_GAMMA)).astype(np.uint8)


def render_preview(
    frame: NDArray[Any],
    rig: Rig,
    *,
    max_width_px: int = 320,
    headroom: float = 1.15,
    max_gain: float = 8.0,
) -> NDArray[np.uint8]:
    """Downsample a linear frame, normalize its brightness and gamma-encode it.

    Parameters
    ----------
    frame : (H, W) ndarray of unsigned int
        One lit frame.
    rig : Rig
        Supplies the camera's white level.
    max_width_px : int
        Output width: enough to position a hand, without exposing biometric detail to the kiosk.
    headroom : float
        Ratio of display white to the 99th percentile of the frame.
    max_gain : float
        Limit on amplification, so that dark skin is brightened but an empty background is not.

    Returns
    -------
    (h, w) ndarray of uint8
    """
    scale = min(1, max_width_px / frame.shape[1])
    image = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    white_level = (rig.camera and rig.camera.white_level) or np.iinfo(frame.dtype).max
    highlight_level = float(np.percentile(image[::4, ::4], 99))
    display_white = max(headroom * highlight_level, white_level / max_gain)
    return _GAMMA_TABLE[cv2.convertScaleAbs(image, alpha=255 / display_white)]
