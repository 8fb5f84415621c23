"""Registration error on simulated hands with known tremor, and on shifted real frames."""

import os
from pathlib import Path

import numpy as np

from ridgelight.sources.loading import load_source
from ridgelight_acquisition.rig import Rig
from tests.support import poses, reconstruction_accuracy

SUBJECTS = range(100, 136)


def report_simulated_errors() -> None:
    print("| Simulated | Tremor, px per frame | Median error, px | Maximum | Detected as static |")
    print("|---|---|---|---|---|")
    palm_rig, knuckle_rig = Rig.reference("palm"), Rig.reference("knuckle")
    for name, rig, trait, tremors_px in (
        ("Palm", palm_rig, "palm", (0, 3, 10)),
        ("Finger in close-up", knuckle_rig, "knuckle", (0, 3, 10)),
        ("Back of the hand", palm_rig, "knuckle", (3,)),
        ("Palm, 4 lights", palm_rig.with_lights([0, 2, 4, 6]), "palm", (3,)),
        ("Palm, 3 lights", palm_rig.with_lights([0, 3, 5]), "palm", (3,)),
    ):
        for tremor_px in tremors_px:
            presentations = (
                poses.sample_presentation(rig, subject, trait=trait, tremor_px=tremor_px)
                for subject in SUBJECTS
            )
            results = (poses.measure_roi_misregistration(rig, each) for each in presentations)
            errors_px, motions = zip(*results, strict=True)
            static_count = sum(motion.largest_px == 0 for motion in motions)
            print(
                f"| {name} | {tremor_px} | {np.median(errors_px):.2f} | {max(errors_px):.2f} "
                f"| {static_count} |"
            )


def report_diligent_errors(directory: Path) -> None:
    print("\n| Real | Error when static, px | Shifted by 3 px per frame |\n|---|---|---|")
    for name in ("cat", "ball", "reading"):
        scan = load_source(directory / name)
        scan = scan.with_lights(reconstruction_accuracy.DILIGENT_RING_INDICES)
        static_error_px, shifted_error_px = (
            reconstruction_accuracy.measure_registration_error(scan, step_px) for step_px in (0, 3)
        )
        print(f"| {name} | {static_error_px:.2f} | {shifted_error_px:.2f} |")


def main() -> None:
    report_simulated_errors()
    if data_directory := os.environ.get("RIDGELIGHT_DATA"):
        report_diligent_errors(Path(data_directory, "diligent"))


if __name__ == "__main__":
    main()
