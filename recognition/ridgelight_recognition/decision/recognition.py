"""Verification and identification against an in-memory index."""

from collections.abc import Collection, Mapping
from typing import Any

from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import raise_on_failure
from ridgelight_core.parallel import limit_blas_threads
from ridgelight_recognition.comparison.selection import (
    resolve_score_name,
    select_comparator,
)
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.decision.threshold_policy import apply_decision_policy
from ridgelight_recognition.decision.thresholds import Thresholds, get_default_thresholds
from ridgelight_recognition.protocols import StagedComparator
from ridgelight_recognition.quality.cast_checks import check_translucency
from ridgelight_recognition.quality.texture_checks import NOISY, check_relief
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.search.base_index import BaseIndex


@limit_blas_threads()
def decide(
    index: BaseIndex,
    roi: Roi,
    *,
    claim: str | None = None,
    method: str = "default",
    false_match_rate: float | None = None,
    thresholds: Thresholds | None = None,
    exclude: Collection[int] = (),
    gate_limits: Mapping[str, float] | None = None,
) -> Decision:
    """Verify a claimed identity (1:1) or, without a claim, search the index (1:N).

    A match must also pass the check for casts if `roi` has a translucency. The limit derives from
    the ``translucency`` attribute of the matched template, or else is that of the population.

    Parameters
    ----------
    index : Index
        The references and their comparator.
    roi : Roi
        The probe.
    claim : str, optional
        The claimed identity.
    method : {"default", "snd", "mdcr"}
        Variant of the built-in comparator. Any other comparator has only ``default``.
    false_match_rate : float, optional
        Probability that one impostor attempt matches any reference; 1e-5 by default.
    thresholds : Thresholds, optional
        Threshold model for the trait and score. Only the built-in comparator has a default.
    exclude : collection of int
        Sample IDs to treat as not enrolled.
    gate_limits : mapping of str to float, optional
        As in `Settings`. Only ``translucency`` and ``noisy`` apply here.

    Returns
    -------
    Decision
        ``match`` or ``no_match``.

    Raises
    ------
    Retake
        If `roi` has too little relief or is opaque, if it is noisy and does not match, or if two
        identities match it about equally well.
    InputError
        If `roi` or `thresholds` do not belong to the trait and the comparator of `index`.
    """
    comparator = select_comparator(index.comparator, method)
    thresholds = _resolve_thresholds(thresholds, index.trait, comparator)
    index.validate_probe(roi)
    raise_on_failure(check_relief(roi))
    excluded_ids = {sample_id for sample_id in exclude if sample_id in index}
    if claim is None:
        reference_count = len(index) - len(excluded_ids)
    else:
        reference_count = len(set(index.get_sample_ids(claim)) - excluded_ids)
    decision = Decision("no_match", reason=f"no {index.trait} is enrolled to compare with")
    if not reference_count:
        return decision

    threshold = thresholds.compute_threshold(false_match_rate, reference_count)
    stages = index.iter_candidate_lists(roi, claim=claim, method=method, exclude=excluded_ids)
    for candidate_list in stages:
        decision = apply_decision_policy(
            candidate_list, threshold, ambiguity_margin=thresholds.ambiguity_margin, claim=claim
        )
        if decision.decision == "match":
            if roi.translucency and decision.sample is not None:
                enrolled = getattr(index.get_template(decision.sample), "translucency", None)
                check = check_translucency(roi.translucency, enrolled)
                raise_on_failure(check.override_limit(gate_limits or {}))
            return decision
    if roi.signal_fraction is not None:
        raise_on_failure(NOISY.check_value(roi.signal_fraction).override_limit(gate_limits or {}))
    return decision


def _resolve_thresholds(
    thresholds: Thresholds | None, trait: str, comparator: StagedComparator[Any]
) -> Thresholds:
    """Return the default thresholds, or `thresholds` if they apply to the comparator's score."""
    if thresholds is None:
        return get_default_thresholds(trait, comparator.name)
    score_name = resolve_score_name(comparator.name)
    if (thresholds.trait, resolve_score_name(thresholds.method)) != (trait, score_name):
        raise InputError(
            f"the thresholds are for trait {thresholds.trait!r} and method {thresholds.method!r}, "
            f"not {trait!r} and {comparator.name!r}"
        )
    if thresholds.template_version not in (None, comparator.template_version):
        raise InputError(
            f"the thresholds were fitted to version {thresholds.template_version} of "
            f"{comparator.name!r}, not to version {comparator.template_version}",
            hint="fit them again",
        )
    if thresholds.anchor > comparator.max_score:
        raise InputError(
            f"the threshold anchor {thresholds.anchor:g} exceeds the maximum score "
            f"{comparator.max_score:g} of method {comparator.name!r}"
        )
    return thresholds
