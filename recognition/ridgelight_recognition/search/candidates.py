"""The result of a search: the only input of the decision policy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ridgelight_recognition.protocols import VoteRole


class Candidate(NamedTuple):
    """The best-scoring reference of one identity."""

    identity: str
    score: float
    sample_id: int


@dataclass(frozen=True)
class CandidateList:
    """The identities that a search compared with a probe.

    Attributes
    ----------
    trait : str
        Name of the trait.
    candidates : tuple of Candidate
        One per identity with a finite score, in ascending order of score and then of sample ID.
    max_score : float or None
        Score to report if there is no candidate; None if scores are unbounded.
    vote_role : {"none", "confirm", "select"}
        Role of `vote` in the decision.
    vote : callable or None
        Returns the identity that a closed-set classifier selects. It is evaluated on demand.
    pattern_score : float
        Lowest score that a reference would have had if a fixed pattern had not been discounted.
    """

    trait: str
    candidates: tuple[Candidate, ...]
    max_score: float | None = None
    vote_role: VoteRole = "none"
    vote: Callable[[], str] | None = None
    pattern_score: float = math.inf
