"""Construction of the scene of a presentation, and rendering of complete scans."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_core.errors import InputError
from ridgelight_sim.attack_instruments import create_attack_instrument
from ridgelight_sim.models.hand import create_hand_surface
from ridgelight_sim.models.materials import convert_to_band
from ridgelight_sim.presentation import Presentation, ResolvedPresentation, resolve_presentation
from ridgelight_sim.rendering.camera import compute_frame_shape, get_camera_geometry
from ridgelight_sim.rendering.height_field import HeightField, Pose
from ridgelight_sim.rendering.renderer import HeightFieldScene, Scene
from ridgelight_sim.rng import create_rng


class _ReplayAttackScene(HeightFieldScene):
    """Renders each step under the light in `recorded_order`, whichever light is on."""

    recorded_order: Sequence[int]

    def render_frame(self, light_index: int, step_index: int) -> NDArray[np.uint16]:
        recorded_light_index = self.recorded_order[step_index % len(self.recorded_order)]
        return super().render_frame(recorded_light_index, step_index)


def stage(rig: Rig, presentation: Presentation | None = None) -> HeightFieldScene:
    """Build the scene of a presentation.

    Parameters
    ----------
    rig : Rig
        A rig with near lights.
    presentation : Presentation, optional
        By default, the scene is empty.

    Returns
    -------
    HeightFieldScene
        Its ``truth(step)`` returns the true normals, depth, albedo, mask and landmarks.

    Raises
    ------
    InputError
        If `rig` has distant lights, or the ``recorded_order`` of a replay does not match it.
    """
    if presentation is None:
        return HeightFieldScene(rig, None, ambient=0.03)
    resolved = resolve_presentation(presentation, rig)
    surface, pose = _create_posed_surface(rig, resolved)
    seed = _format_seed(resolved)
    scene_class = _ReplayAttackScene if resolved.kind == "replay" else HeightFieldScene
    scene = scene_class(
        rig,
        surface,
        pose,
        ambient=resolved.ambient,
        flicker=resolved.flicker,
        tremor_px=resolved.tremor_px,
        defocus_px=resolved.defocus_px,
        exposure=resolved.exposure,
        velocity_mm_s=resolved.velocity_mm_s,
        angular_velocity_deg_s=resolved.angular_velocity_deg_s,
        background=resolved.background,
        defects=resolved.defects,
        seed=seed,
        band_surfaces={
            band: convert_to_band(surface, resolved, band)
            for band in {light.band for light in rig.lights} - {"white"}
        },
    )
    if isinstance(scene, _ReplayAttackScene):
        scene.recorded_order = _resolve_order(rig, resolved.recorded_order, ("recorded", seed))
    return scene


def render_scan(
    rig: Rig, subject: Presentation | Scene | None, order: Sequence[int] | None = None
) -> Scan:
    """Render a complete scan without simulating the devices.

    Parameters
    ----------
    rig : Rig
        A rig with near lights.
    subject : Presentation, Scene or None
        The content of the scan; None for an empty scene.
    order : sequence of int, optional
        A permutation of the light indices and ``DARK``. If it omits the secondary band, those
        lights fire last. By default, a seeded shuffle that omits them.

    Returns
    -------
    Scan
        Equal presentations give identical scans.

    Raises
    ------
    InputError
        If `rig` has distant lights or `order` is not such a permutation.
    """
    seed = _format_seed(subject) if isinstance(subject, Presentation) else 0
    order = _resolve_order(rig, order, ("order", seed))
    scene = stage(rig, subject) if subject is None or isinstance(subject, Presentation) else subject
    frame_by_light = {
        light_index: scene.render_frame(light_index, step_index)
        for step_index, light_index in enumerate(order)
    }
    frames = np.stack([frame_by_light[light_index] for light_index in range(len(rig.lights))])
    return Scan(frames, rig, frame_by_light[DARK], order=order)


def _format_seed(presentation: Presentation) -> str:
    return (
        f"{presentation.person} {presentation.visit} {presentation.trait} "
        f"{presentation.hand} {presentation.finger} {presentation.kind}"
    )


def _resolve_order(rig: Rig, order: Sequence[int] | None, seed: object) -> tuple[int, ...]:
    """Return the validated `order`, or a random permutation if it is None."""
    light_indices, primary_indices = [DARK, *range(len(rig.lights))], [DARK, *rig.primary_indices]
    if order is None:
        order = create_rng(seed).permutation(primary_indices).tolist()
    if sorted(order) == primary_indices:
        order = [*order, *rig.secondary_indices]
    if sorted(order) != light_indices:
        raise InputError(f"order must be a permutation of {light_indices}, not {list(order)}")
    return tuple(map(int, order))


def _create_posed_surface(rig: Rig, presentation: ResolvedPresentation) -> tuple[HeightField, Pose]:
    camera, _ = get_camera_geometry(rig)
    pixel_mm = presentation.distance_mm / camera.fx
    height, width = compute_frame_shape(camera)
    diagonal_mm = pixel_mm * float(np.hypot(height, width))
    extent_mm = 0.55 * diagonal_mm + float(np.hypot(*presentation.offset_mm))
    surface = create_hand_surface(presentation, 0.9 * pixel_mm, extent_mm)
    if presentation.kind in ("print", "curved_print", "screen", "cast"):
        surface = create_attack_instrument(surface, presentation)
    pose = Pose.from_angles(
        presentation.distance_mm,
        presentation.tilt_deg,
        presentation.tilt_direction_deg,
        presentation.rotation_deg,
        presentation.offset_mm,
    )
    # Subjects center the whole hand rather than the palm, if the field of view allows it.
    if not presentation.close_up and presentation.kind != "patch":
        shift_mm = np.clip(pixel_mm * min(height, width) / 2 - 70, 0, 32 * presentation.size)
        pose.translation[:2] -= shift_mm * pose.rotation[:2, 1]
    return surface, pose
