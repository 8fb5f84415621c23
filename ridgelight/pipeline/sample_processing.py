"""Processing of a sample up to its ROI: everything that needs no gallery.

`roi_extraction` is imported on demand, so that a precomputed ROI does not load the solver.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ridgelight.settings import Settings
from ridgelight.sources.loading import Source, load_source
from ridgelight_acquisition.scan import Scan
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import DeviceError
from ridgelight_core.limit_check import LimitCheck
from ridgelight_recognition.quality.light_faults import LED_GATE, LightFaults, are_frames_unlit
from ridgelight_recognition.quality.texture_checks import check_relief
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.segmentation.foreground import segment_subject

if TYPE_CHECKING:
    from ridgelight.pipeline.roi_extraction import Extraction, Inspection


class LightFailureError(DeviceError):
    """Too few lights work for the attack checks, or a whole band is lost."""


DARK_RING_MESSAGE = (
    "no light of the LED ring reaches the camera: check its power, the lens and glare"
)


@dataclass(frozen=True, eq=False)
class ProcessedSample:
    """The ROI of a sample, or the check that it failed. Exactly one of the two is set.

    Attributes
    ----------
    roi : Roi or None
        The ROI, if every check passed.
    failed_check : LimitCheck or None
        The first check that failed.
    scan : Scan or None
        The frames; None for a precomputed ROI.
    extraction : Extraction or None
        The intermediate results, if `roi` was extracted from `scan`.
    light_faults : LightFaults or None
        The dead and weak lights, if `roi` was extracted from a scan that shows them.
    """

    roi: Roi | None = None
    failed_check: LimitCheck | None = None
    scan: Scan | None = None
    extraction: Extraction | None = None
    light_faults: LightFaults | None = None


def process_sample(source: Source, settings: Settings) -> ProcessedSample:
    """Load `source`, extract its ROI if it is a scan, and apply the ``relief`` check.

    A failed check is returned, not raised.
    """
    sample = _load_sample(source, settings)
    if isinstance(sample, Roi):
        if not (relief_check := check_relief(sample)).passed:
            return ProcessedSample(failed_check=relief_check)
        return ProcessedSample(sample)
    from ridgelight.pipeline.roi_extraction import run_until_failure

    return _create_sample(sample, run_until_failure(sample, settings))


def capture_sample(scanner: Scanner, settings: Settings) -> ProcessedSample:
    """Capture a scan, and process it while its frames arrive.

    Raises
    ------
    LightFailureError
        If too few lights work.
    """
    from ridgelight.pipeline.incremental_extraction import IncrementalExtractor

    with ThreadPoolExecutor(1, "extraction") as executor:
        extractor = IncrementalExtractor(scanner.rig, settings, executor)
        scan = scanner.scan(extractor.add_frame)
        sample = _create_sample(scan, extractor.finish(scan))
    if (check := sample.failed_check) and check.gate == LED_GATE:
        raise LightFailureError(check.advice)
    if check and scan.ambient is not None and _is_subject_unlit(scan, scan.ambient):
        raise LightFailureError(DARK_RING_MESSAGE)
    return sample


def region_of(source: Source, settings: Settings | None = None) -> Roi:
    """Return the ROI of a source.

    Parameters
    ----------
    source : str, Path, Scan or Roi
        A scan is passed to `extract`. A precomputed ROI is returned without any check.
    settings : Settings, optional
        The trait and finger, and the pixel size of a precomputed ROI.

    Returns
    -------
    Roi
        The ROI that would be compared.

    Raises
    ------
    Retake
        If a scan fails a quality check.
    InputError
        If `source` cannot be read.
    """
    settings = settings or Settings()
    sample = _load_sample(source, settings)
    if isinstance(sample, Roi):
        return sample
    from ridgelight.pipeline.roi_extraction import extract

    return extract(sample, settings).roi


def _is_subject_unlit(scan: Scan, ambient: NDArray[Any]) -> bool:
    """Return whether `ambient` shows an object that no light of the primary band illuminates."""
    frames = [scan.frames[index] for index in scan.rig.primary_indices]
    if not are_frames_unlit(frames, [ambient], scan.rig):
        return False
    black_level = scan.rig.camera.black_level if scan.rig.camera else 0
    return bool(segment_subject(ambient.astype(np.float32) - np.float32(black_level)).any())


def _create_sample(scan: Scan, inspection: Inspection) -> ProcessedSample:
    if inspection.failed_check or inspection.extraction is None:
        return ProcessedSample(failed_check=inspection.failed_check, scan=scan)
    extraction = inspection.extraction
    if not (relief_check := check_relief(extraction.roi)).passed:
        return ProcessedSample(failed_check=relief_check, scan=scan)
    return ProcessedSample(
        extraction.roi, scan=scan, extraction=extraction, light_faults=inspection.light_faults
    )


def _load_sample(source: Source, settings: Settings) -> Scan | Roi:
    return source if isinstance(source, Scan | Roi) else load_source(source, settings)
