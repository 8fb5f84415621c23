"""Prints the processor time of an exact score of version 0.1.0 for each line of input."""

import sys
import time
from collections.abc import Iterator

import ridgelight

PROBE_COUNT, REFERENCE_COUNT = 20, 300


def create_rois(subject_count: int, visit: int) -> list[ridgelight.Roi]:
    depths = (ridgelight.cut_depth("palm", subject, visit) for subject in range(subject_count))
    return [ridgelight.Roi.from_depth(depth) for depth in depths]


def iter_pair_times(compare, probes=None, references=None) -> Iterator[float]:
    """Yield the processor seconds per pair of ``compare(roi, templates)``, with probe preparation.

    By default the ROIs are simulated.
    """
    templates = [
        ridgelight.make_template(roi) for roi in references or create_rois(REFERENCE_COUNT, 0)
    ]
    probes = probes or create_rois(PROBE_COUNT, 1)
    compare(probes[0], templates)
    while True:
        start_s = time.process_time()
        for probe in probes:
            compare(probe, templates)
        yield (time.process_time() - start_s) / (len(probes) * len(templates))


if __name__ == "__main__":
    from recognition.probe import Probe

    pair_times = iter_pair_times(lambda roi, templates: Probe(roi).compare(templates))
    for _ in sys.stdin:
        print(next(pair_times), flush=True)
