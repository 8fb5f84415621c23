"""The search of a gallery, independent of where its references are kept."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ridgelight_core.array_types import Float32Array
from ridgelight_core.errors import InputError
from ridgelight_core.parallel import map_in_parallel
from ridgelight_recognition.comparison.selection import select_comparator, validate_comparator
from ridgelight_recognition.protocols import Comparator, SearchStage
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.search.candidates import Candidate, CandidateList
from ridgelight_recognition.traits import get_trait


class Reference(NamedTuple):
    """An enrolled template and its identity."""

    identity: str
    template: Any


class BaseIndex(ABC):
    """The references of one trait, read-only."""

    def __init__(self, trait: str, comparator: Comparator[Any]) -> None:
        self.trait = get_trait(trait).name
        self.comparator = comparator
        validate_comparator(comparator)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __contains__(self, sample_id: int) -> bool: ...

    @property
    @abstractmethod
    def identities(self) -> list[str]:
        """The enrolled identities, sorted."""

    @abstractmethod
    def get_sample_ids(self, identity: str) -> list[int]:
        """Return the sample IDs of `identity`; the list is empty if it is not enrolled."""

    @abstractmethod
    def get_references(self, sample_ids: Iterable[int]) -> dict[int, Reference]:
        """Return the identity and template of each known ID in `sample_ids`, in that order."""

    @abstractmethod
    def _select_candidates(
        self, stage: SearchStage[Any], exclude: Collection[int]
    ) -> Iterable[int]:
        """Run `stage` on the candidate index."""

    def get_identity(self, sample_id: int) -> str:
        """Return the identity of a reference."""
        return self.get_references([sample_id])[sample_id].identity

    def get_template(self, sample_id: int) -> Any:
        """Return the template of a reference."""
        return self.get_references([sample_id])[sample_id].template

    def validate_probe(self, probe: Roi) -> None:
        """Raise `InputError` unless `probe` is an ROI of this trait."""
        if not isinstance(probe, Roi):
            raise InputError(f"the probe must be a Roi, not {type(probe).__name__}")
        if probe.trait != self.trait:
            raise InputError(f"a {probe.trait} cannot be compared with an enrolled {self.trait}")

    def compare(
        self, probe: Roi, sample_ids: Sequence[int], method: str = "default"
    ) -> Float32Array:
        """Return the score of `probe` against each of the references `sample_ids`."""
        self.validate_probe(probe)
        comparator = select_comparator(self.comparator, method)
        references = [self.get_template(sample_id) for sample_id in sample_ids]
        return np.asarray(comparator.compare(probe, references) if references else [], np.float32)

    def iter_candidate_lists(
        self,
        probe: Roi,
        *,
        claim: str | None = None,
        method: str = "default",
        exclude: Collection[int] = (),
    ) -> Iterator[CandidateList]:
        """Search lazily, and yield the candidates of each stage from the narrowest to the widest.

        Parameters
        ----------
        probe : Roi
            The probe. Its quality is not checked.
        claim : str, optional
            Compare the references of this identity. Others are compared only for a vote.
        method : {"default", "snd", "mdcr"}
            Variant of the comparator.
        exclude : collection of int
            Sample IDs to treat as not enrolled.
        """
        self.validate_probe(probe)
        comparator = select_comparator(self.comparator, method)
        max_score = comparator.max_score if math.isfinite(comparator.max_score) else None
        excluded_ids = frozenset(exclude)
        for stage in comparator.iter_stages(probe):
            references = {} if claim is None else self._get_own_references(claim, excluded_ids)
            if claim is None or comparator.vote_role == "select":
                references |= self._select_references(stage, excluded_ids)
            references = dict(sorted(references.items()))
            if not references:
                yield CandidateList(self.trait, (), max_score)
                continue
            result = stage.compare([reference.template for reference in references.values()])
            identities = [reference.identity for reference in references.values()]
            yield CandidateList(
                self.trait,
                _rank_identities(result.scores.tolist(), list(references), identities),
                max_score,
                comparator.vote_role,
                partial(result.vote, identities) if result.vote else None,
                result.pattern_score,
            )

    def _get_own_references(self, identity: str, exclude: frozenset[int]) -> dict[int, Reference]:
        return self.get_references(set(self.get_sample_ids(identity)) - exclude)

    def _select_references(
        self, stage: SearchStage[Any], exclude: frozenset[int]
    ) -> dict[int, Reference]:
        """Return the candidates of `stage`, by sample ID.

        If one identity fills the list, the search is repeated without it, so that a person with
        many samples cannot hide a competitor.
        """

        def select_references(excluded_ids: frozenset[int]) -> dict[int, Reference]:
            selected_ids = set(map(int, self._select_candidates(stage, excluded_ids)))
            return self.get_references(selected_ids - excluded_ids)

        references = select_references(exclude)
        identities = {reference.identity for reference in references.values()}
        if len(identities) == 1 and len(references) > 1:
            references |= select_references(exclude.union(self.get_sample_ids(identities.pop())))
        return references

    def compute_score_matrix(
        self,
        probes: Sequence[Roi],
        identities: Sequence[str] | None = None,
        threshold: float = -math.inf,
    ) -> Float32Array:
        """Return the identification scores of `probes`, without quality checks.

        Parameters
        ----------
        probes : sequence of Roi
            P probes.
        identities : sequence of str, optional
            All N enrolled identities, in the order of the columns. By default they are sorted.
        threshold : float, optional
            A search ends, as in `decide`, after the first stage in which a score passes it.

        Returns
        -------
        (P, N) ndarray
            Lowest score over all stages; infinite where the candidate search pruned the identity.
        """
        identities = self.identities if identities is None else identities
        column_by_identity = {identity: column for column, identity in enumerate(identities)}
        scores = np.full((len(probes), len(identities)), np.inf, np.float32)

        def score_probe(row: int) -> None:
            for candidate_list in self.iter_candidate_lists(probes[row]):
                for identity, score, _ in candidate_list.candidates:
                    column = column_by_identity[identity]
                    scores[row, column] = min(scores[row, column], score)
                if scores[row].min() <= threshold:
                    break

        map_in_parallel(score_probe, range(len(probes)))
        return scores


def _rank_identities(
    scores: Sequence[float], sample_ids: Sequence[int], identities: Sequence[str]
) -> tuple[Candidate, ...]:
    """Return the best reference of each identity, in ascending order of score."""
    rows = zip(scores, sample_ids, identities, strict=True)
    candidates: dict[str, Candidate] = {}
    for score, sample_id, identity in sorted(row for row in rows if math.isfinite(row[0])):
        if identity not in candidates:
            candidates[identity] = Candidate(identity, score, sample_id)
    return tuple(candidates.values())
