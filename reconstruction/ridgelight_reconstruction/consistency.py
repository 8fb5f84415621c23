"""The refusal of inconsistent input, which frames and normal maps share."""

import math

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.errors import InputError

# Between the optical axis and the farthest edge; the widest rectilinear lenses reach about 60.
_MAX_VIEW_ANGLE_DEG = 62


def report_inconsistency(error: InputError | None, allow_inconsistent: bool) -> tuple[str, ...]:
    """Raise `error`, if there is one, or with `allow_inconsistent` return its cause as a note."""
    if error is None:
        return ()
    if allow_inconsistent:
        return (f"inconsistent: {error.message}",)
    override = "{parameter:allow_inconsistent} gives the result anyway"
    error.hint = f"{error.hint}; {override}" if error.hint else override
    raise error


def find_field_of_view_error(
    camera: CameraModel | None, shape: tuple[int, ...]
) -> InputError | None:
    """Return an error if no lens gives an image of `shape` the field of view of `camera`."""
    if camera is None:
        return None
    height, width = shape[:2]
    tangent = max(
        max(camera.cx, width - camera.cx) / camera.fx,
        max(camera.cy, height - camera.cy) / camera.fy,
    )
    if (angle_deg := math.degrees(math.atan(tangent))) <= _MAX_VIEW_ANGLE_DEG:
        return None
    return InputError(
        f"the camera matrix does not fit the {width} x {height} image: with fx = {camera.fx:g} and "
        f"cx = {camera.cx:g}, its edge is {angle_deg:.0f} degrees off the optical axis",
        hint="give fx, fy, cx and cy in pixels of this image, not normalized or in mm",
    )
