"""Accuracy of integration and calibration: ``python -m benchmarks.surfaces``.

Real data comes from ``RIDGELIGHT_DATA``. ``--memory`` instead reconstructs 96 frames of 20
megapixels, which takes minutes and 8 GB of disk.
"""

import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import ridgelight
from benchmarks.measurement import measure_command
from ridgelight.simulation.calibration_rig import create_calibration_simulation
from ridgelight_acquisition.rig import Rig
from ridgelight_core.image_io import encode_image
from tests.support.reconstruction_accuracy import (
    measure_depth_errors,
    measure_normal_deviations,
    measure_sphere_errors,
)


def write_sinusoid_frames(
    directory: Path, shape: tuple[int, int], light_count: int, suffix: str = ".png"
) -> None:
    """Write a sinusoidal Lambertian disk under distant lights, as 16-bit PNG or color JPEG."""
    rows, columns = (axis.astype(np.float32) for axis in np.ogrid[: shape[0], : shape[1]])
    wave = np.cos(columns / 23 + rows / 37)
    normals = cv2.merge([0.37 * wave, -0.23 * wave, np.ones_like(wave)])
    mask = np.hypot(2 * rows / shape[0] - 1, 2 * columns / shape[1] - 1) < 1.2
    texture = np.random.default_rng(0).normal(0.8, 0.02, shape).astype(np.float32)
    albedo = texture * mask / np.sqrt(1 + 0.19 * wave**2)
    lp_lines = [str(light_count)]
    for index in range(light_count):
        z = 0.5 + 0.45 * index / light_count
        direction = np.r_[
            np.sqrt(1 - z**2) * np.array([np.cos(2.4 * index), np.sin(2.4 * index)]), z
        ]
        shading = np.maximum(cv2.transform(normals, direction[None]) * albedo, 0)
        if suffix == ".jpg":
            image = cv2.merge([(shading ** (1 / 2.2) * 255).astype(np.uint8)] * 3)
        else:
            image = (shading * 65535).astype(np.uint16)
        (directory / f"{index}{suffix}").write_bytes(encode_image(image, suffix))
        lp_lines.append(
            f"{index}{suffix} " + " ".join(f"{component:.6f}" for component in direction)
        )
    (directory / "dome.lp").write_text("\n".join(lp_lines))


def main() -> None:
    if "--memory" in sys.argv:
        with tempfile.TemporaryDirectory() as directory:
            write_sinusoid_frames(Path(directory), (3648, 5472), 96, ".jpg")
            cost = measure_command("reconstruct", directory, "--out", f"{directory}/out")
        print("96 frames of 20 megapixels (simulated): {:.0f} s, {:.0f} MB".format(*cost))
        return
    scanner, set_board_pose, true_rig = create_calibration_simulation(Rig.reference(), 20)
    rig = ridgelight.calibrate_live(scanner, set_board_pose).rig
    calibrated_deg, nominal_deg = measure_normal_deviations(true_rig, [rig, scanner.rig])
    position_errors_mm = rig.get_light_positions() - true_rig.get_light_positions()
    mean_error_mm = np.linalg.norm(position_errors_mm, axis=1).mean()
    print(
        f"simulated rig: {calibrated_deg:.2f} degrees (nominal {nominal_deg:.1f}), "
        f"LED position error {mean_error_mm:.1f} mm"
    )
    if "RIDGELIGHT_DATA" in os.environ:
        data_directory = Path(os.environ["RIDGELIGHT_DATA"])
        print(
            "Lambertian sphere (real): {:.1f} degrees, depth error {:.1%} of its radius".format(
                *measure_sphere_errors(data_directory)
            )
        )
        for integrator in "frankot-chellappa", "masked", "auto":
            errors = measure_depth_errors(data_directory, integrator)
            summary = ", ".join(f"{name} {error:.2f}" for name, error in errors.items())
            print(f"{integrator} (real): {summary}; mean {np.mean([*errors.values()]):.2f} mm")


if __name__ == "__main__":
    main()
