"""ROI extraction from scans and photographs."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measurement import Row, measure_command, measure_peak_mb, measure_time
from ridgelight.pipeline.capture_feedback import guide
from ridgelight.pipeline.quality_report import survey_gates
from ridgelight.pipeline.roi_extraction import extract
from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_acquisition.session_io import save_session
from ridgelight_reconstruction.photometric_stereo.reconstruction import reconstruct
from ridgelight_reconstruction.registration.motion_estimation import estimate_motion
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan

FRAME_PERIOD_S = 1 / 60


def measure_rows() -> Iterator[Row]:
    for trait in ("knuckle", "palm"):
        presentation = Presentation(7, 3, trait, tremor_px=3, rotation_deg=35)
        scan = render_scan(Rig.reference(trait), presentation)
        yield from measure_extraction(scan, trait)
    with tempfile.TemporaryDirectory() as directory:
        yield measure_roi_command(scan, Path(directory, "hand.jpg"))
        yield measure_quality_report(scan, Path(directory, "session"))


def measure_extraction(scan: Scan, trait: str) -> Iterator[Row]:
    settings, motion = Settings(trait=trait), estimate_motion(scan)
    extract_roi = partial(extract, scan, settings, motion)
    yield Row(
        f"Aligned scan to checked {trait} ROI, 1280 x 1024",
        measure_time(extract_roi),
        "solving the whole frame, with no checks",
        measure_time(partial(reconstruct, scan, integrator="masked", motion=motion), 1),
        peak_mb=measure_peak_mb(extract_roi),
    )
    yield Row(
        f"Guidance for a {trait} from a preview",
        measure_time(partial(guide, scan.frames[0], scan.rig, settings), 21),
        "one frame at 60 Hz",
        FRAME_PERIOD_S,
    )


def measure_roi_command(scan: Scan, image_path: Path) -> Row:
    photograph = (255 * np.sqrt(scan.frames.mean(0) / 4095)).astype(np.uint8)
    costs = []
    for scale in (1, 10**0.5):
        cv2.imwrite(str(image_path), cv2.resize(photograph, None, fx=scale, fy=scale))
        costs.append(measure_command("roi", image_path))
    small_cost, large_cost = costs
    return Row(
        "`roi` on a photograph of 13 megapixels",
        large_cost.duration_s,
        "10 x the time of 1.3",
        10 * small_cost.duration_s,
        peak_mb=large_cost.peak_mb,
    )


def measure_quality_report(scan: Scan, session_path: Path) -> Row:
    save_session(scan, session_path)
    small_s = measure_time(lambda: list(survey_gates([session_path] * 2)), 1)
    large_s = measure_time(lambda: list(survey_gates([session_path] * 20)), 1)
    return Row("Quality report of 20 sessions", large_s, "10 x the time of 2", 10 * small_s)
