"""The camera geometry that the renderer requires of a rig."""

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import InputError


def get_camera_geometry(rig: Rig) -> tuple[CameraModel, float]:
    """Return the camera model of `rig` and its working distance in mm.

    Raises
    ------
    InputError
        If `rig` has distant lights.
    """
    if not (rig.has_near_lights and rig.camera and rig.working_distance_mm):
        raise InputError("the simulator requires a rig with near lights (position_mm)")
    return rig.camera, rig.working_distance_mm


def compute_frame_shape(camera: CameraModel) -> tuple[int, int]:
    """Return (height, width); an unspecified size is centered on the principal point."""
    return camera.height or round(2 * camera.cy + 1), camera.width or round(2 * camera.cx + 1)
