"""Cached scans and photographs of simulated hands, at reduced resolution."""

from functools import cache

import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan, stage

BINNED_RIGS = {name: Rig.reference(name).binned(2) for name in ("palm", "knuckle")}


@cache
def render_hand_scan(rig_name="palm", **fields):
    """Return a scan of the `Presentation` with `fields`."""
    return render_scan(BINNED_RIGS[rig_name], Presentation(**{"person": 3, **fields}))


@cache
def render_hand_photograph(rig_name="palm", **fields):
    """Return an RGB image of the `Presentation` with `fields`, and its true landmarks by name."""
    rig = Rig.reference(rig_name).binned(2 if rig_name == "palm" else 3)
    scene = stage(rig, Presentation(**{"person": 2, "tremor_px": 0, **fields}))
    mean_frame = render_scan(rig, scene).frames.mean(0)
    photograph = np.uint8((mean_frame / mean_frame.max())[..., None] ** 0.8 * [240, 180, 150])
    return photograph, {name: np.array(point) for name, point in scene.truth().landmarks.items()}
