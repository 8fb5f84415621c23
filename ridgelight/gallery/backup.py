"""Backup and restore: one passphrase-encrypted file that holds a gallery and its key.

The file is a signature, a 16-byte scrypt salt, and one AES-256-GCM stream followed by its tag. The
plaintext is the gallery's key, then a SQLite snapshot of its tables.
"""

import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from sqlalchemy import Connection, Table, insert, select, tuple_, update
from sqlalchemy.exc import OperationalError, StatementError

from ridgelight.gallery import audit_log, key_files, schema
from ridgelight.gallery.client_tokens import list_clients, revoke_token
from ridgelight.gallery.database import Database
from ridgelight.gallery.encryption import KEY_SIZE, NONCE_SIZE, EncryptionKey
from ridgelight.gallery.errors import GalleryCorruptError, GalleryUnavailableError
from ridgelight.gallery.integrity import find_corrupt_records
from ridgelight.gallery.repository import Gallery
from ridgelight_core.atomic_write import attach_error_path, create_file_atomically
from ridgelight_core.errors import InputError

MIN_PASSPHRASE_LENGTH = 8

_SIGNATURE = b"Ridgelight backup 1\n"
_SALT_SIZE = _TAG_SIZE = 16
_CHUNK_SIZE = 1 << 22
_PAGE_ROW_COUNT = 200
_MAX_SNAPSHOT_ATTEMPTS = 5
_MAX_REPORTED_RECORDS = 3


def back_up(
    gallery: Gallery, path: str | Path, passphrase: str, *, allow_corrupt: bool = False
) -> None:
    """Verify a gallery and write it, with its key, to a new encrypted file.

    Stations can keep running. The export is entered in the audit log.

    Parameters
    ----------
    gallery : Gallery
        The open gallery.
    path : str or Path
        The file to create.
    passphrase : str
        At least 8 characters.
    allow_corrupt : bool
        Copy records that fail verification instead of raising.

    Raises
    ------
    InputError
        If `path` exists, `passphrase` is too short, or the gallery is corrupt.
    DeviceError
        If the gallery is unavailable, or changes during every attempt to copy it.
    """
    path = Path(path)
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise InputError(f"the passphrase needs at least {MIN_PASSPHRASE_LENGTH} characters")
    if path.exists():
        raise InputError(f"{path} already exists", hint="choose a new name for the backup")
    salt = secrets.token_bytes(_SALT_SIZE)
    encryptor = _derive_cipher(passphrase, salt).encryptor()
    with (
        create_file_atomically(path) as temporary_path,
        _create_snapshot(gallery, path) as (snapshot, snapshot_file, key),
        temporary_path.open("wb") as backup_file,
    ):
        detail = _verify_snapshot(snapshot, key, gallery.location, allow_corrupt)
        gallery.log_event("backup", detail=detail)  # First, so that no export is unlogged.
        backup_file.write(_SIGNATURE + salt + encryptor.update(key.secret))
        for chunk in iter(partial(snapshot_file.read, _CHUNK_SIZE), b""):
            backup_file.write(encryptor.update(chunk))
        backup_file.write(encryptor.finalize() + encryptor.tag)


def restore(
    path: str | Path,
    location: str | Path,
    passphrase: str,
    *,
    allow_corrupt: bool = False,
    keep_tokens: bool = False,
) -> Gallery:
    """Verify a backup, and create a gallery and its key file from it.

    The restored gallery owns no recording directory until a station records there with it, so a
    deletion in a copy cannot remove the original's recordings.

    Parameters
    ----------
    path : str or Path
        The backup file.
    location : str or Path
        Path or PostgreSQL URL at which no gallery exists.
    passphrase : str
        The passphrase of the backup.
    allow_corrupt : bool
        Copy records that fail verification instead of raising.
    keep_tokens : bool
        Leave the tokens of named clients valid. By default they are revoked, because the backup
        does not record which of them were revoked later.

    Returns
    -------
    Gallery
        The restored gallery, open.

    Raises
    ------
    InputError
        If a gallery exists at `location`, `passphrase` is wrong, or the backup is corrupt.
    """
    target = Database(location)
    with ExitStack() as on_error:
        on_error.callback(target.close)
        if target.contains_gallery():
            raise InputError(
                f"{target.name} already holds a gallery", hint="restore to a new location"
            )
        # The system's temporary directory may be too small for the snapshot.
        directory = target.path.parent if target.path and target.path.parent.is_dir() else None
        with Database.create_anonymous(directory, str(path)) as (snapshot, snapshot_file):
            with attach_error_path(Path(snapshot_file.name).parent.parent):
                key = _decrypt_backup(Path(path), snapshot_file, passphrase)
            snapshot.upgrade_schema()
            detail = _verify_snapshot(snapshot, key, str(path), allow_corrupt)
            if not keep_tokens:
                _revoke_named_tokens(snapshot, key)
            with target.begin_create() as connection:
                _copy_tables(snapshot, connection)
                gallery = Gallery(target, connection.execute(select(schema.header)).one().id, key)
                if target.path is None:  # Inserts with explicit ids do not advance the sequence.
                    connection.exec_driver_sql(
                        "SELECT setval('events_id_seq', max(id)) FROM events"
                    )
                audit_log.insert_event(connection, "restore", detail=detail)
                key_name = key_files.create_key_file(gallery.id, key)
                connection.execute(update(schema.header).values(key_name=key_name))
        gallery.refresh_key()
        on_error.pop_all()
    return gallery


