"""SQL and encryption for enrolled samples: each one's ROI, and the template extracted from it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from ridgelight.gallery.audit_log import insert_event
from ridgelight.gallery.code_page_store import CodePageStore, get_page_number
from ridgelight.gallery.encryption import EncryptionKey
from ridgelight.gallery.errors import GalleryCorruptError, UnknownSampleError
from ridgelight.gallery.models import CodeFormat, Sample, SampleBatch, StoredTemplate
from ridgelight.gallery.schema import header, regions, samples, templates


class ReferenceStore:
    """Reads and writes samples in the caller's transaction."""

    def __init__(self, key: EncryptionKey) -> None:
        self._key = key
        self.page_store = CodePageStore(key)

    def insert_batch(
        self,
        connection: Connection,
        revision: int,
        batch: SampleBatch,
        serialized_rois: Sequence[bytes],
        corrupt_sample_ids: Collection[int],
    ) -> int:
        """Store the samples of `batch` that its person does not have yet, and return their count.

        A sample in `corrupt_sample_ids` is replaced by a new one from the same capture.
        """
        person_id = batch.person_id
        rows = connection.execute(select(samples).where(samples.c.person == person_id))
        id_by_capture = {(row.origin_tag, row.trait, row.finger): row.id for row in rows}
        sample_id = connection.execute(select(header.c.last_sample)).scalar_one()
        position_by_id, replaced_ids = {}, []
        for position, (roi, content, template) in enumerate(
            zip(batch.rois, serialized_rois, batch.templates, strict=True)
        ):
            origin_tag = self._key.compute_hmac(roi.digest.encode())
            capture = origin_tag, roi.trait, roi.finger
            if existing_id := id_by_capture.get(capture):
                if existing_id not in corrupt_sample_ids:
                    continue
                replaced_ids.append(existing_id)
            id_by_capture[capture] = sample_id = sample_id + 1
            position_by_id[sample_id] = position
            labels = {"trait": roi.trait, "hand": roi.hand, "finger": roi.finger}
            connection.execute(
                insert(samples),
                {"id": sample_id, "person": person_id, "revision": revision}
                | {"origin_tag": origin_tag, **labels},
            )
            ciphertext = self._key.encrypt(content, f"region {sample_id} {person_id}")
            connection.execute(insert(regions), {"sample": sample_id, "content": ciphertext})
            self._insert_template(connection, sample_id, person_id, batch.format_name, template)
        connection.execute(update(header).values(last_sample=sample_id))
        code_format, codes = None, {}
        if batch.search_codes:
            code_format = CodeFormat(batch.format_name, len(batch.search_codes[0]))
            codes = {i: batch.search_codes[position] for i, position in position_by_id.items()}
        for number in {*map(get_page_number, position_by_id)}:
            self.page_store.update_page(connection, batch.rois[0].trait, number, code_format, codes)
        if replaced_ids:
            self.delete_samples(connection, "remove", person_id, replaced_ids)
        return len(position_by_id)

    def select_samples(
        self, connection: Connection, person_ids: Collection[str] | None = None
    ) -> dict[str, list[Sample]]:
        """Return the samples of all people, or of `person_ids` only, by person ID."""
        query = select(*samples.c["person", "id", "trait", "hand", "finger"])
        if person_ids is not None:
            query = query.where(samples.c.person.in_(person_ids))
        samples_by_person = defaultdict(list)
        for row_person_id, *fields in connection.execute(query.order_by(samples.c.id)):
            samples_by_person[row_person_id].append(Sample(*fields))
        return samples_by_person

    def delete_samples(
        self,
        connection: Connection,
        event_kind: Literal["delete", "remove"],
        person_id: str,
        sample_ids: Sequence[int],
        detail: Mapping[str, Any] | None = None,
    ) -> None:
        """Delete `sample_ids` with their ROIs, templates and search codes, and log their IDs."""
        statement = delete(samples).where(samples.c.id.in_(sample_ids))
        rows = connection.execute(statement.returning(samples.c.trait, samples.c.id)).all()
        for trait, number in {(row.trait, get_page_number(row.id)) for row in rows}:
            self.page_store.update_page(connection, trait, number)
        detail = {**(detail or {}), "samples": len(sample_ids), "sample_ids": sample_ids}
        insert_event(connection, event_kind, person_id, detail)

    def select_traits(self, connection: Connection) -> list[str]:
        """Return the traits that have a sample, sorted."""
        return sorted(connection.scalars(select(samples.c.trait).distinct()))

    def select_ids(self, connection: Connection, *conditions: ColumnElement[bool]) -> list[int]:
        """Return the IDs of the samples that satisfy all `conditions`, in ascending order."""
        return sorted(connection.scalars(select(samples.c.id).where(*conditions)))

    def select_ids_by_digest(self, connection: Connection, digest: str) -> list[int]:
        """Return the IDs of the samples whose ROI has `digest`."""
        origin_tag = self._key.compute_hmac(digest.encode())
        return self.select_ids(connection, samples.c.origin_tag == origin_tag)

    def select_person_id(self, connection: Connection, sample_id: int) -> str | None:
        """Return the ID of the person with `sample_id`, or None if there is no such sample."""
        return connection.scalar(select(samples.c.person).filter_by(id=sample_id))

    def select_roi(self, connection: Connection, sample_id: int) -> bytes:
        """Return the serialized ROI of `sample_id`."""
        query = select(samples.c.person, regions.c.content).outerjoin(regions)
        row = connection.execute(query.where(samples.c.id == sample_id)).first()
        if row is None:
            raise UnknownSampleError(f"the gallery contains no sample {sample_id}")
        if row.content is not None:
            with suppress(GalleryCorruptError):
                return self._key.decrypt(row.content, f"region {sample_id} {row.person}")
        raise GalleryCorruptError(
            f"gallery is corrupt: authentication failed for the ROI of sample {sample_id}",
            hint="restore a backup",
        )

    def select_templates(
        self, connection: Connection, sample_ids: Sequence[int]
    ) -> list[StoredTemplate]:
        """Return the templates of those of `sample_ids` that exist."""
        query = select(samples.c.id, samples.c.person, templates.c.version, templates.c.content)
        query = query.outerjoin(templates).where(samples.c.id.in_(sample_ids))
        return [self._decrypt_template(*row) for row in connection.execute(query).all()]

    def replace_template(self, connection: Connection, template: StoredTemplate) -> None:
        """Store `template` in place of its sample's, unless that sample has been deleted."""
        sample_id, person_id, format_name, content = template
        query = select(samples.c.id).filter_by(id=sample_id, person=person_id)
        if format_name and content is not None and connection.scalar(query):
            connection.execute(delete(templates).where(templates.c.sample == sample_id))
            self._insert_template(connection, sample_id, person_id, format_name, content)

    def _insert_template(
        self,
        connection: Connection,
        sample_id: int,
        person_id: str,
        format_name: str,
        content: bytes,
    ) -> None:
        ciphertext = self._key.encrypt(content, f"template {sample_id} {person_id}")
        values = {"sample": sample_id, "version": format_name, "content": ciphertext}
        connection.execute(insert(templates), values)

    def _decrypt_template(
        self, sample_id: int, person_id: str, format_name: str | None, ciphertext: bytes | None
    ) -> StoredTemplate:
        content = None
        if ciphertext is not None:
            with suppress(GalleryCorruptError):
                content = self._key.decrypt(ciphertext, f"template {sample_id} {person_id}")
        return StoredTemplate(sample_id, person_id, format_name, content)
