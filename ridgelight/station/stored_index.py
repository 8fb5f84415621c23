"""The index of a stored gallery: search codes in memory, and templates loaded on demand."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any

import numpy as np

from ridgelight.gallery.code_page_store import ID_SIZE, IDS_PER_PAGE
from ridgelight.gallery.errors import GalleryUnavailableError
from ridgelight.gallery.models import ChangeSet, Checkpoint, CodeFormat
from ridgelight.station.template_cache import TemplateCache, get_template_format
from ridgelight_core.array_types import UInt8Array
from ridgelight_recognition.comparison.block_snd.coarse_index import CoarseSndIndex
from ridgelight_recognition.comparison.code_table import CodeTable
from ridgelight_recognition.comparison.selection import select_comparator
from ridgelight_recognition.protocols import CandidateIndex, Comparator, SearchStage
from ridgelight_recognition.search.base_index import BaseIndex, Reference

_TEMPLATES_PER_BATCH = 256


def encode_search_codes(
    comparator: Comparator[Any], trait: str, templates: Sequence[Any]
) -> list[bytes] | None:
    """Return the search code to store for each of `templates`, if `comparator` has such codes."""
    index = select_comparator(comparator, "default").create_candidate_index(trait)
    if not isinstance(index, CoarseSndIndex):
        return None
    return [code.tobytes() for code in index.encode_templates(templates)]


class ResidentIndex:
    """The part of a trait's references that stays in memory. Changes must not run concurrently.

    The built-in candidate index loads from the pages of search codes, and changes while it is
    searched. Any other is given every template, and is used by one thread at a time.

    Parameters
    ----------
    templates : TemplateCache
        The source of the references.
    candidate_index : CandidateIndex
        An empty index.
    checkpoint : Checkpoint
        The state of the gallery that the index reflects once it is loaded.
    """

    def __init__(
        self, templates: TemplateCache, candidate_index: CandidateIndex[Any], checkpoint: Checkpoint
    ) -> None:
        self.templates, self.checkpoint = templates, checkpoint
        self._repository = templates.gallery.references
        self._candidate_index = candidate_index
        self._code_index = candidate_index if isinstance(candidate_index, CoarseSndIndex) else None
        self.table = self._code_index.table if self._code_index else CodeTable()
        self._custom_index_lock = threading.Lock()
        self._last_verified_id = 0

    def load(self) -> None:
        """Add all samples up to `checkpoint`, and rebuild the missing pages of search codes."""
        trait, last_id = self.templates.trait, self.checkpoint.last_sample_id
        code_size, code_format = sum(self.table.code_sizes), None
        if self._code_index:
            code_format = CodeFormat(get_template_format(self.templates.comparator), code_size)
            self.table.reserve(self._repository.count_code_pages(trait) * IDS_PER_PAGE)
        record_type = np.dtype([("id", f"<i{ID_SIZE}"), ("code", np.uint8, (code_size,))])
        for page in self._repository.iter_code_pages(trait, code_format, last_id):
            if page.records:
                records = np.frombuffer(page.records, record_type)
                records = records[: records["id"].searchsorted(last_id, "right")]
                self.table.append(records["id"], records["code"])
                continue
            codes = self._add_batch([i for i in page.sample_ids if i <= last_id], self.checkpoint)
            if code_format and codes and not self.templates.read_only:
                with suppress(GalleryUnavailableError):  # The next load rebuilds it again.
                    self._repository.store_code_page(trait, code_format, codes, self.checkpoint)

    def add_samples(self, sample_ids: Collection[int], checkpoint: Checkpoint) -> None:
        """Add those of `sample_ids` that are new and usable."""
        new_ids = sorted(set(sample_ids).difference(self.table.filter_ids(sample_ids)))
        for batch_ids in batched(new_ids, _TEMPLATES_PER_BATCH, strict=False):
            self._add_batch(batch_ids, checkpoint)

    def remove_samples(self, sample_ids: Collection[int]) -> None:
        """Exclude `sample_ids` from searches. Unknown IDs are ignored."""
        if sample_ids and (known_ids := self.table.filter_ids(sample_ids)):
            if not self._code_index:
                with self._custom_index_lock:
                    self._candidate_index.remove(known_ids)
            self.table.remove(known_ids)

    def apply_changes(self, changes: ChangeSet) -> None:
        """Advance to the checkpoint of `changes`. After an error, the call can be repeated."""
        self.remove_samples(changes.removed_sample_ids)
        self.templates.discard(changes.removed_sample_ids)
        self.add_samples(changes.added_sample_ids, changes.checkpoint)
        self.checkpoint = changes.checkpoint

    def verify_next_templates(self) -> None:
        """Load one more batch of templates, so that one pass repairs or quarantines all."""
        start = self._last_verified_id + 1
        stop = min(start + _TEMPLATES_PER_BATCH, self.checkpoint.last_sample_id + 1)
        self.templates.load_references(self.table.filter_ids(range(start, stop)), self.checkpoint)
        self._last_verified_id = stop - 1

    def select_candidates(self, stage: SearchStage[Any], exclude: Collection[int]) -> Iterable[int]:
        """Return the sample IDs that `stage` selects."""
        if self._code_index:
            return stage.select_candidates(self._code_index, exclude)
        with self._custom_index_lock:
            return list(stage.select_candidates(self._candidate_index, exclude))

    def _add_batch(self, sample_ids: Sequence[int], checkpoint: Checkpoint) -> dict[int, bytes]:
        """Add the usable samples from their templates, and return their codes by sample ID."""
        references = self.templates.load_references(sample_ids, checkpoint)
        templates = {sample_id: each.template for sample_id, each in references.items()}
        codes: UInt8Array = np.empty((len(templates), 0), np.uint8)
        if self._code_index:
            codes = self._code_index.encode_templates(list(templates.values()))
        elif templates:
            with self._custom_index_lock:
                self._candidate_index.add(templates)
        self.table.append(list(templates), codes)
        return {sample_id: code.tobytes() for sample_id, code in zip(templates, codes, strict=True)}


class IndexSnapshot(BaseIndex):
    """A `ResidentIndex` as of its checkpoint, with person IDs as identities. Nothing is copied.

    Samples that are enrolled later are invisible. Those that are deleted later disappear, unless
    the snapshot has already loaded them.
    """

    def __init__(self, resident: ResidentIndex) -> None:
        super().__init__(resident.templates.trait, resident.templates.comparator)
        self.checkpoint = resident.checkpoint
        self._resident = resident
        self._repository = resident.templates.gallery.references
        self._sample_count = len(resident.table)
        self._references: dict[int, Reference] = {}
        self._sample_ids_by_identity: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return self._sample_count

    def __contains__(self, sample_id: int) -> bool:
        return bool(self._filter_ids([sample_id]))

    @property
    def identities(self) -> list[str]:
        """The IDs of all people with a sample of the trait, sorted. This scans the gallery."""
        return self._repository.list_person_ids(self.trait)

    @property
    def quarantined(self) -> Mapping[int, str]:
        """`TemplateCache.quarantined`."""
        return self._resident.templates.quarantined

    def get_sample_ids(self, identity: str) -> list[int]:
        """Return the IDs of the usable samples of the person `identity`."""
        if identity not in self._sample_ids_by_identity:
            references = self.get_references(self._repository.list_ids(self.trait, identity))
            self._sample_ids_by_identity[identity] = [
                sample_id for sample_id, each in references.items() if each.identity == identity
            ]
        return list(self._sample_ids_by_identity[identity])

    def get_references(self, sample_ids: Iterable[int]) -> dict[int, Reference]:
        """Return the references `sample_ids` in that order, without unknown and corrupt ones."""
        sample_ids = list(sample_ids)
        if missing_ids := set(sample_ids).difference(self._references):
            load_references = self._resident.templates.load_references
            self._references |= load_references(self._filter_ids(missing_ids), self.checkpoint)
        return {i: self._references[i] for i in sample_ids if i in self._references}

    def _filter_ids(self, sample_ids: Collection[int]) -> list[int]:
        known_ids = self._resident.table.filter_ids(sample_ids)
        return [sample_id for sample_id in known_ids if sample_id <= self.checkpoint.last_sample_id]

    def _select_candidates(
        self, stage: SearchStage[Any], exclude: Collection[int]
    ) -> Iterable[int]:
        return self._resident.select_candidates(stage, exclude)
