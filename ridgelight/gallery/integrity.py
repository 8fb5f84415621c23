"""The table of a gallery's encrypted columns, and the verification of their values."""

from typing import Any, NamedTuple

from sqlalchemy import Column, Select, select

from ridgelight.gallery import code_page_store, schema
from ridgelight.gallery.database import Database
from ridgelight.gallery.encryption import EncryptionKey
from ridgelight.gallery.errors import GalleryCorruptError
from ridgelight.gallery.roi_serialization import read_roi_metadata


class EncryptedColumn(NamedTuple):
    """A column of ciphertexts. The two format strings take the fields of `build_query`."""

    column: Column[bytes]
    associated_data: str
    description: str

    def build_query(self) -> Select[Any]:
        """Return a query for the values, as ``ciphertext``. That of a missing row is None."""
        table, ciphertext = self.column.table, self.column.label("ciphertext")
        if "sample" in table.c:
            return select(schema.samples, ciphertext).outerjoin(table)
        query = select(table, ciphertext)
        return query.where(self.column.is_not(None)) if self.column.nullable else query


_SAMPLE = "of sample {id} (subject {person})"
ENCRYPTED_COLUMNS = (
    EncryptedColumn(schema.people.c.name, "name {id}", "the name of subject {id}"),
    EncryptedColumn(schema.people.c.credential, "credential {id}", "the credential of {id}"),
    EncryptedColumn(schema.regions.c.content, "region {id} {person}", f"the region {_SAMPLE}"),
    EncryptedColumn(
        schema.templates.c.content, "template {id} {person}", f"the template {_SAMPLE}"
    ),
    EncryptedColumn(
        schema.code_pages.c.content, code_page_store.ASSOCIATED_DATA, "a page of search codes"
    ),
    EncryptedColumn(schema.thresholds.c.content, "{matcher}", "the thresholds of {matcher}"),
    EncryptedColumn(schema.tokens.c.content, "token {name}", "the token of {name}"),
    EncryptedColumn(schema.recording_folders.c.path, "folder", "a recording directory"),
)


def find_corrupt_records(database: Database, key: EncryptionKey) -> list[str]:
    """Return a description of each record that is missing, orphaned, mislabeled or not authentic.

    `database` must be a SQLite snapshot: all of it is read in one transaction.
    """
    descriptions = []
    with database.begin_read() as connection:
        if connection.scalars(select(schema.header.c.key_check)).all() != [key.check_value]:
            descriptions.append("the key check value")
        for table_name, row_id, *_ in connection.exec_driver_sql("PRAGMA foreign_key_check"):
            descriptions.append(f"the orphaned row {row_id} of table {table_name}")
        for encrypted in ENCRYPTED_COLUMNS:
            for row in connection.execute(encrypted.build_query()).mappings():
                associated_data = encrypted.associated_data.format_map(row)
                try:
                    content = key.decrypt(row["ciphertext"] or b"", associated_data)
                except GalleryCorruptError:
                    descriptions.append(encrypted.description.format_map(row))
                    continue
                if encrypted.column is schema.regions.c.content:
                    metadata = read_roi_metadata(content)
                    descriptions += [
                        f"the {label} {_SAMPLE.format_map(row)}"
                        for label in ("trait", "hand", "finger")
                        if row[label] != metadata[label]
                    ]
    return descriptions
