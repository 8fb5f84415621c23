"""The HTML report of an evaluation."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from ridgelight.evaluation.datasets import Sample, validate_outside_dataset
from ridgelight.evaluation.plots import plot_error_curves, plot_score_histograms
from ridgelight.evaluation.results import EvaluationResult, MethodResult
from ridgelight.evaluation.roi_loading import RoiLoader
from ridgelight.evaluation.scoring import ScoredSplit
from ridgelight.evaluation.text_summary import build_tables, format_counts
from ridgelight.reports.html import write_page
from ridgelight.settings import Settings
from ridgelight_core.array_types import UInt8Array
from ridgelight_recognition.metrics import BOOTSTRAP_RESAMPLE_COUNT
from ridgelight_recognition.roi import Roi
from ridgelight_reconstruction.visualization.rendering import render_relief_image


def write_evaluation_report(
    path: Path, evaluations: Sequence[EvaluationResult], worst_probe_count: int = 0
) -> None:
    """Write one HTML file with a section for each evaluation of the same dataset."""
    dataset_directory = evaluations[0].dataset_directory
    validate_outside_dataset(path, dataset_directory)
    write_page(
        path,
        "evaluation.html",
        dataset_name=dataset_directory.name,
        sections=[_build_section(evaluation, worst_probe_count) for evaluation in evaluations],
        resample_count=BOOTSTRAP_RESAMPLE_COUNT,
    )


def _build_section(evaluation: EvaluationResult, worst_probe_count: int) -> dict[str, Any]:
    summary, results = evaluation.build_summary(), evaluation.results
    render_sample = cache(partial(_render_sample, evaluation.settings))
    worst_probes = {
        name: [
            [(sample.name, caption, render_sample(sample)) for sample, caption in case]
            for case in _select_worst_probes(evaluation.scored_split, result, worst_probe_count)
        ]
        for name, result in results.items()
        if worst_probe_count
    }
    return {
        "evaluation": evaluation,
        "summary": summary,
        "count_lines": format_counts(summary),
        "tables": build_tables(summary, is_detailed=True),
        "curves": plot_error_curves(list(results.values())),
        "histograms": {name: plot_score_histograms(result) for name, result in results.items()},
        "worst_probes": worst_probes,
    }


def _select_worst_probes(
    scored: ScoredSplit, result: MethodResult, count: int
) -> Iterator[list[tuple[Sample, str]]]:
    """Yield the probes of lowest margin, each with a mated and the best non-mated reference."""
    first_references = {sample.identity: sample for sample in reversed(scored.references)}
    references = [first_references[identity] for identity in scored.identities]
    probes, mated_columns = scored.mated_probes, result.mated_columns
    rows = np.arange(len(probes))
    mated_scores, masked_scores = result.scores[rows, mated_columns], result.scores.copy()
    masked_scores[rows, mated_columns] = np.inf
    non_mated_columns = masked_scores.argmin(axis=1)
    # For a fully pruned row `argmin` returns 0, which may be the mated column.
    non_mated_columns[non_mated_columns == mated_columns] = 1
    non_mated_scores = masked_scores[rows, non_mated_columns]
    with np.errstate(invalid="ignore"):
        margins = np.where(np.isinf(mated_scores), -np.inf, non_mated_scores - mated_scores)
    for row in np.argsort(margins, kind="stable")[:count]:
        yield [
            (probes[row], "probe, at rank 1" if margins[row] > 0 else "probe, not at rank 1"),
            (references[mated_columns[row]], f"mated, {_format_score(mated_scores[row])}"),
            (
                references[non_mated_columns[row]],
                f"best non-mated, {_format_score(non_mated_scores[row])}",
            ),
        ]


def _format_score(score: float) -> str:
    return "pruned" if np.isinf(score) else f"score {score:.3g}"


def _render_sample(settings: Settings, sample: Sample) -> UInt8Array:
    roi = cast(Roi, RoiLoader(settings).load_roi(sample))
    return render_relief_image(roi.normals)
