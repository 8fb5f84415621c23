"""What a station stores in a gallery and loads from it: samples, templates and search codes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, Connection, select

from ridgelight.gallery import audit_log
from ridgelight.gallery.code_page_store import get_page_number
from ridgelight.gallery.encrypted_database import EncryptedDatabase
from ridgelight.gallery.errors import (
    ConcurrentModificationError,
)
from ridgelight.gallery.models import (
    ChangeSet,
    Checkpoint,
    CodeFormat,
    CodePage,
    GalleryVersion,
    SampleBatch,
    StoredTemplate,
)
from ridgelight.gallery.schema import samples

if TYPE_CHECKING:
    from ridgelight_recognition.roi import Roi

# Short transactions, so that loading a large gallery does not block another station's writes.
_TEMPLATES_PER_TRANSACTION = 500
_PAGES_PER_TRANSACTION = 32
_READER_THREAD_COUNT = 2


class ReferenceRepository:
    """The references of a gallery. Thread-safe.

    A method that stores rebuilt data does nothing if the gallery has been replaced after `since`,
    and raises `GalleryUnavailableError` instead of waiting for another writer.
    """

    def __init__(self, database: EncryptedDatabase) -> None:
        self._database = database

    def add_samples(
        self,
        batches: Sequence[SampleBatch],
        expected_version: GalleryVersion,
        corrupt_sample_ids: Collection[int] = (),
    ) -> list[int]:
        """Store `batches` in one transaction, without any of the checks of an enrollment.

        Parameters
        ----------
        batches : sequence of SampleBatch
            A capture that its person already has is skipped.
        expected_version : GalleryVersion
            The version that the caller checked the samples and names against.
        corrupt_sample_ids : collection of int
            Samples that a new one from the same capture replaces.

        Returns
        -------
        list of int
            The number of samples added from each batch.

        Raises
        ------
        ConcurrentModificationError
            If the gallery is not at `expected_version`.
        """
        from ridgelight.gallery.roi_serialization import serialize_roi  # Deferred: loads NumPy.

        serialized_rois = [[serialize_roi(roi) for roi in batch.rois] for batch in batches]
        added_counts = []
        with self._database.begin_write() as (connection, _, person_store, reference_store):
            if self._database.increment_version(connection) != expected_version:
                message = f"{self._database.database.name} changed during the enrollment"
                raise ConcurrentModificationError(message)
            person_store.index_names(connection)
            for batch, contents in zip(batches, serialized_rois, strict=True):
                person_store.insert_if_missing(connection, batch.person_id, batch.name)
                added_count = reference_store.insert_batch(
                    connection, expected_version.revision + 1, batch, contents, corrupt_sample_ids
                )
                detail = {"trait": batch.rois[0].trait, "samples": added_count}
                audit_log.insert_event(connection, "enroll", batch.person_id, detail)
                added_counts.append(added_count)
        return added_counts

    def list_changes(self, trait: str, since: Checkpoint) -> ChangeSet | None:
        """Return the changes after `since`, or None if the gallery has been replaced.

        The added samples are those of `trait`, and the removed ones are of any trait.
        """
        with self._database.begin_read() as (connection, _, _, reference_store):
            current = self._database.select_checkpoint(connection)
            if not audit_log.is_ancestor(connection, since, current):
                return None
            if since.version == current.version:
                return ChangeSet(since, [], [])
            is_new = samples.c.id > since.last_sample_id
            return ChangeSet(
                current,
                reference_store.select_ids(connection, is_new, samples.c.trait == trait),
                audit_log.select_removed_sample_ids(connection, since.version.revision),
            )

    def list_ids(self, trait: str, person_id: str) -> list[int]:
        """Return the IDs of the samples of `trait` that `person_id` has."""
        return self._list_ids(samples.c.trait == trait, samples.c.person == person_id)

    def list_ids_after(self, revision: int) -> list[int]:
        """Return the IDs of the samples enrolled after `revision`."""
        return self._list_ids(samples.c.revision > revision)

    def list_ids_by_origin(self, roi: Roi) -> list[int]:
        """Return the IDs of the samples from the same capture as `roi`."""
        with self._database.begin_read() as (connection, _, _, reference_store):
            return reference_store.select_ids_by_digest(connection, roi.digest)

    def list_person_ids(self, trait: str) -> list[str]:
        """Return the IDs of the people who have a sample of `trait`, sorted."""
        query = select(samples.c.person).filter_by(trait=trait)
        with self._database.begin_read() as transaction:
            return sorted(set(transaction.connection.scalars(query)))

    def load_templates(self, sample_ids: Sequence[int]) -> Iterator[list[StoredTemplate]]:
        """Yield the templates of `sample_ids` in batches, omitting deleted samples."""
        for batch_ids in batched(sample_ids, _TEMPLATES_PER_TRANSACTION, strict=False):
            with self._database.begin_read() as (connection, _, _, reference_store):
                templates = reference_store.select_templates(connection, batch_ids)
            yield templates

    def replace_templates(self, templates: Sequence[StoredTemplate], since: Checkpoint) -> None:
        """Store rebuilt `templates`."""
        with self._database.begin_write(wait=False) as (connection, _, _, reference_store):
            if self._is_ancestor(connection, since):
                for template in templates:
                    reference_store.replace_template(connection, template)

    def count_code_pages(self, trait: str) -> int:
        """Return the number of stored pages of search codes of `trait`."""
        with self._database.begin_read() as (connection, _, _, reference_store):
            return reference_store.page_store.count_pages(connection, trait)

    def iter_code_pages(
        self, trait: str, code_format: CodeFormat | None, last_sample_id: int
    ) -> Iterator[CodePage]:
        """Yield the pages up to that of `last_sample_id`, in order. Other threads read ahead."""

        def load_pages(start: int) -> list[CodePage]:
            numbers = range(start, min(start + _PAGES_PER_TRANSACTION, page_count))
            with self._database.begin_read() as (connection, _, _, reference_store):
                page_store = reference_store.page_store
                return page_store.select_pages(connection, trait, numbers, code_format)

        page_count = get_page_number(last_sample_id) + 1
        starts = range(0, page_count, _PAGES_PER_TRANSACTION)
        with ThreadPoolExecutor(_READER_THREAD_COUNT, "page-reader") as executor:
            for pages in executor.map(load_pages, starts, buffersize=2 * _READER_THREAD_COUNT):
                yield from pages

    def store_code_page(
        self, trait: str, code_format: CodeFormat, codes: Mapping[int, bytes], since: Checkpoint
    ) -> None:
        """Store the rebuilt `codes` of one page, by sample ID, if they complete that page."""
        with self._database.begin_write(wait=False) as (connection, _, _, reference_store):
            if self._is_ancestor(connection, since):
                page_store, number = reference_store.page_store, get_page_number(min(codes))
                page_store.update_page(connection, trait, number, code_format, codes)

    def _list_ids(self, *conditions: ColumnElement[bool]) -> list[int]:
        with self._database.begin_read() as (connection, _, _, reference_store):
            return reference_store.select_ids(connection, *conditions)

    def _is_ancestor(self, connection: Connection, checkpoint: Checkpoint) -> bool:
        current = self._database.select_checkpoint(connection)
        return audit_log.is_ancestor(connection, checkpoint, current)