@contextmanager
def _create_snapshot(
    gallery: Gallery, backup_path: Path
) -> Iterator[tuple[Database, BinaryIO, EncryptionKey]]:
    """Copy `gallery` in short transactions, and retry if its revision changed meanwhile."""
    for _ in range(_MAX_SNAPSHOT_ATTEMPTS):
        initial_version = gallery.get_version()
        with gallery.begin_read() as transaction:
            key = transaction.key  # A later rotation changes the version.
        with Database.create_anonymous(backup_path.parent, str(backup_path)) as (snapshot, file):
            with snapshot.begin_migration() as connection:
                _copy_tables(gallery.database, connection)
            if gallery.get_version() == initial_version:
                yield snapshot, file, key
                return
    raise GalleryUnavailableError(
        f"the gallery changed during each of {_MAX_SNAPSHOT_ATTEMPTS} attempts to copy it",
        hint="retry when no enrollment is running",
    )


def _verify_snapshot(
    snapshot: Database, key: EncryptionKey, source_name: str, allow_corrupt: bool
) -> dict[str, int]:
    """Raise for corrupt records unless `allow_corrupt`. Return the audit event's detail."""
    descriptions = find_corrupt_records(snapshot, key)
    if descriptions and not allow_corrupt:
        raise GalleryCorruptError(
            f"{source_name} is corrupt: {len(descriptions)} of its records failed verification: "
            + ", ".join(descriptions[:_MAX_REPORTED_RECORDS]),
            hint="set {parameter} to copy it regardless",
            parameter="allow_corrupt",
        )
    return {"corrupt_records": len(descriptions)} if descriptions else {}


def _revoke_named_tokens(snapshot: Database, key: EncryptionKey) -> None:
    with snapshot.begin_read() as connection:
        gallery = Gallery(snapshot, connection.execute(select(schema.header)).one().id, key)
    for client in list_clients(gallery):
        if client.digest:
            revoke_token(gallery, client.name)


def _copy_tables(source: Database, target: Connection) -> None:
    for table in schema.metadata.sorted_tables:
        # Search codes are rebuilt from the templates.
        if table not in (schema.recording_folders, schema.code_pages):
            _copy_table(source, target, table)


def _copy_table(source: Database, target: Connection, table: Table) -> None:
    """Copy by keyset pagination, one read transaction per page."""
    page_query = first_page_query = select(table).order_by(*table.primary_key)
    while True:
        try:
            with source.begin_read() as connection:
                result = connection.execute(page_query.limit(_PAGE_ROW_COUNT))
                rows = [dict(row) for row in result.mappings()]
            if not rows:
                return
            target.execute(insert(table), rows)
        except (StatementError, TypeError, ValueError) as error:
            if isinstance(error, OperationalError):  # The target is unavailable.
                raise
            message = f"{source.name} is corrupt: invalid value in table {table.name}"
            raise GalleryCorruptError(message) from None
        last_key = tuple(rows[-1][column.name] for column in table.primary_key)
        page_query = first_page_query.where(tuple_(*table.primary_key) > last_key)


def _decrypt_backup(path: Path, snapshot_file: BinaryIO, passphrase: str) -> EncryptionKey:
    """Write the snapshot to `snapshot_file` and return the gallery's key."""
    with path.open("rb") as backup_file:
        snapshot_size = path.stat().st_size - len(_SIGNATURE) - _SALT_SIZE - KEY_SIZE - _TAG_SIZE
        if backup_file.read(len(_SIGNATURE)) != _SIGNATURE or snapshot_size <= 0:
            raise InputError(f"{path} is not a backup that this Ridgelight can read")
        decryptor = _derive_cipher(passphrase, backup_file.read(_SALT_SIZE)).decryptor()
        secret = decryptor.update(backup_file.read(KEY_SIZE))
        for offset in range(0, snapshot_size, _CHUNK_SIZE):
            chunk = backup_file.read(min(_CHUNK_SIZE, snapshot_size - offset))
            snapshot_file.write(decryptor.update(chunk))
        snapshot_file.flush()
        try:
            decryptor.finalize_with_tag(backup_file.read(_TAG_SIZE))
        except InvalidTag:
            raise InputError(f"{path}: wrong passphrase, or the backup is corrupt") from None
    return EncryptionKey(secret)


def _derive_cipher(passphrase: str, salt: bytes) -> Cipher[modes.GCM]:
    key_material = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    # Each salt gives a new key, so the nonce can be derived with it.
    derived = Scrypt(salt, KEY_SIZE + NONCE_SIZE, n=2**17, r=8, p=1).derive(key_material)
    return Cipher(algorithms.AES(derived[:KEY_SIZE]), modes.GCM(derived[KEY_SIZE:]))
