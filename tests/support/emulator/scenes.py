"""A small rig, and a scene from which each frame's light can be identified."""

import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK


class LightCodedScene:
    """Random images whose value range is distinct for each light."""

    def __init__(self, shape=(16, 24)):
        self._images = np.random.default_rng(0).integers(0, 200, (17, *shape), np.uint16)

    def render_frame(self, light_index, step_index=0):
        return self._images[light_index - DARK] + np.uint16(220 * (light_index - DARK))


def create_small_rig(light_count=4, shape=(16, 24), white_level=4095):
    """Return the palm rig with a subset of its lights and a small crop."""
    rig = Rig.reference().with_lights([index * 8 // light_count for index in range(light_count)])
    camera = rig.camera.crop_window(0, 0, *shape).model_copy(update={"white_level": white_level})
    return rig.model_copy(update={"camera": camera, "devices": Rig.reference().devices})


def has_expected_frames(scan, scene=None):
    """Return whether each frame of `scan` equals that of `scene` under the same light."""
    scene = scene or LightCodedScene(scan.shape)
    frames = enumerate([scan.ambient, *scan.frames], DARK)
    return all(
        np.array_equal(frame, scene.render_frame(light_index)) for light_index, frame in frames
    )
