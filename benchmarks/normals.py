"""Accuracy of reconstruction on rendered skin, and on real data if ``RIDGELIGHT_DATA`` is set."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from ridgelight_reconstruction.io.image_directory import load_folder
from ridgelight_reconstruction.photometric_stereo.reconstruction import METHODS, reconstruct
from tests.support.reconstruction_accuracy import (
    DILIGENT_RING_INDICES,
    measure_statuette_distance,
    solve_trimmed_baseline,
)
from tests.support.rendering import (
    SPECULAR_GAINS,
    SPECULAR_LOBES,
    build_ring_rig,
    compute_angular_errors,
    compute_surface_errors,
    render_skin_scan,
)

WORKING_DISTANCE_MM = 200


def report_skin_errors() -> None:
    print("Simulated: degrees / mm of depth error / mm of distance error, at -30, 0 and +30 mm")
    cases: dict[str, dict[str, Any]] = {"Lambertian plane": {"dome": 0, "relief": 0}}
    cases |= {name: {"specular": lobe} for name, lobe in SPECULAR_LOBES.items()}
    for name, options in cases.items():
        cells = []
        for offset_mm in (-30, 0, 30):
            scan, truth = render_skin_scan(build_ring_rig(), offset=offset_mm, seed=1, **options)
            surface = reconstruct(scan)
            assert surface.distance_mm is not None
            angular_error_deg, depth_error_mm = compute_surface_errors(surface, truth)
            distance_error_mm = abs(surface.distance_mm - WORKING_DISTANCE_MM - offset_mm)
            cells.append(
                f"{angular_error_deg:.2f} / {depth_error_mm:.2f} / {distance_error_mm:.1f}"
            )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def report_specular_variation_errors() -> None:
    print(f"Simulated: degrees with specular strength varying by 40%: {', '.join(SPECULAR_GAINS)}")
    rig = build_ring_rig(binning=2)
    for name, lobe in SPECULAR_LOBES.items():
        cells = []
        for gain in SPECULAR_GAINS.values():
            scan, truth = render_skin_scan(rig, lobe, specular_gain=gain, seed=1)
            cells.append(f"{compute_surface_errors(reconstruct(scan), truth)[0]:.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def report_statuette_distances(data_directory: Path) -> None:
    print("Real: median distance in mm from the statuette to its laser scan")
    for method in METHODS:
        print(
            f"| {method} | {measure_statuette_distance(data_directory, method):.2f} |", flush=True
        )


def report_diligent_errors(directory: Path) -> None:
    object_paths = sorted(path for path in directory.iterdir() if path.is_dir())
    print(f"Real: mean degrees on {', '.join(path.name for path in object_paths)}, and their mean")
    table: dict[tuple[int, str], list[float]] = {}
    for path in object_paths:
        full_scan, true_normals = load_folder(path), loadmat(path / "Normal_gt.mat")["Normal_gt"]
        for scan in (full_scan.with_lights(DILIGENT_RING_INDICES), full_scan):
            samples = scan.frames[:, scan.mask].T / [light.intensity for light in scan.rig.lights]
            directions = scan.rig.compute_light_directions()
            normals_by_method = {"leave-out": solve_trimmed_baseline(samples, directions)} | {
                method: reconstruct(scan, method, integrator="masked").normals[scan.mask]
                for method in METHODS
            }
            for method, normals in normals_by_method.items():
                error_deg = compute_angular_errors(normals, true_normals[scan.mask]).mean()
                table.setdefault((len(scan.frames), method), []).append(error_deg)
    for (light_count, method), errors_deg in table.items():
        cells = (f"{error_deg:.2f} |" for error_deg in [*errors_deg, np.mean(errors_deg)])
        print(f"| {method} | {light_count} |", *cells)


def main() -> None:
    report_skin_errors()
    report_specular_variation_errors()
    if data_directory := os.environ.get("RIDGELIGHT_DATA"):
        report_diligent_errors(Path(data_directory, "diligent"))
        report_statuette_distances(Path(data_directory))


if __name__ == "__main__":
    main()
