"""Fits the default thresholds: ``python -m benchmarks.thresholds [TRAIT...]``.

A trait's line lies below the non-mated tail of every population, and starts a margin lower. The
real sets need ``RIDGELIGHT_DATA``, and only their tuning halves are used.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from math import floor
from pathlib import Path

import numpy as np

from ridgelight.executor import map_jobs
from ridgelight.pipeline.sample_processing import process_sample
from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Rig
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR
from ridgelight_recognition.decision.threshold_fitting import fit_score_tail
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import TRAITS
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan
from ridgelight_sim.synthetic_roi import cut_depth
from tests.support.ears import simulate_degraded_ear
from tests.support.real_sets import TUNING_SUBJECTS, Subject, load_subjects

# The line stays below every population for this many decades, to an FMR of 1e-9 per comparison.
DECADE_COUNT = 7
# The tail is extrapolated from few subjects, so the anchor is that of an FMR so many decades lower.
MARGIN_DECADES = 2
SIMULATED_SUBJECT_COUNT = 100
REAL_SETS = {"palm": ("iitd_palms", "palms"), "knuckle": ("knuckle_renderings", "fkp_knuckles")}
VISIBLE_FRACTION = 0.65


def scan_subjects(trait: str) -> list[Subject]:
    """Return the ROIs of simulated scans. Each serves as reference and as probe."""
    rig, settings = Rig.reference(trait).binned(2), Settings(trait=trait)

    def scan_subject(person: int) -> Roi | None:
        return process_sample(render_scan(rig, Presentation(person, 0, trait)), settings).roi

    rois = map_jobs(scan_subject, range(SIMULATED_SUBJECT_COUNT))
    return [Subject(roi, [roi]) for roi in rois if roi]


def mask_half_plane(roi: Roi, rng: np.random.Generator) -> Roi:
    """Return `roi` with only `VISIBLE_FRACTION` of it measured."""
    rows, columns = np.indices(roi.depth.shape)
    angle = rng.uniform(0, 2 * np.pi)
    distances = np.cos(angle) * columns + np.sin(angle) * rows
    return replace(roi, valid=distances < np.quantile(distances, VISIBLE_FRACTION))


def generate_populations(trait: str) -> Iterator[tuple[str, list[Subject]]]:
    """Yield the name and the subjects of each population."""
    rng = np.random.default_rng(0)
    for name in REAL_SETS.get(trait, ()):
        subjects = load_subjects(Path(os.environ["RIDGELIGHT_DATA"]), name, TUNING_SUBJECTS)
        probe_count = max(1, 200 // len(subjects))
        yield name, [Subject(each.reference, each.probes[:probe_count]) for each in subjects]
    if trait in REAL_SETS:
        masked = [
            Subject(mask_half_plane(each.reference, rng), [mask_half_plane(each.probes[0], rng)])
            for each in subjects
        ]
        yield f"{name}, partly measured", masked
    rois = [Roi.from_depth(cut_depth(trait, n), trait) for n in range(SIMULATED_SUBJECT_COUNT)]
    yield "simulated ROIs", [Subject(roi, [roi]) for roi in rois]
    if TRAITS[trait].locator:
        yield "simulated scans", scan_subjects(trait)
    else:
        rois = [simulate_degraded_ear(100 + n, 0) for n in range(SIMULATED_SUBJECT_COUNT)]
        yield "simulated degraded ROIs", [Subject(roi, [roi]) for roi in rois]


def fit_population(subjects: list[Subject]) -> tuple[float, float]:
    """Return the anchor and the factor per decade of the non-mated scores."""
    templates = [DEFAULT_COMPARATOR.extract_template(each.reference) for each in subjects]
    probes = [probe for each in subjects for probe in each.probes]
    scores = np.array([DEFAULT_COMPARATOR.compare(probe, templates) for probe in probes])
    labels = np.arange(len(subjects))
    return fit_score_tail(scores, labels.repeat([len(each.probes) for each in subjects]), labels)


def main() -> None:
    for trait in sys.argv[1:] or TRAITS:
        fits = []
        for name, subjects in generate_populations(trait):
            fits.append(fit_population(subjects))
            print(f"{trait}, {name}: {fits[-1][0]:.4f}, {fits[-1][1]:.4f}", flush=True)
        anchors, factors = np.array(fits).T
        anchor = (anchors * factors**MARGIN_DECADES).min()
        last_threshold = (anchors * factors**DECADE_COUNT).min()
        per_decade = (last_threshold / anchor) ** (1 / DECADE_COUNT)
        anchor, per_decade = (floor(value * 1000) / 1000 for value in (anchor, per_decade))
        print(f"{trait}: ScoreTail(anchor={anchor}, per_decade={per_decade})", flush=True)


if __name__ == "__main__":
    main()
