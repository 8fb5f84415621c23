"""A comparator and a candidate index as a user would write them, on public names only."""

import numpy as np
from scipy.ndimage import gaussian_laplace

from ridgelight import Thresholds


class CorrelationComparator:
    """Cross-correlation of the sign of the Laplacian of depth, as a distance between 0 and 100."""

    name = "correlation"
    template_version = 1

    def extract_template(self, roi):
        laplacian = gaussian_laplace(roi.depth - roi.depth.mean(), 2)[8:-8, 8:-8]
        return np.sign(laplacian - np.median(laplacian)).astype(np.int8)

    def compare(self, probe, references):
        template = self.extract_template(probe)
        spectra = np.fft.rfft2(np.array(references)) * np.fft.rfft2(template).conj()
        peaks = np.fft.irfft2(spectra, template.shape).max(axis=(1, 2)) / template.size
        return 100 * np.maximum(1 - peaks, 0)

    def serialize_template(self, template):
        return bytes(template.shape) + template.tobytes()

    def deserialize_template(self, data, trait):
        return np.frombuffer(data, np.int8, offset=2).reshape(data[0], data[1])


CORRELATION_THRESHOLDS = Thresholds(
    trait="palm",
    method="correlation",
    anchor=52,
    per_decade=0.97,
    origin="simulated palms",
    people=12,
    comparisons=132,
)


class AllowlistIndex:
    """A candidate index that returns the sample IDs in `allowed_ids`, even stale ones."""

    def __init__(self, allowed_ids):
        self.allowed_ids = allowed_ids
        self.templates = {}

    def add(self, templates):
        self.templates.update(templates)

    def remove(self, sample_ids):
        for sample_id in sample_ids:
            del self.templates[sample_id]

    def search(self, probe, exclude):
        return self.allowed_ids
