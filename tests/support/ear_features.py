"""The dictionary classifiers on the LH_ST features of real 3D ears: subset 3 of UND-J2."""

from pathlib import Path

import numpy as np

from ridgelight_recognition.baselines.mdcr import Mdcr
from ridgelight_recognition.baselines.sparse_coding import LcKsvdClassifier, SrcClassifier

PUBLISHED_RANK1_PERCENT = {"CRC": 95.53, "SRC": 94.50, "LC-KSVD": 98.63}
"""Tables 4 and 7 of the MDCR paper. Its random split is unknown, and its SRC has other features."""
RELEASED_LC_KSVD_RANK1_PERCENT = 98.28
"""The authors' code on the split of ``ear_features.npz``."""


def measure_rank1_percent(data_directory: Path, method: str) -> float:
    """Return the rank-1 rate of a key of `PUBLISHED_RANK1_PERCENT`: 62 subjects, 291 probes."""
    with np.load(data_directory / "ear_features.npz") as arrays:
        gallery, labels = arrays["gallery"], arrays["gallery_labels"]
        probes, expected_labels = arrays["probes"], arrays["probe_labels"]
    if method == "CRC":
        predicted_labels = np.array(Mdcr(gallery, labels.tolist()).predict(probes))
    else:
        classifier = {"SRC": SrcClassifier, "LC-KSVD": LcKsvdClassifier}[method](gallery, labels)
        predicted_labels = classifier.compute_scores(probes).argmin(axis=1)
    return 100 * float(np.mean(predicted_labels == expected_labels))
