"""Accuracy measures for reconstruction, shared by the tests and the benchmarks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import ridgelight
from ridgelight import Presentation, Rig, Scan, estimate_motion, reconstruct, render_scan, stage
from ridgelight_core.image_io import read_mask
from ridgelight_reconstruction.rays import compute_view_rays
from tests.support.shapes import compute_angle_deg

DILIGENT_RING_INDICES = [83, 79, 55, 31, 35, 24, 48, 72]
"""The eight of DiLiGenT's 96 lights that approximate a ring."""


def measure_registration_error(scan: Scan, step_px: float) -> float:
    """Shift a static scan's frames along a random walk; return the RMS error of registration."""
    rng, frame_count = np.random.default_rng(0), len(scan.frames)
    order, heading = rng.permutation(frame_count), np.cumsum(rng.normal(0, 0.9, frame_count))
    shifts = np.empty((frame_count, 2))
    shifts[order] = np.cumsum(step_px * np.c_[np.cos(heading), np.sin(heading)], axis=0)
    size = scan.shape[::-1]
    frames = [
        cv2.warpAffine(frame, np.c_[np.eye(2), shift], size, flags=cv2.INTER_CUBIC)
        for frame, shift in zip(scan.frames, shifts, strict=True)
    ]
    motion = estimate_motion(replace(scan, frames=np.array(frames), order=tuple(order.tolist())))
    return float(np.sqrt((motion.transforms @ [*np.divide(size, 2), 1] - shifts).var(0).sum()))


def solve_trimmed_baseline(samples: NDArray, lights: NDArray) -> NDArray:
    """Return (P, 3) normals from (P, N) samples, trimming shadows and outliers down to 60%."""
    inliers = samples >= np.median(samples, 1, keepdims=True) / 4
    products = (lights[:, :, None] * lights[:, None]).reshape(-1, 9)
    min_inlier_count = max(5, round(0.6 * len(lights)))
    while True:
        matrices = (inliers @ products).reshape(-1, 3, 3) + 1e-9 * np.eye(3)
        scaled_normals = np.linalg.solve(matrices, ((inliers * samples) @ lights)[..., None])[
            ..., 0
        ]
        trimmable = np.flatnonzero(inliers.sum(1) > min_inlier_count)
        if not len(trimmable):
            return scaled_normals / np.maximum(
                np.linalg.norm(scaled_normals, axis=1, keepdims=True), 1e-12
            )
        outlier_indices = np.where(inliers, abs(samples - scaled_normals @ lights.T), -1).argmax(1)
        inliers[trimmable, outlier_indices[trimmable]] = False


def measure_depth_errors(data_directory: Path, integrator: str) -> dict[str, float]:
    """Return each object's mean absolute depth error in mm, after scaling by the median ratio."""
    errors = {}
    for directory in sorted((data_directory / "integration").iterdir()):
        surface = ridgelight.reconstruct_source(directory, integrator=integrator).surface
        with np.load(directory / "depth_gt.npz") as arrays:
            truth = arrays[arrays.files[0]]
        valid_mask = read_mask(directory / "mask.png") & np.isfinite(truth)
        depth, truth = surface.depth[valid_mask], truth[valid_mask]
        errors[directory.name] = float(abs(depth * np.median(truth / depth) - truth).mean())
    return errors


def measure_statuette_distance(
    data_directory: Path, method: str = "default", point_count: int = 30_000
) -> float:
    """Return the median distance in mm from the statuette's surface to its laser scan.

    The alignment is rigid point-to-point ICP that rejects no pairs.
    """
    directory = data_directory / "near_light"
    surface = ridgelight.reconstruct_source(directory / "statuette", method=method).surface
    x, y = compute_view_rays(surface.camera, surface.mask.shape)
    points = (np.dstack([x, y, -np.ones_like(x)]) * surface.depth[..., None])[surface.mask]
    points = np.random.default_rng(0).choice(points, point_count, replace=False).astype(float)
    # The scanner's x points up, its y right and its z away. Its view is about 30 degrees lower.
    reference = np.load(directory / "statuette_laser_scan.npy")[:, [1, 0, 2]] * [1, 1, -1]
    points = Rotation.from_euler("x", 30, degrees=True).apply(points - points.mean(0))
    points += reference.mean(0)
    tree = KDTree(reference, balanced_tree=False, compact_nodes=False)
    for subset in [slice(500)] * 60 + [slice(4000)] * 40 + [slice(None)] * 20:
        source = points[subset]
        target = reference[tree.query(source)[1]]
        rotation = Rotation.align_vectors(target - target.mean(0), source - source.mean(0))[0]
        points = rotation.apply(points - source.mean(0)) + target.mean(0)
    return float(np.median(tree.query(points)[0]))


def measure_normal_deviations(truth: Rig, assumed_rigs: Sequence[Rig]) -> list[float]:
    """Return the mean angle in degrees between the normals under `truth` and each assumed rig."""
    scene = stage(truth, Presentation(tremor_px=0))
    scan, hand_mask = render_scan(truth, scene), scene.truth().mask
    expected, *actual_normals = (
        reconstruct(
            replace(scan, rig=rig), mask=hand_mask, integrator="masked", allow_inconsistent=True
        ).normals[hand_mask]
        for rig in (truth, *assumed_rigs)
    )
    return [float(compute_angle_deg(expected, normals).mean()) for normals in actual_normals]


def measure_sphere_errors(data_directory: Path) -> tuple[float, float]:
    """Return the matte sphere's angular and relative depth error after sphere calibration."""
    rig = ridgelight.calibrate(data_directory / "spheres" / "chrome").rig
    surface = ridgelight.reconstruct_source(data_directory / "spheres" / "gray", rig=rig).surface
    mask = read_mask(data_directory / "spheres" / "gray" / "gray.mask.png")
    rows, columns = np.nonzero(mask)
    radius = np.sqrt(len(rows) / np.pi)
    x, y = (columns - columns.mean()) / radius, (rows.mean() - rows) / radius
    z = np.sqrt(np.maximum(1 - x**2 - y**2, 0))
    angle = float(compute_angle_deg(surface.normals[mask], np.stack([x, y, z], axis=1)).mean())
    return angle, float((surface.depth[mask] / radius + z).std())
