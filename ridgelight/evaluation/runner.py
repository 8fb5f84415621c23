"""The entry points of an evaluation."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any

from ridgelight.evaluation.dataset_loading import open_dataset
from ridgelight.evaluation.datasets import Dataset
from ridgelight.evaluation.protocols import EvaluationProtocol, split_samples
from ridgelight.evaluation.results import EvaluationResult, MethodResult, compute_method_result
from ridgelight.evaluation.roi_loading import RoiLoader
from ridgelight.evaluation.score_export import export_scores
from ridgelight.evaluation.scoring import score_split
from ridgelight.evaluation.station_rates import (
    compute_operating_point,
    compute_pad_rates,
    find_failed_gates,
)
from ridgelight.evaluation.text_summary import build_tables, format_counts
from ridgelight_core.errors import InputError
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_recognition.methods.method import Method
from ridgelight_recognition.methods.registry import create_method, list_methods
from ridgelight_recognition.methods.specification import parse_specification, split_specifications
from ridgelight_recognition.protocols import Comparator, DictionaryComparator

MethodLike = str | Method | Comparator[Any] | DictionaryComparator[Any]


class Evaluation(EvaluationResult):
    """The result of `evaluate`. A notebook displays it as tables.

    Attributes
    ----------
    rank1, eer : float
        Rank-1 identification rate and equal error rate of the first method, as fractions.
    results : mapping of str to MethodResult
        Scores, curves and confidence intervals by method name, in the requested order.
    notes : list of str
        Warnings about the validity of the rates.
    """

    def _repr_html_(self) -> str:
        from ridgelight.reports.html import render_template  # Deferred: loads Jinja.

        summary = self.build_summary()
        return render_template(
            "evaluation_summary.html",
            heading=f"{self.protocol.title} ({self.settings.trait})",
            lines=[*format_counts(summary), *self.notes],
            tables=build_tables(summary),
        )

    def write_report(self, path: str | Path, worst_probe_count: int = 0) -> None:
        """Write a self-contained HTML report.

        Parameters
        ----------
        path : str or Path
            Output file, outside the dataset.
        worst_probe_count : int
            Number of probes per method to show as images, which are biometric data.
        """
        # Deferred, because Matplotlib is slow to import.
        from ridgelight.evaluation.report import write_evaluation_report

        write_evaluation_report(Path(path), [self], worst_probe_count)

    def write_scores(self, output_directory: str | Path) -> None:
        """Write score files for pyeer and bob.measure to a new directory outside the dataset."""
        export_scores(Path(output_directory), [self])


def evaluate(
    dataset_directory: str | Path,
    methods: MethodLike | Iterable[MethodLike] = "default",
    *,
    trait: str | None = None,
    finger: str | None = None,
    pixel_mm: float | None = None,
    protocol: str | None = None,
    false_match_rate: float | None = None,
    gate_limits: dict[str, float] | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Measure the identification and verification error rates of methods on a labeled dataset.

    Parameters
    ----------
    dataset_directory : str or Path
        Contains ``IDENTITY/VISIT/SOURCE`` paths, a known database, or the output of
        `export_regions`. A visit named ``attack-KIND`` holds attacks. It is not modified.
    methods : str, Comparator, DictionaryComparator, Method, or an iterable of these
        A string lists methods as `create_method` reads them, separated by commas. ``all`` stands
        for every method of the trait, and ``published`` for those that the protocol's paper
        compares. For a `CandidateIndex` or thresholds, pass the result of `create_method`.
    trait : str, optional
        By default that of the database, study or protocol, or else ``palm``.
    finger : str, optional
        For knuckles; by default that of the study, or else ``forefinger``.
    pixel_mm : float, optional
        Pixel size of precomputed ROIs in mm; by default the nominal one of `trait`.
    protocol : str, optional
        By default that of the database, or else ``visits``.
    false_match_rate, gate_limits : optional
        As in `Settings`: the target of the station's thresholds, and changed limits of gates.
    seed : int
        Non-negative seed of the bootstrap, and of protocols that enroll at random.
    skip_unreadable : bool
        Whether an unreadable source counts as a failure to acquire instead of raising.
    scheduler : str, optional
        Address of a Dask scheduler whose workers can read `dataset_directory`.
    progress : Progress
        Reports each batch.

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        If an argument is invalid, a source is unreadable, or fewer than two subjects enroll.
    """
    options = {
        "trait": trait,
        "finger": finger,
        "pixel_mm": pixel_mm,
        "false_match_rate": false_match_rate,
        "gate_limits": gate_limits,
    }
    dataset, selected_protocol, settings = open_dataset(Path(dataset_directory), protocol, options)
    loader = RoiLoader(settings, skip_unreadable)
    return evaluate_samples(dataset, selected_protocol, methods, loader, seed, scheduler, progress)


def evaluate_samples(
    dataset: Dataset,
    protocol: EvaluationProtocol,
    methods: MethodLike | Iterable[MethodLike],
    loader: RoiLoader,
    seed: int = 0,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Run `evaluate` on the samples of `dataset`, whose sources may be ROIs in memory."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a non-negative integer, not {seed!r}")
    resolved_methods = _resolve_methods(methods, protocol, loader.settings.trait)
    split = split_samples(dataset.samples, protocol, seed)
    scored = score_split(split, protocol, resolved_methods, loader, scheduler, progress)
    probe_columns = scored.get_mated_columns(scored.probes)
    failed_gates = find_failed_gates(scored, loader.settings)
    results: dict[str, MethodResult] = {}
    for method in progress(resolved_methods, "Measuring"):
        baseline = results.get(resolved_methods[0].name)
        matrices = scored.matrices[method.name]
        point = None
        if method.thresholds:
            rate = loader.settings.false_match_rate
            point = compute_operating_point(
                method.thresholds, rate, matrices, split, scored, failed_gates
            )
        results[method.name] = compute_method_result(
            method, matrices, probe_columns, baseline, seed, point
        )
    return Evaluation(
        dataset_directory=dataset.directory,
        protocol=protocol,
        settings=loader.settings,
        seed=seed,
        split=split,
        scored_split=scored,
        ignored_names=dataset.ignored_names,
        results=results,
        pad_rates=compute_pad_rates(split, failed_gates) if split.attacks else None,
    )


def _resolve_methods(
    methods: MethodLike | Iterable[MethodLike], protocol: EvaluationProtocol, trait: str
) -> list[Method]:
    is_collection = isinstance(methods, Iterable) and not isinstance(methods, str)
    entries: Any = methods if is_collection else [methods]
    requests: list[MethodLike] = []
    for entry in entries:
        if isinstance(entry, str):
            names = dict.fromkeys(_expand_method_names(entry, protocol, trait))
            requests += [name for name in names if name not in requests]
        else:
            requests.append(entry)
    method_by_name: dict[str, Method] = {}
    for request in requests or ["default"]:
        method = create_method(request, trait)
        if method.name in method_by_name:
            raise InputError(
                f"two methods have the name {method.name!r}", hint='give one a label="..."'
            )
        method_by_name[method.name] = method
    return list(method_by_name.values())


def _expand_method_names(text: str, protocol: EvaluationProtocol, trait: str) -> Iterator[str]:
    for specification in split_specifications(text):
        name, parameters = parse_specification(specification)
        if parameters:
            yield specification
        elif name == "all":
            yield from list_methods(trait)
        elif name != "published":
            yield name
        elif protocol.published_rank1:
            yield from protocol.published_rank1
        else:
            raise InputError(
                f"protocol {protocol.name!r} has no published methods",
                hint="set {parameter}, or list the methods",
                parameter="protocol",
            )
