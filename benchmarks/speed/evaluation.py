"""The ``evaluate`` command, its metrics, and the baselines that have compiled kernels."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from pyeer.eer_stats import calculate_roc, get_eer_values
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree
from trimesh.registration import procrustes

from benchmarks.measurement import Row, measure_command, measure_time
from benchmarks.speed.matching import measure_numpy_pair_time
from ridgelight_recognition import metrics
from ridgelight_recognition.baselines import icp
from ridgelight_recognition.baselines.local_correlation import (
    WINDOW_SIZE,
    compute_correlation_distances,
    compute_curvature_map,
)
from ridgelight_sim.synthetic_roi import cut_depth

SUBJECT_COUNT, REFERENCES_PER_SUBJECT, PROBES_PER_SUBJECT = 150, 10, 4


def measure_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        yield from measure_evaluate_command(Path(directory))
    yield measure_eer()
    yield measure_local_correlation()
    yield measure_icp()


def write_dataset(directory: Path, subject_count: int) -> Path:
    for subject in range(subject_count):
        for sample_index in range(REFERENCES_PER_SUBJECT + PROBES_PER_SUBJECT):
            session_name = "1" if sample_index < REFERENCES_PER_SUBJECT else "2"
            path = directory / str(subject) / session_name / f"{sample_index}.npy"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, cut_depth("palm", subject, sample_index))
    return directory


def measure_evaluate_command(directory: Path) -> Iterator[Row]:
    small_dataset = write_dataset(directory / "small", SUBJECT_COUNT // 10)
    large_dataset = write_dataset(directory / "large", SUBJECT_COUNT)
    measure_command("evaluate", small_dataset, "--method", "all")  # Compiles the kernels.
    # Alternating measurements see the same load on a shared machine.
    costs, pair_times_s = [], []
    for _ in range(5):
        costs.append(measure_command("evaluate", large_dataset))
        pair_times_s.append(measure_numpy_pair_time())
    pair_count = SUBJECT_COUNT**2 * REFERENCES_PER_SUBJECT * PROBES_PER_SUBJECT
    yield Row(
        "`evaluate`, default matcher, 1,500 enrolled x 600 probes, whole command",
        median(cost.duration_s for cost in costs),
        "NumPy SND, 169 shifts, for each pair",
        median(pair_times_s) * pair_count,
        target_speedup=300,
        peak_mb=costs[-1].peak_mb,
        note="simulated palms; start-up, loading, open set and intervals included",
    )
    small_cost, large_cost = (
        measure_command(
            "evaluate",
            path,
            "--method=snd,mdcr",
            f"--report={path}.html",
            f"--scores={path}-scores",
        )
        for path in (small_dataset, large_dataset)
    )
    yield Row(
        "`evaluate` with `snd`, `mdcr`, report and score files, the same set",
        large_cost.duration_s,
        "10 x the time for a tenth of the people",
        10 * small_cost.duration_s,
        peak_mb=large_cost.peak_mb,
    )


def measure_eer() -> Row:
    mated_columns = np.arange(2000) // 10
    scores = np.random.default_rng(0).normal(size=(2000, 200)).astype(np.float32)
    scores[np.arange(2000), mated_columns] -= 4
    mated, non_mated = metrics.split_scores(scores, mated_columns)
    return Row(
        "EER of 400,000 scores, with its interval from 1,000 resamples",
        measure_time(lambda: metrics.estimate_eer(scores, mated_columns)),
        "pyeer, the EER alone",
        measure_time(lambda: get_eer_values(*calculate_roc(mated, non_mated, True)[1:]), 1),
    )


def measure_local_correlation() -> Row:
    maps = np.array([compute_curvature_map(cut_depth("palm", subject)) for subject in range(32)])

    def apply_box_filter(images: np.ndarray) -> np.ndarray:
        return uniform_filter(images, WINDOW_SIZE, axes=(1, 2))

    def correlate_with_scipy() -> None:
        mean = apply_box_filter(maps)
        inverse_std = 1 / np.sqrt(apply_box_filter(maps * maps) - mean * mean)
        for index, probe in enumerate(maps):
            covariance = apply_box_filter(maps * probe) - mean * mean[index]
            (covariance * inverse_std * inverse_std[index]).mean(axis=(1, 2))

    return Row(
        "LC baseline, 1,024 pairs of palms",
        measure_time(lambda: compute_correlation_distances(list(maps), list(maps))),
        "SciPy filters",
        measure_time(correlate_with_scipy, 3),
    )


def measure_icp() -> Row:
    references = [cut_depth("ear", subject) / np.float32(-0.7) for subject in range(16)]
    probes = [icp.sample_points(cut_depth("ear", subject, 1) / -0.7) for subject in range(16)]

    def register_with_kd_trees() -> None:
        for reference in references:
            cloud = np.dstack([*np.indices(reference.shape), reference]).reshape(-1, 3)
            tree, centroid = KDTree(cloud), icp.sample_points(reference).mean(axis=0)
            for probe in probes:
                points, error = probe - probe.mean(axis=0) + centroid, np.inf
                for _ in range(icp.MAX_ITERATIONS + 1):
                    distances, indices = tree.query(points)
                    previous_error, error = error, np.sqrt(np.mean(distances**2))
                    if error >= (1 - icp.RELATIVE_TOLERANCE) * previous_error:
                        break
                    points = procrustes(points, cloud[indices], scale=False, reflection=False)[1]

    return Row(
        "ICP baseline, 256 pairs of ears",
        measure_time(lambda: icp.compute_icp_distances(probes, references)),
        "SciPy k-d trees and trimesh",
        measure_time(register_with_kd_trees, 1),
    )
