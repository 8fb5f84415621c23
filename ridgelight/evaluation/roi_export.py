"""Export of a dataset's ROIs, for training elsewhere and for `evaluate`."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from ridgelight.evaluation.dataset_loading import open_dataset
from ridgelight.evaluation.datasets import Sample, validate_outside_dataset
from ridgelight.evaluation.label_table import LABEL_FILE_NAME, LabelRow, write_label_table
from ridgelight.evaluation.roi_loading import AcquisitionFailure, RoiLoader
from ridgelight.executor import map_jobs
from ridgelight.sources.roi_archive import ARCHIVE_SUFFIX, save_roi_archive
from ridgelight_core.atomic_write import create_directory_atomically
from ridgelight_core.progress import Progress, ignore_progress

_ROI_DIRECTORY_NAME = "regions"


class RoiExport(NamedTuple):
    """The number of exported ROIs, the samples without one, and the entries that are no source."""

    roi_count: int
    failures: list[AcquisitionFailure]
    ignored_names: list[str]


def export_regions(
    dataset_directory: str | Path,
    output_directory: str | Path,
    *,
    trait: str | None = None,
    finger: str | None = None,
    pixel_mm: float | None = None,
    gate_limits: dict[str, float] | None = None,
    skip_unreadable: bool = False,
    progress: Progress = ignore_progress,
) -> RoiExport:
    """Write each sample's ROI to ``regions/N.npz``, and the labels to ``labels.csv``.

    Parameters
    ----------
    dataset_directory : str or Path
        A dataset as for `evaluate`, or one source.
    output_directory : str or Path
        A new directory outside the dataset. `evaluate` accepts it as a dataset.
    trait, finger, pixel_mm, gate_limits, skip_unreadable, progress
        As in `evaluate`.

    Returns
    -------
    RoiExport
        Has ``roi_count``, ``failures`` and ``ignored_names``. A sample that fails a check has a
        row in the table, but no file.

    Raises
    ------
    InputError
        If an argument is invalid or a source is unreadable. Nothing is written.
    """
    directory, output_path = Path(dataset_directory), Path(output_directory)
    validate_outside_dataset(output_path, directory)
    options = {"trait": trait, "finger": finger, "pixel_mm": pixel_mm, "gate_limits": gate_limits}
    dataset, _, settings = open_dataset(directory, None, options, allows_source=True)
    loader, failures, rows = RoiLoader(settings, skip_unreadable), [], []
    with create_directory_atomically(output_path, LABEL_FILE_NAME) as root:
        (root / _ROI_DIRECTORY_NAME).mkdir()
        outcomes = map_jobs(partial(_export_sample, loader, root), enumerate(dataset.samples, 1))
        for row, failure in progress(outcomes, "Exporting", len(dataset.samples)):
            rows.append(row)
            failures += [failure] if failure else []
        write_label_table(root / LABEL_FILE_NAME, rows)
    return RoiExport(len(rows) - len(failures), failures, dataset.ignored_names)


def _export_sample(
    loader: RoiLoader, root: Path, job: tuple[int, Sample]
) -> tuple[LabelRow, AcquisitionFailure | None]:
    (number, sample), settings = job, loader.settings
    finger = settings.finger if settings.trait == "knuckle" else ""
    row = LabelRow(
        "", sample.identity, sample.visit, sample.attack, sample.name, settings.trait, finger
    )
    outcome = loader.load_roi(sample)
    if isinstance(outcome, AcquisitionFailure):
        return row._replace(gate=outcome.gate, reason=outcome.reason), outcome
    file_name = f"{_ROI_DIRECTORY_NAME}/{number:06}{ARCHIVE_SUFFIX}"
    save_roi_archive(outcome, root / file_name)
    return row._replace(file=file_name, hand=outcome.hand or ""), None
