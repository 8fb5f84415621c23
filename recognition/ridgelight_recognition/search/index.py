"""The in-memory gallery of one trait."""

from collections.abc import Collection, Iterable
from typing import Any

from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR, select_comparator
from ridgelight_recognition.protocols import CandidateIndex, Comparator, SearchStage
from ridgelight_recognition.search.base_index import BaseIndex, Reference


class Index(BaseIndex):
    """The reference templates of one trait and their identities, for `decide`.

    Nothing is fitted, so adding and removing references is cheap. Searches may run concurrently
    with each other, but not with `add` or `remove`.

    Parameters
    ----------
    trait : str
        Name of the trait.
    comparator : Comparator, optional
        The comparator that extracted the templates. By default, that of `make_template`.
    candidate_index : CandidateIndex, optional
        An empty index that preselects references for identification. By default, the built-in
        comparator uses its coarse search, and any other compares every reference.

    Raises
    ------
    InputError
        If `trait` is unknown or `comparator` does not implement `Comparator`.
    """

    def __init__(
        self,
        trait: str,
        comparator: Comparator[Any] | None = None,
        candidate_index: CandidateIndex[Any] | None = None,
    ) -> None:
        super().__init__(trait, DEFAULT_COMPARATOR if comparator is None else comparator)
        if candidate_index is None:
            staged_comparator = select_comparator(self.comparator, "default")
            candidate_index = staged_comparator.create_candidate_index(trait)
        self._candidate_index = candidate_index
        self._references: dict[int, Reference] = {}
        self._sample_ids_by_identity: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return len(self._references)

    def __contains__(self, sample_id: int) -> bool:
        return sample_id in self._references

    @property
    def identities(self) -> list[str]:
        """The enrolled identities, sorted."""
        return sorted(self._sample_ids_by_identity)

    def get_sample_ids(self, identity: str) -> list[int]:
        """Return the sample IDs of `identity`; the list is empty if it is not enrolled."""
        return list(self._sample_ids_by_identity.get(identity, ()))

    def get_references(self, sample_ids: Iterable[int]) -> dict[int, Reference]:
        """Return the identity and template of each known ID in `sample_ids`, in that order."""
        return {i: self._references[i] for i in sample_ids if i in self._references}

    def add(self, entries: Iterable[tuple[int, str, Any]]) -> None:
        """Add references atomically.

        Parameters
        ----------
        entries : iterable of (int, str, template)
            Sample ID, identity and template of each reference.

        Raises
        ------
        InputError
            If a sample ID is not unique, or a template is of another trait. Nothing is added.
        """
        references = {}
        for sample_id, identity, template in entries:
            if sample_id in references or sample_id in self:
                raise InputError(f"sample ID {sample_id} is not unique")
            references[sample_id] = Reference(identity, template)
        if not references:
            return
        self._candidate_index.add({key: template for key, (_, template) in references.items()})
        self._references.update(references)
        for sample_id, (identity, _) in references.items():
            self._sample_ids_by_identity.setdefault(identity, []).append(sample_id)

    def remove(self, sample_ids: Iterable[int]) -> None:
        """Remove the references `sample_ids`. Unknown IDs are ignored."""
        known_ids = [sample_id for sample_id in dict.fromkeys(sample_ids) if sample_id in self]
        self._candidate_index.remove(known_ids)
        for sample_id in known_ids:
            identity, _ = self._references.pop(sample_id)
            self._sample_ids_by_identity[identity].remove(sample_id)
            if not self._sample_ids_by_identity[identity]:
                del self._sample_ids_by_identity[identity]

    def _select_candidates(
        self, stage: SearchStage[Any], exclude: Collection[int]
    ) -> Iterable[int]:
        return stage.select_candidates(self._candidate_index, exclude)
