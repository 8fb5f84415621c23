"""The robust normal solver against a NumPy baseline, and full reconstructions at two sizes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.measurement import Row, measure_peak_mb, measure_time
from ridgelight_acquisition.rig import Light, Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_reconstruction.photometric_stereo.light_model import LightModel
from ridgelight_reconstruction.photometric_stereo.noise_model import NoiseModel
from ridgelight_reconstruction.photometric_stereo.observations import BandReader
from ridgelight_reconstruction.photometric_stereo.reconstruction import reconstruct
from ridgelight_reconstruction.photometric_stereo.tiled_solver import (
    SolverContext,
    solve_normal_maps,
)
from ridgelight_reconstruction.photometric_stereo.variable_projection import (
    build_shading_model,
    count_coefficients,
)
from ridgelight_reconstruction.surface import Window
from tests.support.reconstruction_accuracy import solve_trimmed_baseline
from tests.support.rendering import SPECULAR_LOBES, build_ring_rig, render_skin_scan

LARGE_CAMERA = {"fx": 3795, "fy": 3795, "cx": 1011.5, "cy": 809.5, "width": 2024, "height": 1620}


def measure_rows() -> Iterator[Row]:
    yield measure_robust_normals()
    small_scan, large_scan = (
        render_skin_scan(rig, SPECULAR_LOBES["GGX"])[0]
        for rig in (build_ring_rig(), build_ring_rig(**LARGE_CAMERA))
    )
    for method in ("default", "least-squares", "accurate"):
        small_s = measure_time(partial(reconstruct, small_scan, method), 3)
        reconstruct_large = partial(reconstruct, large_scan, method)
        yield Row(
            f"reconstruct, {method}, near ring, specular, 2024 x 1620",
            measure_time(reconstruct_large, 1),
            "10 x 640 x 512",
            10 * small_s,
            peak_mb=measure_peak_mb(reconstruct_large),
        )


def measure_robust_normals() -> Row:
    """Time the solver from samples to normals, albedo and evidence, with 5 samples per pixel."""
    near_light_rig = build_ring_rig()
    frames = render_skin_scan(near_light_rig, SPECULAR_LOBES["sharp GGX"])[0].frames
    directions = near_light_rig.compute_light_directions()
    rig = Rig(lights=tuple(Light(direction=tuple(direction)) for direction in directions))
    scan, light_model = Scan(frames, rig), LightModel(rig)
    lambertian_model = build_shading_model(np.zeros(count_coefficients(light_model)), len(frames))
    context = SolverContext(
        light_model, lambertian_model, None, np.ones(scan.shape, np.float32), None, frames.mean()
    )

    # Both solvers start from the same samples, each in its preferred memory layout.
    band_reader = BandReader(scan, Window(0, 0, *scan.shape), None)
    samples = np.ascontiguousarray(frames.reshape(len(frames), -1).T, float)

    def solve_normals() -> None:
        solve_normal_maps(band_reader, context, None, NoiseModel(0, 1), lambda items, label: items)

    baseline_s = measure_time(
        lambda: solve_trimmed_baseline(samples, rig.compute_light_directions()), 3
    )
    return Row(
        "Robust normals, 8 lights, 640 x 512",
        measure_time(solve_normals, 15),
        "batched NumPy leave-out",
        baseline_s,
        target_speedup=20,
        peak_mb=measure_peak_mb(solve_normals),
    )
