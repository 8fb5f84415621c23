"""The error rates of an evaluation, and their JSON summary."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from ridgelight import __version__
from ridgelight.evaluation.protocols import DatasetSize, EvaluationProtocol, Split
from ridgelight.evaluation.scoring import ScoredSplit, ScoreMatrices
from ridgelight.evaluation.station_rates import ErrorCount, OperatingPoint, PadRates
from ridgelight.settings import Settings
from ridgelight_core.array_types import Float64Array
from ridgelight_recognition import metrics
from ridgelight_recognition.decision.thresholds import DEFAULT_FALSE_MATCH_RATE
from ridgelight_recognition.methods.method import Method
from ridgelight_recognition.metrics import ErrorCurve, IndexArray, RateEstimate, ScoreArray

_SUMMARY_FMRS = (0.01, 0.001, 0.0001)
_SUMMARY_FPIRS = (0.1, 0.01)
_SUMMARY_MAX_RANK = 10
_STATION_RATE_NAMES = ("fmr", "fnmr", "frr", "fpir", "fnir", "iapar")


@dataclass(frozen=True, eq=False)
class MethodResult:
    """The scores and error rates of one method.

    Attributes
    ----------
    method : Method
        The evaluated method.
    scores : (P, N) ndarray
        Distances of P mated probes to N identities; infinite where a pair was pruned.
    mated_columns : (P,) ndarray
        Column of each probe's identity.
    rank1, eer : RateEstimate
        Rank-1 identification rate and equal error rate, with 95% confidence intervals.
    cmc : (N,) ndarray
        Cumulative match characteristic.
    roc : ErrorCurve
        False match rate (FMR) and false non-match rate (FNMR).
    open_set : ErrorCurve or None
        False positive and false negative identification rates (FPIR and FNIR); None unless there
        are both mated and non-mated searches.
    non_mated_search_count : int
        Number of open-set searches by unenrolled subjects.
    search_duration_s : float
        Mean time to extract the features of one probe and search the gallery.
    delong_test : (float, float) or None
        The first method's AUC minus this one's, and the p-value; None for the first method.
    operating_point : OperatingPoint or None
        The errors at a station's thresholds; None if the method has no thresholds.
    """

    method: Method
    scores: ScoreArray
    mated_columns: IndexArray
    rank1: RateEstimate
    eer: RateEstimate
    cmc: Float64Array
    roc: ErrorCurve
    open_set: ErrorCurve | None
    non_mated_search_count: int
    search_duration_s: float
    delong_test: tuple[float, float] | None
    operating_point: OperatingPoint | None

    def __repr__(self) -> str:
        rates = f"rank-1 {self.rank1.value:.2%}, EER {self.eer.value:.2%}"
        return f"<MethodResult {self.method.name}: {rates}>"

    @property
    def non_mated_pair_count(self) -> int:
        """Number of comparisons between a mated probe and another identity."""
        return self.scores.size - len(self.scores)

    def get_fnmr(self, fmr: float) -> float | None:
        """Return the FNMR at `fmr`, or None with fewer than ``1 / fmr`` non-mated pairs."""
        if fmr * self.non_mated_pair_count < 1:
            return None
        return self.roc.get_false_negative_rate(fmr)

    def get_fnir(self, fpir: float) -> float | None:
        """Return the FNIR at `fpir`, or None with fewer than ``1 / fpir`` non-mated searches."""
        if self.open_set is None or fpir * self.non_mated_search_count < 1:
            return None
        return self.open_set.get_false_negative_rate(fpir)


def compute_method_result(
    method: Method,
    matrices: ScoreMatrices,
    probe_columns: IndexArray,
    baseline: MethodResult | None,
    seed: int,
    operating_point: OperatingPoint | None,
) -> MethodResult:
    """Compute the error rates of one method, and compare its AUC with that of `baseline`.

    `probe_columns` is the column of each probe's identity, or -1 if it is not enrolled.
    """
    open_set_columns = np.where(probe_columns < matrices.open_set.shape[1], probe_columns, -1)
    non_mated_search_count = int(np.count_nonzero(open_set_columns < 0))
    open_set = None
    if 0 < non_mated_search_count < len(probe_columns):
        open_set = metrics.compute_open_set_curve(matrices.open_set, open_set_columns)
    is_mated = probe_columns >= 0
    scores = matrices.closed_set if is_mated.all() else matrices.closed_set[is_mated]
    columns = probe_columns[is_mated]
    return MethodResult(
        method,
        scores,
        columns,
        rank1=metrics.estimate_rank1_rate(scores, columns, seed),
        eer=metrics.estimate_eer(scores, columns, seed),
        cmc=metrics.compute_cmc(scores, columns),
        roc=metrics.compute_error_curve(*metrics.split_scores(scores, columns)),
        open_set=open_set,
        non_mated_search_count=non_mated_search_count,
        search_duration_s=matrices.duration_s / len(probe_columns),
        delong_test=metrics.run_delong_test(baseline.scores, scores, columns) if baseline else None,
        operating_point=operating_point,
    )


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """The data of an `Evaluation`, from which reports and score files are written."""

    dataset_directory: Path
    protocol: EvaluationProtocol
    settings: Settings
    seed: int
    split: Split
    scored_split: ScoredSplit
    ignored_names: list[str]
    results: Mapping[str, MethodResult]
    pad_rates: PadRates | None

    def __repr__(self) -> str:
        first = self.first_result
        return (
            f"<Evaluation of {len(first.scores)} probes, {first.scores.shape[1]} identities and "
            f"{len(self.results)} method{'s' * (len(self.results) > 1)}; {first.method.name}: "
            f"rank-1 {self.rank1:.2%}, EER {self.eer:.2%}>"
        )

    @property
    def first_result(self) -> MethodResult:
        """The result of the first method."""
        return next(iter(self.results.values()))

    @property
    def rank1(self) -> float:
        """The first method's rank-1 identification rate, as a fraction."""
        return self.first_result.rank1.value

    @property
    def eer(self) -> float:
        """The first method's equal error rate, as a fraction."""
        return self.first_result.eer.value

    @property
    def notes(self) -> list[str]:
        """Warnings about the validity of the rates."""
        notes, scored = list(self.split.notes), self.scored_split
        probe_count = len(self.first_result.scores)
        size = DatasetSize(len(scored.identities), len(scored.references), probe_count)
        if self.protocol.published_size not in (None, size):
            notes.append(
                f"The paper has {self.protocol.published_size}, and this dataset has {size}, "
                "so their rates are not comparable."
            )
        if duplicates := scored.duplicate_probes:
            notes.append(
                "Probes that duplicate an enrolled sample lower every error rate: "
                f"{len(duplicates)}, such as {duplicates[0].name}."
            )
        notes += [
            f"{name} is worse than chance: it may return similarities, but scores must be "
            "distances, which are lower for a better match."
            for name, result in self.results.items()
            if result.eer.low > 0.5 and np.isfinite(result.scores).all()
        ]
        if names := self.ignored_names:
            notes.append(f"Ignored entries that are not sources: {len(names)}, such as {names[0]}.")
        return notes

    def build_summary(self) -> dict[str, Any]:
        """Return the first method's rates, the counts and failures, and all methods' rates.

        The result is JSON-serializable, and its rates are fractions.
        """
        scored, split, first = self.scored_split, self.split, self.first_result
        method_summaries = {
            name: self._summarize_method(name) | {"parameters": dict(result.method.parameters)}
            for name, result in self.results.items()
        }
        probe_identities = {sample.identity for sample in split.probes}
        reference_identities = {sample.identity for sample in split.references}
        open_set_size = scored.matrices[first.method.name].open_set.shape[1]
        return self._summarize_method(first.method.name) | {
            "protocol": self.protocol.name,
            "trait": self.settings.trait,
            "identities": len(scored.identities),
            "enrolled_samples": len(scored.references),
            "probes": len(first.scores),
            "impostor_pairs": first.non_mated_pair_count,
            "unenrolled_identities": len(probe_identities - set(scored.identities)),
            "open_set": {
                "enrolled": open_set_size,
                "unenrolled": len(probe_identities) - open_set_size,
                "unenrolled_searches": first.non_mated_search_count,
            },
            "failures_to_acquire": len(scored.failures),
            "failure_to_acquire_rate": len(scored.failures) / len(split.references + split.probes),
            "failures_to_enroll": len(reference_identities) - len(scored.identities),
            "failure_to_enroll_rate": 1 - len(scored.identities) / len(reference_identities),
            "failures_by_gate": dict(Counter(failure.gate for failure in scored.failures)),
            "failures": [
                {"source": failure.sample.name, "gate": failure.gate, "reason": failure.reason}
                for failure in scored.failures
            ],
            **self._summarize_pad(),
            "false_match_rate": self.settings.false_match_rate or DEFAULT_FALSE_MATCH_RATE,
            "gate_limits": self.settings.gate_limits,
            "notes": self.notes,
            "methods": method_summaries,
            "seed": self.seed,
            "version": __version__,
        }

    def _summarize_pad(self) -> dict[str, Any]:
        names = ("apcer", "apnrr", "bpcer", "bpnrr")
        if self.pad_rates is None:
            return dict.fromkeys((*names, "pad_counts"))
        counts = {name: getattr(self.pad_rates, name) for name in names}
        return _map_counts(attrgetter("rate"), counts) | {"pad_counts": _map_counts(list, counts)}

    def _summarize_method(self, name: str) -> dict[str, Any]:
        result = self.results[name]
        reference_identities = {sample.identity for sample in self.split.references}
        attempt_count = sum(probe.identity in reference_identities for probe in self.split.probes)
        return {
            "method": name,
            "rank1": result.rank1.value,
            "eer": result.eer.value,
            **_summarize_operating_point(result.operating_point),
            "rank1_interval": [result.rank1.low, result.rank1.high],
            "eer_interval": [result.eer.low, result.eer.high],
            "rank1_of_attempts": result.rank1.value * (len(result.scores) / attempt_count),
            "published_rank1": self.protocol.published_rank1.get(name),
            "cmc": result.cmc[:_SUMMARY_MAX_RANK].tolist(),
            "auc": result.roc.compute_auc(),
            "fnmr_at_fmr": {str(fmr): result.get_fnmr(fmr) for fmr in _SUMMARY_FMRS},
            "fnir_at_fpir": {str(fpir): result.get_fnir(fpir) for fpir in _SUMMARY_FPIRS},
            "delong_p": result.delong_test and result.delong_test[1],
            "pruned": float(np.isinf(result.scores).mean()),
            "identification_ms": 1000 * result.search_duration_s,
        }


def _summarize_operating_point(point: OperatingPoint | None) -> dict[str, Any]:
    if point is None:
        return dict.fromkeys((*_STATION_RATE_NAMES, "thresholds", "error_counts"))
    counts = {name: getattr(point, name) for name in _STATION_RATE_NAMES}
    return _map_counts(attrgetter("rate"), counts) | {
        "thresholds": {
            "verification": list(point.verification_thresholds),
            "identification": point.identification_threshold,
        },
        "error_counts": _map_counts(list, counts),
    }


def _map_counts(convert: Callable[[ErrorCount], Any], counts: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each `ErrorCount` of a nested mapping."""
    return {
        name: convert(value) if isinstance(value, ErrorCount) else _map_counts(convert, value)
        for name, value in counts.items()
    }
