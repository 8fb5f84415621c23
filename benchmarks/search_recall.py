"""The recall table of docs/performance.md: ``python -m benchmarks.search_recall``.

Needs ``RIDGELIGHT_DATA``. For the first ranking of each stage, it prints the fraction of mates that
outrank all but a given share of the real non-mated palms. A set has too few palms to resolve these
shares for one probe, so the non-mated peaks of all probes are pooled, less each probe's mean.
"""

import os
from pathlib import Path

import numpy as np

from ridgelight_recognition.comparison.block_snd.pose_table import compute_peaks
from ridgelight_recognition.comparison.block_snd.probe import PreparedProbe
from ridgelight_recognition.comparison.block_snd.template import make_template
from ridgelight_recognition.metrics import split_scores
from ridgelight_recognition.traits import get_trait
from tests.support.real_sets import load_subjects

KEPT_SHARES = 0.1, 0.07, 0.02, 0.01, 0.001


def measure_recalls(name: str) -> np.ndarray:
    """Return the (stage_count, len(KEPT_SHARES)) recalls."""
    subjects = load_subjects(Path(os.environ["RIDGELIGHT_DATA"]), name)
    codes = np.array([make_template(each.reference).key_codes for each in subjects])
    labels = np.repeat(np.arange(len(subjects)), [len(each.probes) for each in subjects])
    rankings = [search[0] for search in get_trait("palm").block_snd.candidate_searches]
    peaks = np.empty((len(rankings), len(labels), len(codes)), np.int16)
    for row, roi in enumerate(probe for each in subjects for probe in each.probes):
        probe, rows = PreparedProbe(roi), np.arange(len(codes))
        for ranking, out in zip(rankings, peaks, strict=True):
            compute_peaks(probe.get_pose_table(ranking), codes, ranking.code_count, rows, out[row])
    recalls = []
    for stage_peaks in peaks:
        mated, non_mated = split_scores(stage_peaks, labels)
        means = non_mated.reshape(len(labels), -1).mean(axis=1, keepdims=True)
        cutoffs = np.quantile(non_mated.reshape(len(labels), -1) - means, 1 - np.array(KEPT_SHARES))
        recalls.append((mated[:, None] - means >= cutoffs).mean(axis=0))
    return np.array(recalls)


def main() -> None:
    print("| Set | Stage |", " | ".join(f"{share:.1%}" for share in KEPT_SHARES), "|")
    print("|---|---" + "|--:" * len(KEPT_SHARES) + "|")
    for name in ("palms", "iitd_palms"):
        for stage, recalls in enumerate(measure_recalls(name), 1):
            print(f"| `{name}` | {stage} |", " | ".join(f"{each:.1%}" for each in recalls), "|")


if __name__ == "__main__":
    main()
