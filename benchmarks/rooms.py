"""Identification from raw frames of relief derived from COEP photographs, in simulated rooms.

Run ``python -m benchmarks.rooms [CONDITION ...] [--subjects odd|even|all] [--probes 3]``. The
parameters were tuned on the even subjects. Photograph 1 is enrolled on a black backdrop.
"""

import argparse
import os
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.whole_hands import enroll_subjects, run_attempt
from ridgelight.executor import map_jobs
from ridgelight.simulation.dataset_generation import group_photographs
from ridgelight_acquisition.rig import Rig
from ridgelight_sim.environment import Background, ImagingDefects
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.rng import create_rng
from tests.support.poses import sample_presentation

# The fields of the background, and the relief scale, of each condition.
CONDITIONS = {
    "black": (None, 1.0),
    "clutter": ({"kind": "clutter", "distance_mm": 545}, 1.0),
    "shallow": (None, 0.4),
    "wall": ({"albedo": 0.85, "distance_mm": 420}, 1.0),
    "clutter-unshadowed": ({"kind": "patches", "distance_mm": 545, "cast_shadows": False}, 1.0),
    "wall-unshadowed": ({"albedo": 0.85, "distance_mm": 420, "cast_shadows": False}, 1.0),
    "torso": ({"kind": "torso", "distance_mm": 480}, 1.0),
}
DEFECTS = ImagingDefects(vignetting=0.25, fixed_pattern_noise=0.005)


def create_presentation(
    rig: Rig, subject: int, pose_seed: int, path: Path, relief_scale: float, background: dict | None
) -> Presentation:
    """Return a standard pose of the hand in the photograph at `path`."""
    return sample_presentation(
        rig,
        subject,
        pose_seed,
        photograph=path,
        relief_scale=relief_scale,
        watch=create_rng("watch", subject).random() < 0.3,
        background=background and Background(seed=subject + 1000 * pose_seed, **background),
        defects=DEFECTS,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", choices=CONDITIONS)
    parser.add_argument("--subjects", choices=("odd", "even", "all"), default="odd")
    parser.add_argument("--probes", type=int, choices=(1, 2, 3), default=3, help="per subject")
    parser.add_argument("--binning", type=int, default=1)
    arguments = parser.parse_args()
    directory = Path(os.environ["RIDGELIGHT_DATA"], "hand_photographs", "coep")
    paths = {
        int(name): subject_paths
        for name, subject_paths in group_photographs(directory).items()
        if arguments.subjects in ("all", ("even", "odd")[int(name) % 2])
    }
    rig, indices = Rig.reference("palm").binned(arguments.binning), {}
    print(
        "| Condition | Probes | Matched | `no_match` | Retakes | False matches |\n"
        + "|---" * 6
        + "|"
    )
    for name in arguments.conditions or CONDITIONS:
        background, scale = CONDITIONS[name]
        if scale not in indices:
            indices[scale], _ = enroll_subjects(
                rig,
                "palm",
                list(paths),
                lambda rig, _, subject, seed, scale=scale: create_presentation(
                    rig, subject, seed, paths[subject][0], scale, None
                ),
            )
        probes = [
            create_presentation(rig, subject, seed, path, scale, background)
            for subject in paths
            for seed, path in enumerate(paths[subject][1 : 1 + arguments.probes], 1)
        ]
        results = list(map_jobs(partial(run_attempt, rig, indices[scale]), probes))
        outcomes = Counter(result.outcome for result in results)
        match_count, no_match_count = outcomes.pop("match", 0), outcomes.pop("no_match", 0)
        false_match_count = sum(result.is_false_match for result in results)
        retakes = ", ".join(f"{count} `{gate}`" for gate, count in outcomes.items()) or 0
        print(
            f"| {name} | {len(results)} | {match_count} ({match_count / len(results):.0%}) "
            f"| {no_match_count} | {retakes} | {false_match_count} |",
            flush=True,
        )
        for probe, result in zip(probes, results, strict=True):
            if result.outcome != "match":
                print(f"{name}: {result.outcome} for {probe.photograph}", file=sys.stderr)


if __name__ == "__main__":
    main()
