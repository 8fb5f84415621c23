"""Match, retake and false match rates as functions of tilt, distance, motion and ambient light.

Run ``python -m benchmarks.working_range [--picture docs/images/working-range.png]``. Frames are
binned to 640 x 512; motion is in pixels of the unbinned frame.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.whole_hands import AttemptResult, enroll_subjects, run_attempt
from ridgelight.executor import map_jobs
from ridgelight_acquisition.rig import Rig
from ridgelight_sim.presentation import Presentation


class Sweep(NamedTuple):
    """The values of one `Presentation` field, in the unit that `label` states."""

    label: str
    field_name: str
    values: tuple[float, ...]


type SweepResults = dict[tuple[Sweep, float], list[AttemptResult]]

BINNING = 2
SWEEPS = (
    Sweep("Tilt, degrees", "tilt_deg", (0, 10, 20, 25, 30, 35, 40, 50, 60)),
    Sweep(
        "Distance, working distances",
        "distance_mm",
        (0.55, 0.7, 0.78, 0.85, 1, 1.15, 1.25, 1.4, 1.8),
    ),
    Sweep("Motion, pixels per frame", "tremor_px", (0, 3, 6, 9, 12, 18, 26, 40, 60)),
    Sweep(
        "Ambient light, fraction of white level",
        "ambient",
        (0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.9, 1.4, 2),
    ),
)
LINE_COLORS = {"matched": "#0072b2", "retake": "#e69f00", "not matched": "#777777"}


def sample_nominal_presentation(rig: Rig, trait: str, subject: int, pose_seed: int) -> Presentation:
    rotation_deg = np.random.default_rng([subject, pose_seed]).uniform(0, 360)
    return Presentation(subject, pose_seed, trait, rotation_deg=rotation_deg)


def run_sweeps(trait: str, subjects: Sequence[int]) -> SweepResults:
    """Run one attempt per subject at each value of each sweep."""
    rig = Rig.reference(trait).binned(BINNING)
    index, _ = enroll_subjects(rig, trait, subjects, sample_nominal_presentation)
    scales: dict[str, Any] = {"distance_mm": rig.working_distance_mm, "tremor_px": 1 / BINNING}
    sweep_results = {}
    for sweep in SWEEPS:
        for pose_seed, value in enumerate(sweep.values, 1):
            overrides = {sweep.field_name: value * scales.get(sweep.field_name, 1)}
            presentations = [
                replace(sample_nominal_presentation(rig, trait, subject, pose_seed), **overrides)
                for subject in subjects
            ]
            results = list(map_jobs(partial(run_attempt, rig, index), presentations))
            sweep_results[sweep, value] = results
            outcome_counts = dict(Counter(result.outcome for result in results).most_common())
            false_match_count = sum(result.is_false_match for result in results)
            print(
                f"{trait}, {sweep.label} {value}: {outcome_counts}, "
                f"{false_match_count} false matches",
                flush=True,
            )
    return sweep_results


def compute_percentages(results: list[AttemptResult]) -> np.ndarray:
    """Return the percentages of matches, retakes, non-matches and false matches."""
    indicators = [
        (each.outcome == "match", each.is_retake, each.outcome == "no_match", each.is_false_match)
        for each in results
    ]
    return 100 * np.mean(indicators, axis=0)


def plot_sweeps(results_by_trait: dict[str, SweepResults], output_path: str) -> None:
    figure = Figure(figsize=(13, 3 * len(results_by_trait) + 0.6), layout="constrained")
    grid = figure.subplots(len(results_by_trait), len(SWEEPS), sharey=True, squeeze=False)
    for row, (trait, results) in zip(grid, results_by_trait.items(), strict=True):
        row[0].set_ylabel(f"{trait.capitalize()}s, % of attempts")
        for axes, sweep in zip(row, SWEEPS, strict=True):
            *outcome_curves, false_match_curve = np.transpose(
                [compute_percentages(results[sweep, value]) for value in sweep.values]
            )
            for curve, (label, color) in zip(outcome_curves, LINE_COLORS.items(), strict=True):
                axes.plot(sweep.values, curve, "o-", color=color, label=label, markersize=4)
            axes.plot(sweep.values, false_match_curve, "x", color="#cc0000", label="false match")
            axes.set_xlabel(sweep.label)
            axes.grid(alpha=0.3)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(output_path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traits", nargs="*", default=["palm", "knuckle"])
    parser.add_argument("--hands", type=int, default=30, help="number of subjects")
    parser.add_argument("--first", type=int, default=0, help="index of the first subject")
    parser.add_argument("--picture", dest="output_path", help="image file for the plot")
    arguments = parser.parse_args()
    subjects = range(arguments.first, arguments.first + arguments.hands)
    results_by_trait = {trait: run_sweeps(trait, subjects) for trait in arguments.traits}
    if arguments.output_path:
        plot_sweeps(results_by_trait, arguments.output_path)


if __name__ == "__main__":
    main()
