"""Random simulated presentations over the working range, and the registration error on them."""

import numpy as np

from ridgelight_reconstruction.registration.motion_estimation import estimate_motion
from ridgelight_sim.presentation import SKIN_TONES, Presentation
from ridgelight_sim.rng import create_rng
from ridgelight_sim.staging import render_scan, stage

MAX_TREMOR_PX = 3  # per frame, at REFERENCE_WIDTH_PX
REFERENCE_WIDTH_PX = 1280


def _sample_pose(rng, rig, person):
    return {
        "hand": ("right", "left")[person // len(SKIN_TONES) % 2],
        "tilt_deg": rng.uniform(0, 20),
        "rotation_deg": rng.uniform(0, 360),
        "distance_mm": rig.working_distance_mm * rng.uniform(0.85, 1.15),
    }


def sample_presentation(rig, person, pose_seed=1, trait="palm", **overrides):
    """Return a presentation with random tilt, rotation, distance and tremor."""
    rng = create_rng("anywhere", person, pose_seed)  # The label is part of the seed.
    fields = _sample_pose(rng, rig, person)
    fields["tremor_px"] = rng.uniform(0, MAX_TREMOR_PX) * rig.camera.width / REFERENCE_WIDTH_PX
    return Presentation(person, pose_seed, trait, **(fields | overrides))


def sample_max_tremor_presentation(rig, trait, person, pose_seed):
    """Return a presentation with random tilt, rotation and distance, and the maximum tremor."""
    fields = _sample_pose(np.random.default_rng([person, pose_seed]), rig, person)
    tremor_px = MAX_TREMOR_PX * rig.camera.width / REFERENCE_WIDTH_PX
    return Presentation(person, pose_seed, trait, tremor_px=tremor_px, **fields)


def perturb_rig(rig, seed):
    """Return `rig` with narrower beams, and LED errors of 4 mm, 3 degrees and 8% (one sigma)."""
    rng = create_rng("miscalibrated", seed)
    lights = tuple(
        light.model_copy(
            update={
                "position_mm": tuple(light.position_mm + rng.normal(0, 4, 3)),
                "axis": tuple(light.axis + rng.normal(0, 0.05, 3)),
                "intensity": light.intensity * rng.normal(1, 0.08),
                "beam_exponent": light.beam_exponent + 0.5,
            }
        )
        for light in rig.lights
    )
    return rig.model_copy(update={"lights": lights})


def measure_roi_misregistration(rig, presentation):
    """Return the RMS residual misregistration at the ROI's corners in pixels, and the motion."""
    scene, light_count = stage(rig, presentation), len(rig.lights)
    rng = create_rng("order", presentation.person)
    order = rng.permutation(np.arange(-1, light_count)).tolist()
    motion = estimate_motion(render_scan(rig, scene, order))
    reference_step = order.index(motion.reference)
    landmark_name, half_side_mm = (
        ("palm_centre", 30) if presentation.trait == "palm" else ("forefinger_joint", 10)
    )
    half_side_px = half_side_mm * rig.camera.fx / rig.working_distance_mm
    center = scene.truth(reference_step).landmarks[landmark_name]
    offsets = half_side_px * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    corners = np.c_[center + offsets, np.ones(4)]
    inverse_reference = np.linalg.inv(np.vstack([scene.compute_motion(reference_step), [0, 0, 1]]))
    true_transforms = [
        scene.compute_motion(order.index(light_index)) @ inverse_reference
        for light_index in range(light_count)
    ]
    corner_errors = (motion.transforms - true_transforms)[rig.primary_indices] @ corners.T
    return float(np.sqrt(corner_errors.var(0).sum(0).mean())), motion
