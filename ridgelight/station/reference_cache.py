"""The indexes of a station, one per trait, synchronized with the gallery's change log."""

import threading
from collections.abc import Callable
from typing import Any

from ridgelight.gallery.repository import Gallery
from ridgelight.station.stored_index import IndexSnapshot, ResidentIndex
from ridgelight.station.template_cache import TemplateCache
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR, select_comparator
from ridgelight_recognition.protocols import CandidateIndex, Comparator

type CandidateIndexFactory = Callable[[str], CandidateIndex[Any]]


class ReferenceCache:
    """One `ResidentIndex` per trait. Thread-safe; an update does not wait for comparisons.

    Parameters
    ----------
    gallery : Gallery
        The source of the templates.
    comparator : Comparator
        Templates that are corrupt or in another format are rebuilt with it from their ROIs.
    candidate_index_factory : callable, optional
        Returns an empty `CandidateIndex` for a trait.
    read_only : bool
        Whether rebuilt templates and search codes stay in memory only.
    """

    def __init__(
        self,
        gallery: Gallery,
        comparator: Comparator[Any] = DEFAULT_COMPARATOR,
        candidate_index_factory: CandidateIndexFactory | None = None,
        *,
        read_only: bool = False,
    ) -> None:
        self.gallery = gallery
        self.comparator = comparator
        self._create_candidate_index = (
            candidate_index_factory
            or select_comparator(comparator, "default").create_candidate_index
        )
        self._read_only = read_only
        self._indexes: dict[str, ResidentIndex] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._quarantined_by_person: dict[tuple[str, str], dict[int, str]] = {}

    @property
    def traits(self) -> list[str]:
        """The traits that are loaded."""
        return list(self._indexes)

    @property
    def quarantined_samples(self) -> tuple[int, ...]:
        """The IDs of the unusable samples found so far, in ascending order."""
        indexes = self._indexes.copy()
        sample_ids = set[int]().union(*(index.templates.quarantined for index in indexes.values()))
        for (trait, _), quarantined in self._quarantined_by_person.copy().items():
            if trait not in indexes:
                sample_ids.update(quarantined)
        return tuple(sorted(sample_ids))

    def get_snapshot(self, trait: str, person_id: str | None = None) -> IndexSnapshot:
        """Return the current references of `trait`.

        If only `person_id` is needed and `trait` is not loaded, they are that person's only.
        """
        if person_id is not None and trait not in self._indexes:
            index = self._create_index(trait)
            index.add_samples(self.gallery.references.list_ids(trait, person_id), index.checkpoint)
            self._quarantined_by_person[trait, person_id] = index.templates.quarantined
            return IndexSnapshot(index)
        with self._locks.setdefault(trait, threading.Lock()):
            return IndexSnapshot(self._synchronize(trait))

    def refresh(self, trait: str) -> None:
        """Load `trait` or apply its changes, and verify some of the templates not yet read."""
        with self._locks.setdefault(trait, threading.Lock()):
            index = self._synchronize(trait)
        index.verify_next_templates()

    def _synchronize(self, trait: str) -> ResidentIndex:
        index = self._indexes.get(trait)
        if index and (changes := self.gallery.references.list_changes(trait, index.checkpoint)):
            if changes.checkpoint != index.checkpoint:
                index.apply_changes(changes)
            index.remove_samples(index.templates.quarantined)
            return index
        index = self._create_index(trait)
        index.load()
        self._indexes[trait] = index
        return index

    def _create_index(self, trait: str) -> ResidentIndex:
        templates = TemplateCache(self.gallery, trait, self.comparator, read_only=self._read_only)
        checkpoint = self.gallery.get_checkpoint()
        return ResidentIndex(templates, self._create_candidate_index(trait), checkpoint)
