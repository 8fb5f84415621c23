"""Palm ROI localization on real photographs: detection rate, alignment and repeatability.

Run ``python -m benchmarks.photographs`` with ``RIDGELIGHT_DATA`` set.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import numpy as np

from ridgelight.pipeline.roi_localization import Location, locate_region
from tests.support.photographs import (
    PADDINGS,
    correlate_creases,
    measure_palm_alignment,
    measure_rotation_error,
)

MAX_RELATIVE_ERROR = 0.03
MATED_STEMS = [f"{number:05}" for number in range(51, 61)]
NON_MATED_STEM = "00001"


def report_alignment(locations: list[Location]) -> None:
    accepted = [location for location in locations if location.reason is None]
    print(f"located without a retake: {len(accepted)} of {len(locations)}")
    side_ratios, offsets = np.transpose([measure_palm_alignment(each) for each in accepted])
    print(f"ROI side / palm width: {side_ratios.min():.2f} to {side_ratios.max():.2f}")
    print(f"maximum offset of the center from the midline: {offsets.max():.1%} of the width")


def report_rotation_errors(locations: list[Location], angle_count: int) -> None:
    rng = np.random.default_rng(0)
    for padding in PADDINGS:
        angles_deg = rng.uniform(0, 360, (len(locations), angle_count))
        errors = np.array(
            [
                [measure_rotation_error(location, angle_deg, padding) for angle_deg in row]
                for location, row in zip(locations, angles_deg, strict=True)
            ]
        )
        is_within_limit = errors <= MAX_RELATIVE_ERROR
        print(
            f"rotated, {padding}: {is_within_limit.mean():.1%} of {errors.size} "
            f"within {MAX_RELATIVE_ERROR:.0%}, "
            f"{is_within_limit.all(1).mean():.1%} of photographs at all {angle_count} angles, "
            f"median {np.median(errors):.2%}"
        )


def report_crease_correlation(mated_locations: list[Location], non_mated: Location) -> None:
    correlations, shifts = np.transpose(
        [
            correlate_creases(probe, reference)
            for index, probe in enumerate(mated_locations)
            for reference in mated_locations[:index]
        ]
    )
    max_non_mated = max(correlate_creases(non_mated, each)[0] for each in mated_locations)
    print(
        f"{len(correlations)} mated pairs: minimum correlation {correlations.min():.2f} "
        f"(non-mated maximum {max_non_mated:.2f}), "
        f"median shift {np.median(shifts):.1%} of the side (maximum {shifts.max():.1%})"
    )


def report_detection_rates(directory: Path) -> None:
    """Print the counts of gates and sides for the tuning half and the held-out half of a set."""
    paths = sorted(directory.iterdir())
    # Phone photographs are split by file, and the other sets by hand.
    is_phone = directory.name == "phone"
    groups = [path.stem if is_phone else path.stem.split("_")[0] for path in paths]
    group_names = sorted(set(groups))
    for parity, label in enumerate(("tuning", "held out")):
        counts: Counter[str] = Counter()
        for path, group in zip(paths, groups, strict=True):
            if group_names.index(group) % 2 != parity:
                continue
            location = locate_region(path)
            # Only the phone set has labels. The others show right hands (model-labelled).
            expected_side = "left" if "_l_" in path.name else "right"
            counts[location.gate or "located"] += 1
            if location.hand:
                counts["correct side" if location.hand == expected_side else "wrong side"] += 1
            counts["total"] += 1
        print(f"{directory.name}, {label}: {dict(sorted(counts.items()))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--angles", type=int, default=4, help="rotations per image and padding")
    angle_count = parser.parse_args().angles
    for name in ("infrared", "infrared_dim", "phone"):
        report_detection_rates(Path(os.environ["RIDGELIGHT_DATA"], "hand_photographs", name))
    paths = sorted(Path(os.environ["RIDGELIGHT_DATA"], "hands").glob("*/*"))
    locations = {path.stem: locate_region(path) for path in paths}
    report_alignment(list(locations.values()))
    report_rotation_errors(list(locations.values()), angle_count)
    report_crease_correlation([locations[stem] for stem in MATED_STEMS], locations[NON_MATED_STEM])


if __name__ == "__main__":
    main()
