"""A scene that replays a stored scan."""

import numpy as np

from ridgelight_acquisition.scan import DARK


class RecordedScene:
    """Returns the frames of `scan` in their recorded order, whichever light is on."""

    def __init__(self, scan):
        order = scan.order or (DARK, *range(len(scan.frames)))
        ambient = np.zeros_like(scan.frames[0]) if scan.ambient is None else scan.ambient
        self._frames = [ambient if index == DARK else scan.frames[index] for index in order]

    def render_frame(self, light_index, step_index):
        return self._frames[step_index % len(self._frames)].astype(np.uint16)
