"""Replacement of a gallery's key, in one transaction."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    Table,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from ridgelight.gallery import audit_log, key_files, schema
from ridgelight.gallery.encryption import EncryptionKey
from ridgelight.gallery.errors import GalleryCorruptError
from ridgelight.gallery.integrity import ENCRYPTED_COLUMNS, EncryptedColumn
from ridgelight.gallery.names import compute_name_key
from ridgelight.gallery.repository import Gallery
from ridgelight.gallery.roi_serialization import read_roi_digest

# Bounds the memory: the ROIs of a large gallery exceed it.
_ROWS_PER_BATCH = 64


def rotate_key(gallery: Gallery, *, hand_over: bool = True) -> list[Path]:
    """Encrypt a gallery with a new key, and overwrite the old key's file.

    Whatever remains of deleted rows, in the database's files or in dumps, becomes unreadable once
    no machine has the old key. Files written by `back_up` contain their own key and stay valid.

    Parameters
    ----------
    gallery : Gallery
        The open gallery. Stations can keep running.
    hand_over : bool
        Store the new key encrypted with the old one, so that other machines replace their key
        files themselves. Set it to false if the old key has leaked: other machines then make no
        decisions until the new file is copied to them.

    Returns
    -------
    list of Path
        Key files of other copies of the gallery on this machine, which are left unchanged.
    """
    new_key = EncryptionKey.generate()
    with gallery.begin_change() as transaction:
        connection, old_key = transaction.connection, transaction.key
        key_name = gallery.key_path.stem
        key_files.stage_next_key(key_name, old_key, new_key)
        for encrypted in ENCRYPTED_COLUMNS:
            _reencrypt_column(connection, encrypted, old_key, new_key)
        if hand_over:
            content = old_key.encrypt(new_key.secret, key_files.HANDOVER_ASSOCIATED_DATA)
            values = {"key_check": old_key.check_value, "content": content}
            connection.execute(insert(schema.key_handovers), values)
        else:
            connection.execute(delete(schema.key_handovers))
        connection.execute(update(schema.header).values(key_check=new_key.check_value))
        audit_log.insert_event(connection, "rotate_key", detail={"hand_over": hand_over})
    gallery.refresh_key()
    return key_files.list_other_key_files(gallery.id, key_name)


def _reencrypt_column(
    connection: Connection,
    encrypted: EncryptedColumn,
    old_key: EncryptionKey,
    new_key: EncryptionKey,
) -> None:
    """Replace each ciphertext and its blind indexes. A corrupt value stays as it is."""
    column = encrypted.column
    primary_key = column.table.primary_key
    row_ids = connection.execute(select(*primary_key).where(column.is_not(None))).all()
    id_labels = [each.label(f"key_{index}") for index, each in enumerate(primary_key)]
    query = encrypted.build_query().add_columns(*id_labels)
    for batch_ids in batched(row_ids, _ROWS_PER_BATCH, strict=False):
        updates = defaultdict(list)
        # SQLite uses no index for a list of tuples. With a composite key, these conditions can
        # select a row in two batches, but `old_key` decrypts it only in the first.
        conditions = [
            each.in_({row_id[index] for row_id in batch_ids})
            for index, each in enumerate(primary_key)
        ]
        for row in connection.execute(query.where(*conditions)).all():
            id_parameters = {label.name: row._mapping[label] for label in id_labels}
            associated_data = encrypted.associated_data.format_map(row._mapping)
            with suppress(GalleryCorruptError):
                plaintext = old_key.decrypt(row.ciphertext, associated_data)
                values = defaultdict[Table, dict[str, Any]](id_parameters.copy)
                values[column.table][column.name] = new_key.encrypt(plaintext, associated_data)
                for tag_column, content in _list_tags(column, row, plaintext, old_key):
                    values[tag_column.table][tag_column.name] = new_key.compute_hmac(content)
                for table, parameters in values.items():
                    updates[table, len(parameters)].append(parameters)  # A tombstone has no tags.
        for (table, _), parameter_sets in updates.items():
            _update_rows(connection, table, parameter_sets)


def _list_tags(
    column: Any, row: Any, plaintext: bytes, old_key: EncryptionKey
) -> Iterator[tuple[Column[Any], bytes]]:
    """Yield the column and the input of each blind index that depends on `plaintext`."""
    if column is schema.people.c.name and plaintext:
        name_key = compute_name_key(plaintext.decode()).encode()
        # A tag of version 0.1.0 is that of the exact name, which keeps look-alikes apart.
        is_exact = row.name_tag == old_key.compute_hmac(plaintext)
        yield schema.people.c.name_tag, plaintext if is_exact else name_key
        yield schema.people.c.look_alike_tag, name_key
    elif column is schema.people.c.credential:
        yield schema.people.c.credential_tag, plaintext
    elif column is schema.recording_folders.c.path:
        yield schema.recording_folders.c.path_tag, plaintext
    elif column is schema.regions.c.content:
        yield schema.samples.c.origin_tag, read_roi_digest(plaintext).encode()


def _update_rows(
    connection: Connection, table: Table, parameters: Sequence[dict[str, Any]]
) -> None:
    """Update the row whose primary key is ``key_0``, ``key_1`` and so on, for each dictionary."""
    conditions = [each == bindparam(f"key_{index}") for index, each in enumerate(table.primary_key)]
    connection.execute(update(table).where(*conditions), parameters)
