"""Loading of the ROIs of dataset samples, with failures to acquire as values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from ridgelight.evaluation.datasets import Sample
from ridgelight.pipeline.sample_processing import process_sample
from ridgelight.settings import Settings
from ridgelight.sources.loading import load_source
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.limit_check import LimitCheck
from ridgelight_core.parallel import map_in_parallel
from ridgelight_recognition.roi import Roi, Translucency


@dataclass(frozen=True)
class AcquisitionFailure:
    """A sample without an ROI. `gate` is the name of the failed check, or ``unreadable``."""

    sample: Sample
    gate: str
    reason: str


@dataclass(frozen=True)
class AcquisitionResult:
    """The outcome of a batch: the samples with an ROI, their ROI digests, and the failures."""

    samples: list[Sample] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    failures: list[AcquisitionFailure] = field(default_factory=list)
    translucencies: dict[str, Translucency | None] = field(default_factory=dict)  # by sample name


class RoiLoader(NamedTuple):
    """Extracts ROIs with `settings`. An unreadable source raises unless `skip_unreadable`."""

    settings: Settings
    skip_unreadable: bool = False

    def load_batch[T](
        self, batch: Sequence[Sample], convert: Callable[[Roi], T]
    ) -> tuple[AcquisitionResult, list[T]]:
        """Return the outcome of `batch`, and `convert` of the ROI of each acquired sample.

        A thread loads and converts in one job, so that fewer threads need the GIL at once.
        """

        def process(
            sample: Sample,
        ) -> tuple[str, Translucency | None, T] | AcquisitionFailure | InputError:
            try:
                roi = self.load_roi(sample)
                return (roi.digest, roi.translucency, convert(roi)) if isinstance(roi, Roi) else roi
            except InputError as error:  # Returned, so that the first in order is raised.
                return error

        acquisition, values = AcquisitionResult(), []
        for sample, outcome in zip(batch, map_in_parallel(process, batch), strict=True):
            if isinstance(outcome, InputError):
                raise outcome
            if isinstance(outcome, AcquisitionFailure):
                acquisition.failures.append(outcome)
            else:
                digest, acquisition.translucencies[sample.name], value = outcome
                acquisition.samples.append(sample)
                acquisition.digests.append(digest)
                values.append(value)
        return acquisition, values

    def load_roi(self, sample: Sample) -> Roi | AcquisitionFailure:
        """Return the ROI of `sample`, or the check that it failed."""
        source = sample.source
        if isinstance(source, LimitCheck):
            return AcquisitionFailure(sample, source.gate, source.advice)
        try:
            # The errors of `load_source` already contain the path.
            content = source if isinstance(source, Roi) else load_source(source, self.settings)
            with add_input_context(sample.name):
                processed = process_sample(content, self.settings)
        except InputError as error:
            if self.skip_unreadable:
                return AcquisitionFailure(sample, "unreadable", str(error))
            if error.parameter is None:
                hint = "check the file and the trait, or use {parameter}"
                error.hint = f"{error.hint}; {hint}" if error.hint else hint
                error.parameter = "skip_unreadable"
            raise
        if check := processed.failed_check:
            return AcquisitionFailure(sample, check.gate, check.advice)
        return cast(Roi, processed.roi)
