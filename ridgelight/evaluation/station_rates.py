"""Error rates at a station's thresholds (ISO/IEC 19795-1), and of its PAD (ISO/IEC 30107-3)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, SupportsInt

import numpy as np

from ridgelight.evaluation.datasets import Sample
from ridgelight.evaluation.protocols import Split
from ridgelight.evaluation.scoring import ScoredSplit, ScoreMatrices
from ridgelight.settings import Settings
from ridgelight_core.array_types import BoolArray
from ridgelight_recognition.decision.thresholds import Thresholds
from ridgelight_recognition.metrics import ScoreArray, split_scores
from ridgelight_recognition.presentation_attack_detection import PAD_GATES
from ridgelight_recognition.quality.cast_checks import check_translucency


class ErrorCount(NamedTuple):
    """The numerator and the denominator of an error rate."""

    errors: int
    trials: int

    @property
    def rate(self) -> float | None:
        """The fraction of errors; None without trials."""
        return self.errors / self.trials if self.trials else None


@dataclass(frozen=True)
class PadRates:
    """The errors of presentation attack detection (PAD), which do not depend on the method.

    Attributes
    ----------
    bpcer, bpnrr : ErrorCount
        Bona fide probes that PAD rejects, and that fail a quality check instead.
    apcer, apnrr : mapping of str to ErrorCount
        By kind: attacks that pass every check, and that fail a quality check.
    """

    bpcer: ErrorCount
    bpnrr: ErrorCount
    apcer: Mapping[str, ErrorCount]
    apnrr: Mapping[str, ErrorCount]


@dataclass(frozen=True)
class OperatingPoint:
    """The errors of one method at the thresholds that a station would apply.

    Attributes
    ----------
    verification_thresholds : (float, float)
        Lowest and highest over the identities, which can differ in their number of references.
    identification_threshold : float
        For the whole gallery.
    fmr, fnmr : ErrorCount
        Non-mated claims that match, and mated ones that do not, of the acquired probes.
        Non-mated pairs that the search pruned are left out.
    frr : ErrorCount
        Mated claims that are refused for any reason, including failures to acquire and PAD.
    fpir : ErrorCount
        Non-mated searches with a match, at the threshold for the open-set gallery.
    fnir : ErrorCount
        Mated searches that do not return their identity, including ambiguous ones.
    iapar : mapping of str to ErrorCount
        By kind: attacks on an enrolled identity that pass every check and match it.
    """

    verification_thresholds: tuple[float, float]
    identification_threshold: float
    fmr: ErrorCount
    fnmr: ErrorCount
    frr: ErrorCount
    fpir: ErrorCount
    fnir: ErrorCount
    iapar: Mapping[str, ErrorCount]


def find_failed_gates(scored: ScoredSplit, settings: Settings) -> dict[str, str]:
    """Return the gate that each rejected sample fails, by sample name.

    A station checks translucency against the matched reference. Here the least favorable one of
    the subject applies: an attack passes if any accepts it, and a bona fide probe if all do.
    """
    failures = (*scored.failures, *scored.attack_failures)
    gates = {failure.sample.name: failure.gate for failure in failures}
    enrolled = defaultdict(list)
    for reference in scored.references:
        enrolled[reference.identity].append(scored.translucencies[reference.name])
    for sample in (*scored.mated_probes, *scored.attacks):
        if translucency := scored.translucencies[sample.name]:
            checks = [
                check_translucency(translucency, reference).override_limit(settings.gate_limits)
                for reference in enrolled.get(sample.identity, [None])
            ]
            if not (any if sample.attack else all)(check.passed for check in checks):
                gates[sample.name] = checks[0].gate
    return gates


def compute_pad_rates(split: Split, failed_gates: Mapping[str, str]) -> PadRates:
    """Count the PAD errors among the probes and the attacks of `split`."""
    pad_names = {name for name, gate in failed_gates.items() if gate in PAD_GATES}
    non_response_names = failed_gates.keys() - pad_names
    return PadRates(
        bpcer=_count_errors([probe.name in pad_names for probe in split.probes]),
        bpnrr=_count_errors([probe.name in non_response_names for probe in split.probes]),
        apcer=_count_by_kind(
            split.attacks, (a for a in split.attacks if a.name not in failed_gates)
        ),
        apnrr=_count_by_kind(
            split.attacks, (a for a in split.attacks if a.name in non_response_names)
        ),
    )


def compute_operating_point(
    thresholds: Thresholds,
    false_match_rate: float | None,
    matrices: ScoreMatrices,
    split: Split,
    scored: ScoredSplit,
    failed_gates: Mapping[str, str],
) -> OperatingPoint:
    """Apply `thresholds` to `matrices`, as a station that has enrolled the references would."""

    def compute_threshold(reference_count: SupportsInt) -> float:
        return thresholds.compute_threshold(false_match_rate, int(reference_count))

    reference_counts = np.bincount(scored.get_mated_columns(scored.references))
    claim_thresholds = np.array([compute_threshold(count) for count in reference_counts])
    search_threshold = compute_threshold(reference_counts.sum())
    probe_columns = scored.get_mated_columns(scored.probes)
    is_mated = probe_columns >= 0
    scores, columns = matrices.closed_set[is_mated], probe_columns[is_mated]
    is_match = matrices.closed_set <= claim_thresholds
    mated_matches, non_mated_matches = split_scores(is_match, probe_columns)
    # A pruned pair is no trial. Those that a search keeps are the most similar, so FMR errs high.
    is_compared = np.isfinite(split_scores(matrices.closed_set, probe_columns)[1])

    competitor_scores = scores.copy()
    competitor_scores[np.arange(len(columns)), columns] = np.inf
    mated_scores = scores[np.arange(len(columns)), columns]
    is_identified = _is_identified(
        mated_scores, competitor_scores.min(axis=1), search_threshold, thresholds.ambiguity_margin
    )
    open_set_size = matrices.open_set.shape[1]
    non_mated_searches = matrices.open_set[~is_mated | (probe_columns >= open_set_size)]
    open_set_threshold = compute_threshold(reference_counts[:open_set_size].sum())

    identities = set(scored.identities)
    attempt_count = sum(probe.identity in identities for probe in split.probes)
    accepted_count = sum(
        bool(matches) and probe.name not in failed_gates
        for probe, matches in zip(scored.mated_probes, mated_matches, strict=True)
    )
    rows = zip(
        scored.attacks, matrices.attacks, scored.get_mated_columns(scored.attacks), strict=True
    )
    accepted_attacks = (
        attack
        for attack, row, column in rows
        if column >= 0
        and attack.name not in failed_gates
        and row[column] <= claim_thresholds[column]
    )
    targeted_attacks = [attack for attack in split.attacks if attack.identity in identities]
    return OperatingPoint(
        (float(claim_thresholds.min()), float(claim_thresholds.max())),
        search_threshold,
        fmr=_count_errors(non_mated_matches[is_compared]),
        fnmr=_count_errors(np.logical_not(mated_matches)),
        frr=ErrorCount(attempt_count - accepted_count, attempt_count),
        fpir=_count_errors((non_mated_searches <= np.float64(open_set_threshold)).any(axis=1)),
        fnir=_count_errors(~is_identified),
        iapar=_count_by_kind(targeted_attacks, accepted_attacks),
    )


def _is_identified(
    mated_scores: ScoreArray, competitor_scores: ScoreArray, threshold: float, margin: float
) -> BoolArray:
    """Return where `apply_decision_policy`, without a vote, would return the mated identity."""
    mated, competitor = mated_scores.astype(float), competitor_scores.astype(float)
    is_ambiguous = (competitor <= threshold) & (competitor < mated + margin)
    return (mated <= threshold) & (mated < competitor) & ~is_ambiguous


def _count_errors(is_error: Sequence[bool] | np.ndarray) -> ErrorCount:
    return ErrorCount(int(np.count_nonzero(is_error)), len(is_error))


def _count_by_kind(attacks: Iterable[Sample], errors: Iterable[Sample]) -> dict[str, ErrorCount]:
    trial_counts, error_counts = (
        Counter(sample.attack for sample in samples) for samples in (attacks, errors)
    )
    return {
        kind: ErrorCount(error_counts[kind], trial_counts[kind]) for kind in sorted(trial_counts)
    }
