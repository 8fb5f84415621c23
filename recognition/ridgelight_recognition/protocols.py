"""The interfaces of comparators and candidate indexes.

A comparison score is a non-negative distance: smaller means more similar. Its scale is arbitrary,
because `Thresholds` maps a false match rate to a score. Every method except `CandidateIndex.add`
and `CandidateIndex.remove` may be called from several threads concurrently.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ridgelight_core.array_types import Float32Array
from ridgelight_recognition.roi import Roi

LabelArray = NDArray[np.integer[Any]]
Scorer = Callable[[Sequence[Any]], NDArray[Any]]
"""Maps the features of P probes to a (P, identity_count) array of comparison scores."""

VoteRole = Literal["none", "confirm", "select"]
"""Role of a comparator's closed-set vote in a decision.

With ``confirm``, the vote must agree with the lowest score whenever several identities pass the
threshold. With ``select``, the vote selects the identity, whose score must then pass.
"""


@runtime_checkable
class Comparator[T](Protocol):
    """A pairwise comparison algorithm with templates of type ``T``.

    `Index`, `Station` and `evaluate` accept any object with these members. A score must depend
    only on the probe and that one reference.
    """

    @property
    def name(self) -> str:
        """Key of stored templates and thresholds: letters, digits, ``_``, ``.`` and ``-``."""

    @property
    def template_version(self) -> int:
        """Version of the template format. Stored templates of another version are rebuilt."""

    def extract_template(self, roi: Roi, /) -> T:
        """Return the template of `roi`."""

    def compare(self, probe: Roi, references: Sequence[T], /) -> ArrayLike:
        """Return one distance for each of one or more `references`. NaN never matches."""

    def serialize_template(self, template: T, /) -> bytes:
        """Return the stored form of `template`."""

    def deserialize_template(self, data: bytes, trait: str, /) -> T:
        """Invert `serialize_template`, or raise `InputError` if `data` is malformed."""


@runtime_checkable
class DictionaryComparator[T](Protocol):
    """A closed-set classifier that is fitted to a whole gallery, such as MDCR, SRC or LC-KSVD.

    Its scores depend on who else is enrolled, so it can be evaluated but cannot decide access.
    """

    @property
    def name(self) -> str:
        """Name of the method in results."""

    def extract_template(self, roi: Roi, /) -> T:
        """Return the features of a reference or a probe."""

    def fit(self, templates: Sequence[T], labels: LabelArray, /) -> Scorer:
        """Fit a gallery and return the function that scores a sequence of probe templates.

        `labels` holds the identity of each template, numbered from 0 in ascending order.
        """


class CandidateIndex[T](Protocol):
    """A search structure that preselects the references to compare with a probe (1:N).

    A reference that it omits cannot match in an identification. Verification does not depend on it.
    """

    def add(self, templates: Mapping[int, T], /) -> None:
        """Add `templates`, keyed by new sample IDs. If it raises, it must add none."""

    def remove(self, sample_ids: Collection[int], /) -> None:
        """Remove `sample_ids`, all of which are present."""

    def search(self, probe: Roi, exclude: Collection[int], /) -> Iterable[int]:
        """Return the sample IDs of the candidates, in any order.

        The caller discards the IDs in `exclude`, so these should not displace other candidates.
        """


@dataclass(frozen=True, eq=False)
class ComparisonResult:
    """The comparison of one probe with N references.

    Attributes
    ----------
    scores : (N,) ndarray
        Comparison scores.
    vote : callable or None
        Maps the N identities of the references to the one that a closed-set classifier selects.
    pattern_score : float
        Lowest score that a reference would have had if a fixed pattern had not been discounted.
    """

    scores: Float32Array
    vote: Callable[[Sequence[str]], str] | None = None
    pattern_score: float = math.inf


class SearchStage[T](Protocol):
    """One probe, prepared once for both the candidate search and the comparison."""

    def select_candidates(
        self, candidate_index: CandidateIndex[T], exclude: Collection[int]
    ) -> Iterable[int]:
        """Return the sample IDs to compare in this stage."""

    def compare(self, references: Sequence[T]) -> ComparisonResult:
        """Compare the probe with one or more `references`."""


@runtime_checkable
class StagedComparator[T](Comparator[T], Protocol):
    """A comparator that controls its own search. The default comparator is one.

    A decision runs the stages in order and stops at the first match. Thresholds are fitted to
    `compare`, which must therefore return the lowest score that any stage can give.
    """

    @property
    def max_score(self) -> float:
        """Score of surfaces without any similarity; infinite if scores are unbounded."""

    @property
    def vote_role(self) -> VoteRole:
        """Role of `ComparisonResult.vote` in a decision."""

    def create_candidate_index(self, trait: str) -> CandidateIndex[T]:
        """Return an empty index for the templates of `trait`."""

    def iter_stages(self, probe: Roi) -> Iterator[SearchStage[T]]:
        """Yield one or more stages, from the narrowest search to the widest."""
