"""Rendering, frame registration, and presentation attack detection."""

import time
from collections.abc import Iterator
from statistics import median

import cv2
import numpy as np

from benchmarks.measurement import Row, measure_peak_mb, measure_time
from ridgelight.pipeline.roi_extraction import extract
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_recognition.presentation_attack_detection import check_presentation
from ridgelight_reconstruction.registration.motion_estimation import Aligner, estimate_motion
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan
from ridgelight_sim.synthetic_roi import cut_depth

RIG = Rig.reference()
PRESENTATION = Presentation(7, 3, tremor_px=3)
SCAN_DURATION_S = 11 / 60


def measure_rows() -> Iterator[Row]:
    scan = render_scan(RIG, PRESENTATION)
    yield from measure_rendering(scan)
    yield from measure_registration(scan)
    extraction = extract(scan)
    surfaces = extraction.coarse_surface, extraction.fine_surface
    yield Row(
        "Presentation attack detection",
        measure_time(lambda: check_presentation(*surfaces, "palm", extraction.roi.pixel_mm)),
        "the scan itself, at 60 Hz",
        SCAN_DURATION_S,
    )


def measure_rendering(scan: Scan) -> Iterator[Row]:
    large_s, frames = (
        measure_time(lambda: render_scan(RIG, PRESENTATION)),
        [*scan.frames, scan.ambient],
    )
    yield Row(
        "Render a hand, 11 frames of 1280 x 1024",
        large_s,
        "NumPy's Poisson sampler, for the noise alone",
        measure_time(lambda: np.random.default_rng(0).poisson(frames), 3),
        peak_mb=measure_peak_mb(lambda: render_scan(RIG, PRESENTATION)),
    )
    binned_rig = RIG.binned(3)
    small_s = measure_time(lambda: render_scan(binned_rig, PRESENTATION))
    yield Row("The same, against a ninth of the pixels", large_s, "9 x that time", 9 * small_s)
    yield Row(
        "Simulate 1,000 palm ROIs",
        measure_time(lambda: [cut_depth("palm", subject).shape for subject in range(1000)], 1),
        "10 x the time of 100",
        10 * measure_time(lambda: [cut_depth("palm", subject).shape for subject in range(100)], 3),
    )


def measure_registration(scan: Scan) -> Iterator[Row]:
    baseline = "OpenCV's ECC at half size"
    baseline_s = measure_time(lambda: register_with_ecc(scan), 3)
    yield Row(
        "Align 11 frames of 1280 x 1024",
        measure_time(lambda: estimate_motion(scan)),
        baseline,
        baseline_s,
        target_speedup=2,
        peak_mb=measure_peak_mb(lambda: estimate_motion(scan)),
    )
    latency_s = median(measure_registration_latency(scan) for _ in range(9))
    yield Row("The same, latency after the last frame", latency_s, baseline, baseline_s)


def measure_registration_latency(scan: Scan) -> float:
    """Return the seconds from the arrival of the last frame to the motion estimate."""
    aligner = Aligner(scan.rig)
    for step_index, light_index in enumerate(scan.order or ()):
        start_s = time.perf_counter()
        aligner.add(step_index, light_index, scan.frames[light_index])
    aligner.motion()
    return time.perf_counter() - start_s


def register_with_ecc(scan: Scan) -> None:
    reference, *frames = (cv2.pyrDown(frame).astype(np.float32) for frame in scan.frames)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4
    for frame in frames:
        cv2.findTransformECC(
            reference, frame, np.eye(2, 3, dtype=np.float32), cv2.MOTION_EUCLIDEAN, criteria
        )
