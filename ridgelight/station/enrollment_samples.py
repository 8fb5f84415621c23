"""Acquisition of the samples for an enrollment, from sources or from a scanner."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ridgelight.pipeline.sample_processing import ProcessedSample, capture_sample, process_sample
from ridgelight.settings import Settings
from ridgelight.sources.loading import Source
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import Retake
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_recognition.quality.enrollment_checks import check_enrollment_quality

DEFAULT_SAMPLE_COUNT = 3


def apply_enrollment_checks(sample: ProcessedSample) -> ProcessedSample:
    """Return `sample`, or a failed copy if its ROI is adequate as a probe only."""
    if sample.roi and not (check := check_enrollment_quality(sample.roi)).passed:
        return replace(sample, roi=None, failed_check=check)
    return sample


def load_enrollment_samples(
    sources: Sequence[Source | ProcessedSample],
    settings: Settings,
    progress: Progress = ignore_progress,
) -> list[ProcessedSample]:
    """Process every source, and raise `Retake` for the first one that fails a check."""
    samples = []
    for source in progress(sources, "Reading samples"):
        sample = source if isinstance(source, ProcessedSample) else process_sample(source, settings)
        if check := apply_enrollment_checks(sample).failed_check:
            prefix = f"{source}: " if isinstance(source, str | Path) else ""
            raise Retake(check.gate, prefix + check.advice)
        samples.append(sample)
    return samples


def capture_enrollment_samples(
    scanner: Scanner,
    sample_count: int,
    settings: Settings,
    progress: Progress = ignore_progress,
    *,
    max_retake_count: int = 3,
) -> list[ProcessedSample]:
    """Scan until `sample_count` samples pass, or raise `Retake` after `max_retake_count`."""
    samples, retake_count = [], 0
    for _ in progress(range(sample_count), "Scanning"):
        sample = apply_enrollment_checks(capture_sample(scanner, settings))
        while check := sample.failed_check:
            if retake_count == max_retake_count:
                raise Retake(check.gate, check.advice)
            retake_count += 1
            sample = apply_enrollment_checks(capture_sample(scanner, settings))
        samples.append(sample)
    return samples
