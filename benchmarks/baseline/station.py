"""Times of decisions at a station, through the interface that every version shares.

As a script, it measures version 0.1.0, and prints one result as JSON for each line of input.
"""

import gc
import itertools
import json
import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np

import ridgelight
from ridgelight import DARK, Gallery, Index, Presentation, Rig, Roi, Scan, SimulatedRig, Station

GALLERY_SIZE, SAMPLES_PER_SUBJECT = 1000, 3
SUBJECT_COUNT, PROBES_PER_SUBJECT, STRANGER_COUNT = 10, 10, 15
FIRST_FILLER_SUBJECT, FIRST_PROBE_SEED = 1000, 10
FRAME_PERIOD_S = 1 / 60
PRIMARY_LIGHT_COUNT = 8


class RealTimeScene:
    """Delivers the frames of a scan at the camera's frame rate."""

    def __init__(self, scan: Scan) -> None:
        self._frames = [
            scan.ambient if light == DARK else scan.frames[light] for light in scan.order
        ]
        self.frame_time_s = 0.0

    def render_frame(self, light_index: int, step_index: int) -> np.ndarray:
        pixels = self._frames[step_index].copy()
        self.frame_time_s = (
            self.frame_time_s + FRAME_PERIOD_S if step_index else time.perf_counter()
        )
        time.sleep(max(0, self.frame_time_s - time.perf_counter()))
        return pixels

    frame = render_frame  # The name in version 0.1.0.


def iter_decisions(gallery: Gallery) -> Iterator[dict[str, tuple[float, bool]]]:
    """Yield each scan's time to a decision in seconds and whether that was correct, by workload.

    `gallery` holds the fillers, and gains the subjects.
    """
    simulator, station, index = SimulatedRig(Rig.reference()), Station(gallery), Index("palm")
    station.warm()
    sample_ids = itertools.count()

    def capture_scan(subject: int, seed: int) -> Scan:
        simulator.present(Presentation(subject, seed))
        return simulator.scanner(seed=seed).scan()

    def add_to_index(subject: int, rois: Sequence[Roi]) -> None:
        index.add([(next(sample_ids), str(subject), ridgelight.make_template(roi)) for roi in rois])

    def measure_live(scan: Scan, seed: int, identity: str | None) -> tuple[float, bool]:
        simulator.present(scene := RealTimeScene(scan))
        station.scanner = simulator.scanner(seed=seed)  # The seed reproduces the light order.
        decision = station.identify()
        is_correct = decision.identity == identity and decision.decision != "retake"
        return time.perf_counter() - scene.frame_time_s, is_correct

    def measure_in_memory(scan: Scan, identity: str) -> tuple[float, bool]:
        start_s = time.perf_counter()
        try:
            is_correct = ridgelight.decide(index, ridgelight.extract(scan).roi).identity == identity
        except ridgelight.Retake:
            is_correct = False
        return time.perf_counter() - start_s, is_correct

    seeds = range(SAMPLES_PER_SUBJECT)
    for subject in range(FIRST_FILLER_SUBJECT, FIRST_FILLER_SUBJECT + GALLERY_SIZE - SUBJECT_COUNT):
        depths = [ridgelight.cut_depth("palm", subject, seed) for seed in seeds]
        add_to_index(subject, [Roi.from_depth(depth, "palm") for depth in depths])
    for subject in range(SUBJECT_COUNT):
        scans = [capture_scan(subject, seed) for seed in seeds]
        station.enroll(str(subject), scans)
        add_to_index(subject, [ridgelight.extract(scan).roi for scan in scans])
    gc.collect()
    gc.freeze()  # As the serve command does, in every version.
    probe_seeds = range(FIRST_PROBE_SEED, FIRST_PROBE_SEED + PROBES_PER_SUBJECT)
    for subject, seed in itertools.product(range(SUBJECT_COUNT), probe_seeds):
        scan, identity = capture_scan(subject, seed), str(subject)
        results = {"live": measure_live(scan, seed, identity)}
        for light_count in {PRIMARY_LIGHT_COUNT, len(scan.frames)}:
            result = measure_in_memory(scan.with_lights(range(light_count)), identity)
            results[f"{light_count} lights"] = result
        yield results
    for subject in range(SUBJECT_COUNT, SUBJECT_COUNT + STRANGER_COUNT):
        yield {"stranger": measure_live(capture_scan(subject, subject), subject, None)}


if __name__ == "__main__":
    from benchmarks import galleries  # That of version 0.1.0.

    with galleries.scratch() as directory:
        fillers = galleries.filled_gallery(directory / "gallery.db", GALLERY_SIZE - SUBJECT_COUNT)
        for _, results in zip(sys.stdin, iter_decisions(fillers), strict=False):
            print(json.dumps(results), flush=True)
