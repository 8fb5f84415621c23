"""`Gallery`: the enrolled people, their samples and the audit log."""

import os
import secrets
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import Connection, func, insert, select

from ridgelight.gallery import audit_log, key_files, schema
from ridgelight.gallery.credentials import parse_credential
from ridgelight.gallery.database import Database
from ridgelight.gallery.encrypted_database import EncryptedDatabase
from ridgelight.gallery.encryption import EncryptionKey
from ridgelight.gallery.errors import (
    NameConflictError,
    UnknownPersonError,
    UnknownSampleError,
)
from ridgelight.gallery.models import (
    Event,
    EventFilter,
    EventKind,
    Person,
    Sample,
)
from ridgelight.gallery.names import normalize_name
from ridgelight.gallery.person_store import PersonStore
from ridgelight.gallery.reference_repository import ReferenceRepository
from ridgelight_core.errors import InputError

if TYPE_CHECKING:
    from ridgelight_recognition.roi import Roi

_DIRECTORY_ASSOCIATED_DATA = "folder"


class Gallery(EncryptedDatabase):
    """The enrolled people, their samples and the audit log, in SQLite or PostgreSQL.

    Create one with `open` or `temporary`. It is thread-safe, and each change is one transaction.
    Enrollments and decisions go through a `Station`.

    Attributes
    ----------
    id : str
        Random ID, which a restored copy shares.
    key_path : Path
        The file of its key.
    """

    def __init__(
        self, database: Database, gallery_id: str, key: EncryptionKey | None = None
    ) -> None:
        super().__init__(database, gallery_id, key)
        self.references = ReferenceRepository(self)

    @classmethod
    def open(cls, location: str | Path, create: bool = False) -> Self:
        """Open a gallery, and migrate its schema if that is out of date.

        Parameters
        ----------
        location : str or Path
            A SQLite file or a PostgreSQL URL.
        create : bool
            Whether to create the gallery and its key if `location` contains no gallery.

        Raises
        ------
        InputError
            If the gallery or its key is missing or invalid.
        DeviceError
            If the database is unreachable.
        """
        database = Database(location)
        with ExitStack() as on_error:
            on_error.callback(database.close)
            if not database.contains_gallery():
                if not create:
                    raise InputError(
                        f"there is no gallery at {database.name}", hint="enroll a person first"
                    )
                with database.begin_create() as connection:
                    # Another process may have created it since the check.
                    if not connection.scalar(select(schema.header.c.id)):
                        # Before the commit, so that no gallery lacks its key.
                        key_files.create_key_file(*_insert_header(connection))
            database.upgrade_schema()
            with database.begin_read() as connection:
                gallery = cls(database, connection.execute(select(schema.header.c.id)).scalar_one())
            gallery.refresh_key()
            on_error.pop_all()
        return gallery

    @staticmethod
    def exists(location: str | Path) -> bool:
        """Return whether `location` contains a gallery."""
        with closing(Database(location)) as database:
            return database.contains_gallery()

    @classmethod
    @contextmanager
    def temporary(cls) -> Iterator[Self]:
        """Yield an empty gallery that is deleted on exit. Its key stays in memory."""
        with tempfile.TemporaryDirectory() as directory:
            database = Database(Path(directory) / "gallery.db")
            with database.begin_create() as connection:
                gallery = cls(database, *_insert_header(connection))
            yield gallery

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database connections."""
        self.database.close()

    @property
    def location(self) -> str:
        """The file or URL, without a password."""
        return self.database.name

    @property
    def deletion_note(self) -> str:
        """A statement of where a deleted person may remain readable."""
        note = "Backups made earlier still hold this person."
        if self.database.path:
            return note
        return (
            f"{note} So do PostgreSQL's dead rows and write-ahead log, until the gallery's key is "
            "rotated: after that, nothing deleted is readable in them."
        )

    # People

    def people(self) -> list[Person]:
        """Return all enrolled people, in natural order of their names."""
        from ridgelight.gallery.name_search import compute_sort_key  # Deferred: slow to import.

        return sorted(self.get_people(None), key=lambda person: compute_sort_key(person.name))

    def count_people(self) -> int:
        """Return the number of enrolled people."""
        with self.begin_read() as (connection, _, person_store, _):
            return person_store.count_people(connection)

    def count_samples(self) -> int:
        """Return the number of enrolled samples of all traits."""
        with self.database.begin_read() as connection:
            return connection.execute(select(func.count()).select_from(schema.samples)).scalar_one()

    def get_people(self, person_ids: Collection[str] | None) -> list[Person]:
        """Return those of `person_ids` who are enrolled, in any order. None selects all."""
        with self.begin_read() as (connection, _, person_store, reference_store):
            samples = reference_store.select_samples(connection, person_ids)
            return person_store.select_people(connection, samples, person_ids)

    def get_person(self, person_id: str) -> Person:
        """Return the person `person_id`, or raise `UnknownPersonError`."""
        if person_id.isalnum() and (people := self.get_people([person_id])):
            return people[0]
        raise UnknownPersonError(f"no person has the ID {person_id}")

    def resolve_person_id(self, name_or_id: str) -> str:
        """Return the ID of the person with this ID or name, or raise `UnknownPersonError`."""
        with self.begin_read() as (connection, _, person_store, _):
            if person_store.contains_id(connection, name_or_id):
                return name_or_id
        return self.get_person_id(name_or_id)

    def find_person_id(self, name: str) -> str | None:
        """Return the ID of the person with `name` or a look-alike of it, or None."""
        with self.begin_read() as (connection, _, person_store, _):
            return person_store.find_id(connection, name)

    def get_person_id(self, name: str) -> str:
        """Return `find_person_id` of `name`, or raise `UnknownPersonError`."""
        if person_id := self.find_person_id(name):
            return person_id
        raise UnknownPersonError(f"unknown name: nobody is enrolled as {name!r}")

    def get_person_name(self, person_id: str) -> str | None:
        """Return the name of `person_id`, or None if there is no such person."""
        with self.begin_read() as (connection, _, person_store, _):
            return person_store.select_name(connection, person_id)

    def rename(self, name: str, new_name: str) -> str:
        """Rename the person with the name or ID `name`, and return `new_name` as it is stored.

        Raises
        ------
        InputError
            If `name` is unknown, or `new_name` is invalid or looks like another person's name.
        """
        return self.rename_person(self.resolve_person_id(name), new_name)

    def rename_person(self, person_id: str, new_name: str) -> str:
        """Rename `person_id`, as `rename` does."""
        new_name = normalize_name(new_name)
        with self.begin_change() as (connection, _, person_store, _):
            _validate_person_id(connection, person_store, person_id)
            person_store.index_names(connection)
            if person_store.find_look_alikes(connection, new_name) - {person_id}:
                raise NameConflictError(f"another person is already enrolled as {new_name!r}")
            person_store.update_name(connection, person_id, new_name)
            audit_log.insert_event(connection, "rename", person_id)
        return new_name

    def delete(self, name: str) -> int:
        """Delete the person with the name or ID `name`, and their recordings on this machine.

        Returns
        -------
        int
            The number of recordings removed.

        Raises
        ------
        InputError
            If `name` is unknown.
        DeviceError
            If a recording cannot be removed. The person is deleted even so, and repeating the
            call retries the recordings.
        """
        with self.begin_read() as (connection, _, person_store, _):
            # Before look-alikes, so that a retry cannot delete a person with a similar name.
            person_id = person_store.find_exact_id(connection, name)
            person_id = person_id or person_store.find_tombstone(connection, name)
        return self.delete_person(person_id or self.resolve_person_id(name))

    def delete_person(self, person_id: str) -> int:
        """Delete `person_id`, as `delete` does."""
        # Deferred: it loads the image libraries, which other gallery commands do not need.
        from ridgelight.recording.session_store import purge_deleted_subjects

        with self.begin_write() as (connection, _, person_store, reference_store):
            if not person_store.contains_id(connection, person_id):
                raise UnknownPersonError(f"no person has the ID {person_id}")
            directory_count = connection.scalar(select(func.count(schema.recording_folders.c.path)))
            if name := person_store.select_name(connection, person_id):
                self.increment_version(connection)
                sample_ids = reference_store.select_ids(
                    connection, schema.samples.c.person == person_id
                )
                reference_store.delete_samples(connection, "delete", person_id, sample_ids)
                person_store.delete_row(connection, person_id)
                if not directory_count:
                    return 0
                person_store.insert_tombstone(connection, person_id, name)
        removed_count = purge_deleted_subjects(self)
        with self.begin_write() as (connection, _, person_store, _):
            person_store.delete_row(connection, person_id)
        return removed_count

    # Credentials

    def set_credential(self, person_id: str, credential: int | str | None) -> None:
        """Give `person_id` the number by which a door controller knows them; None clears it.

        Raises
        ------
        InputError
            If `person_id` is unknown, or `credential` is another person's or is not a decimal
            number of at most 64 bits.
        """
        number = None if credential is None else parse_credential(credential)
        with self.begin_change() as (connection, _, person_store, _):
            _validate_person_id(connection, person_store, person_id)
            person_store.update_credential(connection, person_id, number)
            detail = {"assigned": number is not None}
            audit_log.insert_event(connection, "credential", person_id, detail)

    def get_credential(self, person_id: str) -> int | None:
        """Return the credential of `person_id`, if any."""
        with self.begin_read() as (connection, _, person_store, _):
            return person_store.select_credential(connection, person_id)

    def get_credential_holder(self, credential: int | str) -> str:
        """Return the ID of the person who has `credential`, or raise `UnknownPersonError`."""
        number = parse_credential(credential)
        with self.begin_read() as (connection, _, person_store, _):
            if person_id := person_store.find_credential_holder(connection, number):
                return person_id
        raise UnknownPersonError("unknown credential: nobody has this number")

    # Samples

    def remove_instance(
        self, person_id: str, trait: str, hand: str | None = None, finger: str | None = None
    ) -> int:
        """Remove one palm, knuckle or ear, and keep the person, the credential and recordings.

        `hand` and `finger` must equal those of the samples: None selects unlabeled samples.

        Returns
        -------
        int
            The number of samples removed.

        Raises
        ------
        InputError
            If `person_id` is unknown or has no such sample.
        """
        with self.begin_change() as (connection, _, person_store, reference_store):
            _validate_person_id(connection, person_store, person_id)
            samples = reference_store.select_samples(connection, [person_id])[person_id]
            sample_ids = [
                sample.number
                for sample in samples
                if (sample.trait, sample.hand, sample.finger) == (trait, hand, finger)
            ]
            if not sample_ids:
                labels = ", ".join(sorted({sample.label for sample in samples})) or "nothing"
                raise UnknownSampleError(
                    f"no {Sample(0, trait, hand, finger).label!r} is enrolled for this person",
                    hint=f"enrolled: {labels}",
                )
            detail = {"trait": trait, "hand": hand, "finger": finger}
            reference_store.delete_samples(connection, "remove", person_id, sample_ids, detail)
        return len(sample_ids)

    def list_traits(self) -> list[str]:
        """Return the traits that have an enrolled sample, sorted."""
        with self.begin_read() as (connection, _, _, reference_store):
            return reference_store.select_traits(connection)

    def list_samples(self, person_id: str) -> list[Sample]:
        """Return the samples of `person_id`, in order of enrollment."""
        with self.begin_read() as (connection, _, _, reference_store):
            return reference_store.select_samples(connection, [person_id])[person_id]

    def find_sample_owner_name(self, sample_id: int) -> str | None:
        """Return the name of the person with `sample_id`, or None if there is no such sample."""
        with self.begin_read() as (connection, _, person_store, reference_store):
            person_id = reference_store.select_person_id(connection, sample_id)
            return person_store.select_name(connection, person_id) if person_id else None

    def load_roi(self, sample_id: int) -> Roi:
        """Return the ROI of `sample_id`, or raise `UnknownSampleError` or `GalleryCorruptError`."""
        from ridgelight.gallery.roi_serialization import deserialize_roi  # Deferred: loads NumPy.

        with self.begin_read() as (connection, _, _, reference_store):
            content = reference_store.select_roi(connection, sample_id)
        return deserialize_roi(content)

    # Audit log

    def log_event(
        self, kind: str, person_id: str | None = None, detail: Mapping[str, Any] | None = None
    ) -> int:
        """Append an event that changes no stored data to the audit log, and return its ID."""
        with self.database.begin_append() as connection:
            return audit_log.insert_event(connection, kind, person_id, detail)

    def mark_match_late(self, event_id: int) -> None:
        """Record that the match logged as `event_id` has been withheld."""
        with self.database.begin_append() as connection:
            audit_log.mark_match_late(connection, event_id)

    def list_station_names(self) -> list[str]:
        """Return the names of the stations in the audit log, sorted."""
        with self.database.begin_read() as connection:
            return audit_log.select_station_names(connection)

    def list_events(
        self,
        limit: int | None = 100,
        before: int | None = None,
        event_filter: EventFilter | None = None,
    ) -> list[Event]:
        """Return up to `limit` events, newest first. `before` is an event ID, for paging."""
        with self.begin_read() as (connection, _, person_store, _):
            rows = audit_log.select_events(connection, limit, before, event_filter or EventFilter())
        decrypt_name = cache(person_store.decrypt_name)
        # Unpacked, because attribute access on a row costs more than the rest of the loop.
        return [
            Event(
                event_id,
                datetime.fromtimestamp(timestamp, UTC),
                kind,
                person_id,
                None if ciphertext is None else decrypt_name(person_id, ciphertext),
                *other_fields,
            )
            for event_id, timestamp, kind, person_id, *other_fields, ciphertext in rows
        ]

    def list_deletions(self) -> dict[str, int]:
        """Return the revision of every deletion, by person ID."""
        with self.database.begin_read() as connection:
            return audit_log.select_deletions(connection)

    def get_last_revision(self, kind: EventKind) -> int | None:
        """Return the revision of the last event of `kind`, if any."""
        with self.database.begin_read() as connection:
            return audit_log.select_last_revision(connection, kind)

    # Recording directories

    def register_recording_directory(self, directory: Path) -> None:
        """Store the path of `directory`, so that `delete` removes recordings from it."""
        path = os.fsencode(directory)
        if directory in self.list_recording_directories():
            return
        with self.begin_write() as (connection, key, _, _):
            path_tag = key.compute_hmac(path)
            if not connection.scalar(select(schema.recording_folders).filter_by(path_tag=path_tag)):
                ciphertext = key.encrypt(path, _DIRECTORY_ASSOCIATED_DATA)
                values = {"path_tag": path_tag, "path": ciphertext}
                connection.execute(insert(schema.recording_folders), values)

    def list_recording_directories(self) -> list[Path]:
        """Return the registered recording directories."""
        with self.begin_read() as (connection, key, _, _):
            ciphertexts = connection.scalars(select(schema.recording_folders.c.path)).all()
        return [
            Path(os.fsdecode(key.decrypt(ciphertext, _DIRECTORY_ASSOCIATED_DATA)))
            for ciphertext in ciphertexts
        ]


def _validate_person_id(connection: Connection, person_store: PersonStore, person_id: str) -> None:
    if not (person_id.isalnum() and person_store.select_name(connection, person_id)):
        raise UnknownPersonError(f"no person has the ID {person_id}")


def _insert_header(connection: Connection) -> tuple[str, EncryptionKey]:
    gallery_id, key = secrets.token_hex(16), EncryptionKey.generate()
    values = {"id": gallery_id, "key_check": key.check_value, "revision": 0, "stamp": ""}
    connection.execute(insert(schema.header).values(last_sample=0, **values))
    return gallery_id, key
