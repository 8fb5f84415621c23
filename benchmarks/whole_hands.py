"""Retake rate and identification accuracy from raw simulated frames, by skin tone.

Run ``python -m benchmarks.whole_hands [palm|knuckle|hand-back ...] [--hands 200]``.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ridgelight.executor import map_jobs
from ridgelight.pipeline.sample_processing import ProcessedSample, process_sample
from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import Retake
from ridgelight_recognition.comparison.block_snd.template import make_template
from ridgelight_recognition.decision.recognition import decide
from ridgelight_recognition.search.index import Index
from ridgelight_sim.presentation import SKIN_TONES, Presentation
from ridgelight_sim.staging import render_scan
from tests.support.poses import sample_max_tremor_presentation

# The rig name and the trait of each study.
STUDIES = {
    "palm": ("palm", "palm"),
    "knuckle": ("knuckle", "knuckle"),
    "hand-back": ("palm", "knuckle"),
}
MAX_ENROLLMENT_ATTEMPTS = 3


class AttemptResult(NamedTuple):
    """`outcome` is ``match``, ``no_match``, or the name of the failed gate."""

    subject: int
    outcome: str
    is_rank1: bool = False
    is_false_match: bool = False

    @property
    def is_retake(self) -> bool:
        return self.outcome not in ("match", "no_match")


def process_presentation(rig: Rig, presentation: Presentation) -> ProcessedSample:
    """Return the ROI or the failed check, without the frames and surfaces."""
    sample = process_sample(render_scan(rig, presentation), Settings(trait=presentation.trait))
    return replace(sample, scan=None, extraction=None)


def enroll_subjects(
    rig: Rig,
    trait: str,
    subjects: Sequence[int],
    sample_pose: Callable[[Rig, str, int, int], Presentation] = sample_max_tremor_presentation,
) -> tuple[Index, dict[int, list[ProcessedSample]]]:
    """Return an index with one reference per subject, and the samples of all attempts."""

    def acquire_samples(subject: int) -> list[ProcessedSample]:
        samples = []
        for pose_seed in range(100, 100 + MAX_ENROLLMENT_ATTEMPTS):
            samples.append(process_presentation(rig, sample_pose(rig, trait, subject, pose_seed)))
            if samples[-1].roi:
                break
        return samples

    samples_by_subject = dict(zip(subjects, map_jobs(acquire_samples, subjects), strict=True))
    index = Index(trait)
    index.add(
        (subject, str(subject), make_template(roi))
        for subject, samples in samples_by_subject.items()
        if (roi := samples[-1].roi)
    )
    return index, samples_by_subject


def run_attempt(rig: Rig, index: Index, presentation: Presentation) -> AttemptResult:
    """Run a mated search, and a non-mated search that excludes the subject's reference."""
    sample, subject = process_presentation(rig, presentation), presentation.person
    if sample.failed_check is not None:
        return AttemptResult(subject, sample.failed_check.gate)
    assert sample.roi
    scores, identity = index.compute_score_matrix([sample.roi]), str(subject)
    is_rank1 = bool(np.isfinite(scores.min()) and index.identities[scores.argmin()] == identity)
    is_false_match = False
    with suppress(Retake):
        is_false_match = decide(index, sample.roi, exclude=[subject]).identity is not None
    try:
        mated = decide(index, sample.roi)
    except Retake as retake:
        return AttemptResult(subject, retake.gate, is_false_match=is_false_match)
    is_false_match |= mated.identity not in (None, identity)
    return AttemptResult(subject, mated.decision, is_rank1, is_false_match)


def run_study(name: str, subjects: Sequence[int]) -> None:
    rig_name, trait = STUDIES[name]
    rig = Rig.reference(rig_name)
    index, samples_by_subject = enroll_subjects(rig, trait, subjects)
    probes = [sample_max_tremor_presentation(rig, trait, subject, 1) for subject in subjects]
    results = list(map_jobs(partial(run_attempt, rig, index), probes))
    # Two presentations per subject count: the first enrollment attempt and the probe.
    retakes = [
        (subject, check.gate)
        for subject, samples in samples_by_subject.items()
        if (check := samples[0].failed_check) is not None
    ]
    retakes += [(result.subject, result.outcome) for result in results if result.is_retake]
    gate_counts = Counter(gate for _, gate in retakes)
    print(f"\n{name}: {len(index)} of {len(subjects)} enrolled", gate_counts)
    print("| Skin tone | Hands | Retakes | Rank-1 | Matched | False matches |\n" + "|---" * 6 + "|")
    for tone in (*SKIN_TONES, "all"):
        group = {each for each in subjects if tone in ("all", SKIN_TONES[each % len(SKIN_TONES)])}
        retake_count = sum(subject in group for subject, _ in retakes)
        decided = [result for result in results if result.subject in group and not result.is_retake]
        print(
            f"| {tone.replace('_', ' ')} | {len(group)} | {retake_count} of {2 * len(group)} "
            f"| {sum(result.is_rank1 for result in decided)} of {len(decided)} "
            f"| {sum(result.outcome == 'match' for result in decided)} "
            f"| {sum(result.is_false_match for result in decided)} |",
            flush=True,
        )
    print("retakes:", retakes)
    print("not matched:", [result.subject for result in results if result.outcome == "no_match"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--hands", type=int, default=200, help="number of subjects")
    parser.add_argument("--first", type=int, default=0, help="index of the first subject")
    arguments = parser.parse_args()
    for name in arguments.studies:
        run_study(name, range(arguments.first, arguments.first + arguments.hands))


if __name__ == "__main__":
    main()
