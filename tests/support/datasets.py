"""Small labeled datasets of simulated depth maps on disk."""

from functools import cache

import numpy as np

from ridgelight import cut_depth
from tests.support.commands import run_command

FLAT_PALM_DEPTH = np.zeros((128, 128))
SPECIAL_IDENTITIES = ["two words", "=1+1", "<img src=x>", "é\tè", "line\nbreak", "-100% #1"]

generate_depth = cache(cut_depth)


def save_depth(path, depth):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, depth)


def write_dataset(directory, subject_count=6, sample_counts=(1, 2), trait="palm", identities=None):
    """Write ``IDENTITY/visit-V/S.npy`` files. `sample_counts` has one entry per visit."""
    for subject in range(subject_count):
        identity = identities[subject] if identities else f"person-{subject}"
        for visit, sample_count in enumerate(sample_counts):
            for sample in range(sample_count):
                depth = generate_depth(trait, subject, 100 * visit + sample)
                save_depth(directory / identity / f"visit-{visit + 1}" / f"{sample}.npy", depth)
    return directory


def run_evaluate_command(*arguments):
    """Run ``ridgelight evaluate --json``, assert that it succeeds, and return its summary."""
    result = run_command("evaluate", *arguments, "--json")
    assert result.status == 0, result.stderr
    return result.records[-1]


def remove_timings(summary):
    if not isinstance(summary, dict):
        return summary
    return {key: remove_timings(value) for key, value in summary.items() if not key.endswith("_ms")}
