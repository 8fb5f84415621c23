import pytest

from ridgelight import Retake
from ridgelight_recognition.decision.threshold_policy import apply_decision_policy
from ridgelight_recognition.search.candidates import Candidate, CandidateList


@pytest.mark.parametrize(
    ("scores", "vote_role", "vote", "claim", "expected"),
    [
        ((), "none", None, None, None),
        ((30,), "none", None, None, "a"),
        ((31,), "none", None, None, None),
        ((10, 15), "none", None, None, "a"),
        ((10, 14), "none", None, None, "retake"),
        ((29, 31), "none", None, None, "a"),
        ((10, 20), "none", None, "b", None),
        ((10,), "none", None, "b", None),
        ((10, 20), "confirm", "a", None, "a"),
        ((10, 20), "confirm", "b", None, "retake"),
        ((10, 40), "confirm", "b", None, "a"),
        ((10, 40), "select", "b", None, None),
        ((10, 40), "select", "b", "a", None),
        ((10, 40), "select", "a", "a", "a"),
        ((10, 20), "select", "b", None, "retake"),
    ],
)
def test_apply_decision_policy_scores_and_vote_determine_outcome(
    scores, vote_role, vote, claim, expected
):
    candidates = tuple(Candidate("ab"[i], score, i) for i, score in enumerate(scores))
    candidate_list = CandidateList("palm", candidates, None, vote_role, lambda: vote)
    try:
        actual = apply_decision_policy(candidate_list, 30, ambiguity_margin=5, claim=claim).identity
    except Retake:
        actual = "retake"
    assert actual == expected
