"""Compilation of the Numba kernels before the first decision."""

import numpy as np

from ridgelight.pipeline.capture_feedback import guide
from ridgelight.pipeline.sample_processing import process_sample
from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Rig
from ridgelight_recognition.comparison.agreement_map import agreement_picture
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR, METHOD_NAMES
from ridgelight_recognition.decision.recognition import decide
from ridgelight_recognition.quality.enrollment_checks import check_enrollment_quality
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.search.index import Index
from ridgelight_reconstruction.binning import bin_image
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan
from ridgelight_sim.synthetic_roi import cut_depth

# Exceeds the length of a candidate list; with fewer samples the coarse search is skipped.
_WARMUP_SAMPLE_COUNT = 64


def compile_kernels(settings: Settings) -> None:
    """Process a simulated scan, and decide on a simulated ROI with each built-in method.

    Kernels are specialized by type, not by size, so the reference rig serves for any rig.
    """
    scan_settings = Settings(trait="knuckle" if settings.trait == "knuckle" else "palm")
    trait = scan_settings.trait
    scan = render_scan(Rig.reference(trait), Presentation(trait=trait))
    guide(scan.frames[0], scan.rig, scan_settings)
    process_sample(scan, scan_settings)
    bin_image(np.zeros((2, 2), np.float32), 2)  # Used only for frames with motion or saturation.

    rois = [Roi.from_depth(cut_depth(trait, person_seed, 0), trait) for person_seed in (0, 1)]
    check_enrollment_quality(rois[0])
    agreement_picture(*rois)
    templates = [DEFAULT_COMPARATOR.extract_template(roi) for roi in rois]
    index = Index(trait)
    index.add(
        (sample_id, str(sample_id % 2), templates[sample_id % 2])
        for sample_id in range(_WARMUP_SAMPLE_COUNT)
    )
    # A request can select any method, and an enrollment always uses the default one.
    for method in METHOD_NAMES:
        decide(index, rois[0], method=method)
