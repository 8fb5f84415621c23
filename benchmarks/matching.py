"""The accuracy table of docs/matching.md: ``python -m benchmarks.matching [SET...]``.

Needs ``RIDGELIGHT_DATA``. One sample of each odd-numbered subject is enrolled, with default
settings. Every pair is also scored without the candidate search.
"""

import os
import sys
from pathlib import Path

import numpy as np

from ridgelight_recognition.decision.thresholds import get_default_thresholds
from ridgelight_recognition.metrics import estimate_eer, estimate_rank1_rate, split_scores
from tests.support.palms import build_index, get_matched_identity
from tests.support.real_sets import SET_NAMES, load_subjects

HEADER = (
    "| Set | Subjects, probes | Rank-1 | EER | FNMR of `verify` | FNIR of `identify` "
    "| Decisions changed by the search | Non-mated pairs | False matches at 1e-3, 1e-4, 1e-5 |"
)


def measure_set(name: str) -> list[str]:
    """Return the cells of one row."""
    subjects = load_subjects(Path(os.environ["RIDGELIGHT_DATA"]), name)
    index = build_index([[each.reference] for each in subjects])
    identities = [str(label) for label in range(len(subjects))]
    sample_ids = [index.get_sample_ids(identity)[0] for identity in identities]
    probes = [probe for each in subjects for probe in each.probes]
    labels = np.repeat(np.arange(len(subjects)), [len(each.probes) for each in subjects])
    attempts = list(zip(probes, labels.astype(str).tolist(), strict=True))

    scores = index.compute_score_matrix(probes, identities)
    all_scores = np.array([index.compare(probe, sample_ids) for probe in probes])
    mated_scores, non_mated_scores = split_scores(all_scores, labels)
    thresholds = get_default_thresholds(index.trait)
    is_verified = [
        get_matched_identity(index, roi, claim=label) == label for roi, label in attempts
    ]
    is_identified = np.array([get_matched_identity(index, roi) == label for roi, label in attempts])
    is_exhaustive_match = mated_scores <= thresholds.compute_threshold(None, len(index))
    false_match_counts = [
        int((non_mated_scores <= thresholds.compute_threshold(rate)).sum())
        for rate in (1e-3, 1e-4, 1e-5)
    ]
    return [
        f"`{name}`",
        f"{len(subjects)}, {len(probes):,}",
        f"{estimate_rank1_rate(scores, labels).value:.2%}",
        f"{estimate_eer(scores, labels).value:.2%}",
        f"{1 - np.mean(is_verified):.2%}",
        f"{1 - is_identified.mean():.2%}",
        str((is_identified != is_exhaustive_match & is_verified).sum()),
        f"{non_mated_scores.size:,}, the lowest {non_mated_scores.min():.3f}",
        ", ".join(map(str, false_match_counts)),
    ]


def main() -> None:
    print(HEADER, "|---" * (HEADER.count("|") - 1) + "|", sep="\n")
    for name in sys.argv[1:] or SET_NAMES:
        print("|", " | ".join(measure_set(name)), "|", flush=True)


if __name__ == "__main__":
    main()
