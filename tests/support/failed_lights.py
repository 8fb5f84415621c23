"""Simulated scans from a rig whose LEDs are dead or weak."""

from dataclasses import replace

from ridgelight_acquisition.scan import DARK
from ridgelight_sim.rng import create_rng
from ridgelight_sim.staging import render_scan, stage


def render_with_gains(rig, presentation, gain_by_light, source_by_light=None):
    """Render a scan in random order, with the intensity of some lights multiplied by a gain.

    `source_by_light` gives the light that a frame shows instead of its own, as in a replay.
    """
    scene, sources = stage(rig, presentation), source_by_light or {}
    lights = [DARK, *range(len(rig.lights))]
    order = create_rng("order", presentation.person, presentation.visit).permutation(lights)
    scan = render_scan(rig, scene, [sources.get(light, light) for light in order.tolist()])
    frames = scan.frames.copy()
    for light, gain in gain_by_light.items():
        ambient = scene.render_frame(DARK, scan.order.index(light))
        frames[light] = (gain * frames[light] + (1 - gain) * ambient).round()
    frames = frames[[sources.get(light, light) for light in range(len(frames))]]
    return replace(scan, frames=frames, order=tuple(order.tolist()))
