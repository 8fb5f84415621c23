"""The transactions of a gallery, across key rotations."""

import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from ridgelight.gallery import audit_log, key_files, schema
from ridgelight.gallery.database import Database
from ridgelight.gallery.encryption import EncryptionKey
from ridgelight.gallery.errors import (
    GalleryUnavailableError,
)
from ridgelight.gallery.models import (
    Checkpoint,
    GalleryVersion,
)
from ridgelight.gallery.person_store import PersonStore
from ridgelight.gallery.reference_store import ReferenceStore
from ridgelight_core.errors import InputError

_SELECT_KEY_FIELDS = select(*schema.header.c["key_check", "key_name"]).where(
    schema.header.c.id == bindparam("gallery_id")
)


class _KeyedStores(NamedTuple):
    key: EncryptionKey
    person_store: PersonStore
    reference_store: ReferenceStore


class GalleryTransaction(NamedTuple):
    """A transaction, with the key and the stores that are valid in it."""

    connection: Connection
    key: EncryptionKey
    person_store: PersonStore
    reference_store: ReferenceStore


class EncryptedDatabase:
    """Transactions on a gallery, each with the key and the version of the state that it sees."""

    def __init__(
        self, database: Database, gallery_id: str, key: EncryptionKey | None = None
    ) -> None:
        self.database = database
        self.id = gallery_id
        self._key_name = gallery_id
        # The current key's stores are last. A read that began before a rotation uses the others.
        self._stores: deque[_KeyedStores] = deque([_create_stores(key)] if key else [], maxlen=2)

    @property
    def key(self) -> EncryptionKey:
        """The key that the last transaction used."""
        return self._stores[-1].key

    @property
    def key_path(self) -> Path:
        """The file of `key`."""
        return key_files.get_key_path(self._key_name)

    def refresh_key(self) -> None:
        """Load the key if it has been rotated. Every transaction that uses the key does so too."""
        with self.begin_read():
            pass

    @contextmanager
    def begin_read(self) -> Iterator[GalleryTransaction]:
        """Yield a read transaction, with the key of the state that it sees."""
        with self.database.begin_snapshot() as connection:
            yield GalleryTransaction(connection, *self._select_stores(connection))

    @contextmanager
    def begin_write(self, *, wait: bool = True) -> Iterator[GalleryTransaction]:
        """Yield a write transaction. Unless `wait` is set, it fails if another one is open."""
        with self.database.begin_write(wait=wait) as connection:
            yield GalleryTransaction(connection, *self._select_stores(connection))

    @contextmanager
    def begin_change(self) -> Iterator[GalleryTransaction]:
        """Yield a write transaction that has incremented the version."""
        with self.begin_write() as transaction:
            self.increment_version(transaction.connection)
            yield transaction

    def get_version(self) -> GalleryVersion:
        """Return the version, which differs after any change to people, samples or thresholds."""
        return self.get_checkpoint().version

    def get_checkpoint(self) -> Checkpoint:
        """Return the current position in the gallery's history."""
        with self.database.begin_read() as connection:
            return self.select_checkpoint(connection)

    def select_checkpoint(self, connection: Connection) -> Checkpoint:
        """Return the checkpoint of the state that `connection` sees."""
        checkpoint = audit_log.select_checkpoint(connection, self.id)
        if checkpoint is None:
            raise self._build_replacement_error()
        return checkpoint

    def increment_version(self, connection: Connection) -> GalleryVersion:
        """Give the gallery its next version, and return the previous one."""
        previous = self.select_checkpoint(connection).version
        current = GalleryVersion(previous.revision + 1, secrets.token_hex(8))
        connection.execute(update(schema.header).values(current._asdict()))
        return previous

    def _select_stores(self, connection: Connection) -> _KeyedStores:
        """Return the stores for the key that the database is encrypted with."""
        header = connection.execute(_SELECT_KEY_FIELDS, {"gallery_id": self.id}).first()
        if header is None:
            raise self._build_replacement_error()
        self._key_name = header.key_name or self.id
        for stores in tuple(self._stores):
            if stores.key.check_value == header.key_check:
                return stores
        handovers = {
            row.key_check: row.content for row in connection.execute(select(schema.key_handovers))
        }
        try:
            key = key_files.load_key(self.id, self._key_name, header.key_check, handovers)
        except InputError as error:
            if self._stores:  # An open gallery recovers once the file has been copied.
                raise GalleryUnavailableError(error.message, hint=error.hint) from None
            raise
        self._stores.append(stores := _create_stores(key))
        return stores

    def _build_replacement_error(self) -> GalleryUnavailableError:
        return GalleryUnavailableError(f"{self.database.name} has been replaced by another gallery")


def _create_stores(key: EncryptionKey) -> _KeyedStores:
    return _KeyedStores(key, PersonStore(key), ReferenceStore(key))
