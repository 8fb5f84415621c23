"""The decision policy. It depends only on scores, not on the comparator that computed them."""

from ridgelight_core.errors import Retake
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.quality.advice import Advice
from ridgelight_recognition.search.candidates import CandidateList

FIXED_PATTERN_GATE = "fixed_pattern"


def apply_decision_policy(
    candidate_list: CandidateList,
    threshold: float,
    *,
    ambiguity_margin: float,
    claim: str | None = None,
) -> Decision:
    """Accept or reject the best candidate.

    Parameters
    ----------
    candidate_list : CandidateList
        Result of one search stage.
    threshold : float
        Maximum score that matches.
    ambiguity_margin : float
        Minimum score difference to another identity that also passes `threshold`.
    claim : str, optional
        In a verification, the only identity that can match.

    Returns
    -------
    Decision
        ``match`` or ``no_match``.

    Raises
    ------
    Retake
        If several identities pass `threshold`, and the margin or the vote does not separate them;
        or if only a fixed pattern of the scanner passes it.
    """
    trait, candidates, vote = candidate_list.trait, candidate_list.candidates, candidate_list.vote
    candidate_by_identity = {candidate.identity: candidate for candidate in candidates}
    selected_identity = candidates[0].identity if candidates else None
    if vote and candidate_list.vote_role == "select":
        selected_identity = vote()
    reported_identity = selected_identity if claim is None else claim
    if reported_identity is None or reported_identity not in candidate_by_identity:
        reason = f"no enrolled {trait} is similar to the probe"
        return Decision("no_match", None, candidate_list.max_score, reason, threshold)

    identity, score, sample_id = candidate_by_identity[reported_identity]
    if candidate_list.pattern_score <= threshold < score:
        raise Retake(FIXED_PATTERN_GATE, Advice.FIXED_PATTERN.text)
    if score > threshold or identity != selected_identity:
        scope = "any enrolled" if claim is None else "this person's"
        reason = f"the relief does not agree with {scope} {trait}"
        return Decision("no_match", None, score, reason, threshold, sample=sample_id)

    competitor = next((other for other in candidates if other.identity != identity), None)
    if competitor and competitor.score <= threshold:
        is_ambiguous = competitor.score < score + ambiguity_margin or (
            vote is not None and candidate_list.vote_role == "confirm" and vote() != identity
        )
        if is_ambiguous:
            raise Retake("ambiguous", Advice.AMBIGUOUS.text)
    reason = f"the relief agrees with an enrolled {trait}"
    return Decision("match", identity, score, reason, threshold, sample=sample_id)
