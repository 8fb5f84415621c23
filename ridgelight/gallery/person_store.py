"""SQL and encryption for the ``people`` table.

A row with an empty name is a tombstone: the person is deleted, but their recordings may remain.
"""

import secrets
import time
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    column,
    delete,
    func,
    insert,
    select,
    update,
)

from ridgelight.gallery.encryption import EncryptionKey
from ridgelight.gallery.errors import (
    CredentialConflictError,
    GalleryCorruptError,
    NameConflictError,
)
from ridgelight.gallery.models import Person, Sample
from ridgelight.gallery.names import compute_name_key
from ridgelight.gallery.schema import people

# UTF-8 never contains this byte, so no name has the tag of a tombstone.
_TOMBSTONE_PREFIX = b"\xff"
# Likewise, so that the tag of a credential differs from that of a numeric name.
_CREDENTIAL_PREFIX = b"\xfe"


def generate_person_id() -> str:
    """Return a new random person ID."""
    return secrets.token_hex(8)


class PersonStore:
    """Stores names and credentials, and finds people by them, in the caller's transaction.

    ``name_tag`` is unique: the HMAC of `compute_name_key`, or of the exact name in a row of version
    0.1.0, which allowed look-alikes. ``look_alike_tag`` is always the former, or null in a
    migrated row until `index_names` fills it.
    """

    def __init__(self, key: EncryptionKey) -> None:
        self._key = key

    def decrypt_name(self, person_id: str, ciphertext: bytes) -> str | None:
        """Return the name, a placeholder if it is corrupt, or None for a tombstone."""
        try:
            return self._key.decrypt(ciphertext, f"name {person_id}").decode() or None
        except GalleryCorruptError:
            return f"[corrupt name {person_id}]"

    def select_name(self, connection: Connection, person_id: str) -> str | None:
        """Return the name of `person_id`, or None if there is no such person."""
        ciphertext = connection.scalar(select(people.c.name).where(people.c.id == person_id))
        return None if ciphertext is None else self.decrypt_name(person_id, ciphertext)

    def count_people(self, connection: Connection) -> int:
        """Return the number of rows, without tombstones."""
        return connection.execute(select(func.count()).where(people.c.enrolled != 0)).scalar_one()

    def select_names(self, connection: Connection, person_ids: Collection[str]) -> dict[str, str]:
        """Return the names of those of `person_ids` who are enrolled, by ID."""
        return self._select_names(connection, people.c.id.in_(person_ids))

    def select_name_page(
        self, connection: Connection, cursor: object, limit: int
    ) -> tuple[dict[str, str], object]:
        """Return the names in `limit` rows after `cursor`, by ID, and the next cursor.

        The cursor is None before the first page and after the last.
        """
        # IDs are random: in their order, SQLite would read one page of its file for each row.
        key = column("rowid") if connection.dialect.name == "sqlite" else people.c.id
        query = select(people.c.id, people.c.name, key).order_by(key).limit(limit)
        rows = connection.execute(query if cursor is None else query.where(key > cursor)).all()
        names = {row[0]: name for row in rows if (name := self.decrypt_name(row[0], row[1]))}
        return names, rows[-1][2] if len(rows) == limit else None

    def select_people(
        self,
        connection: Connection,
        samples_by_person: Mapping[str, Sequence[Sample]],
        person_ids: Collection[str] | None = None,
    ) -> list[Person]:
        """Return all people, or `person_ids` only. A corrupt credential is omitted."""
        query = select(people)
        if person_ids is not None:
            query = query.where(people.c.id.in_(person_ids))
        return [
            Person(
                row.id,
                name,
                datetime.fromtimestamp(row.enrolled, UTC),
                tuple(samples_by_person.get(row.id, ())),
                self._decrypt_credential(row.id, row.credential),
            )
            for row in connection.execute(query).all()
            if (name := self.decrypt_name(row.id, row.name))
        ]

    def select_credential(self, connection: Connection, person_id: str) -> int | None:
        """Return the credential of `person_id`, or None if it is absent or corrupt."""
        ciphertext = connection.scalar(select(people.c.credential).filter_by(id=person_id))
        return self._decrypt_credential(person_id, ciphertext)

    def find_credential_holder(self, connection: Connection, credential: int) -> str | None:
        """Return the ID of the person who has `credential`, if any."""
        tag = self._key.compute_hmac(_CREDENTIAL_PREFIX + b"%d" % credential)
        person_id = connection.scalar(select(people.c.id).filter_by(credential_tag=tag))
        # Only the ciphertext is bound to its row: a tag could have been moved to another person.
        is_holder = person_id and self.select_credential(connection, person_id) == credential
        return person_id if is_holder else None

    def update_credential(
        self, connection: Connection, person_id: str, credential: int | None
    ) -> None:
        """Set or clear the credential of `person_id`, which no other person may have."""
        tag = ciphertext = None
        if credential is not None:
            plaintext = _CREDENTIAL_PREFIX + b"%d" % credential
            tag = self._key.compute_hmac(plaintext)
            ciphertext = self._key.encrypt(plaintext, f"credential {person_id}")
            holder_id = connection.scalar(select(people.c.id).filter_by(credential_tag=tag))
            if holder_id not in (None, person_id):
                raise CredentialConflictError(f"the person {holder_id} has this credential")
        values = {"credential_tag": tag, "credential": ciphertext}
        connection.execute(update(people).filter_by(id=person_id).values(values))

    def find_exact_id(self, connection: Connection, name: str) -> str | None:
        """Return the ID of the person whose tag is that of `name` itself, not of its key."""
        exact_name = unicodedata.normalize("NFC", name).strip()
        return self._select_id(connection, self._compute_tag(exact_name))

    def find_id(self, connection: Connection, name: str) -> str | None:
        """Return the ID of the person with exactly `name`, or else with a look-alike of it."""
        if person_id := self.find_exact_id(connection, name):
            return person_id
        person_ids = self.find_look_alikes(connection, name)
        if len(person_ids) > 1:
            raise NameConflictError(
                f"{name!r} is ambiguous between the people {' and '.join(sorted(person_ids))}",
                hint="rename one of them by ID",
            )
        return next(iter(person_ids), None)

    def find_look_alikes(self, connection: Connection, name: str) -> set[str]:
        """Return the IDs of all people whose names have the same key as `name`."""
        name_key = compute_name_key(name)
        query = select(people.c.id).filter_by(look_alike_tag=self._compute_tag(name_key))
        unindexed = self._select_unindexed_name_keys(connection)
        return {*connection.scalars(query), *(i for i, key in unindexed.items() if key == name_key)}

    def index_names(self, connection: Connection) -> None:
        """Fill ``look_alike_tag`` in migrated rows, so that lookups need not decrypt them."""
        if name_keys := self._select_unindexed_name_keys(connection):
            connection.execute(
                update(people).where(people.c.id == bindparam("person_id")),
                [
                    {"person_id": person_id, "look_alike_tag": self._compute_tag(name_key)}
                    for person_id, name_key in name_keys.items()
                ],
            )

    def insert_if_missing(self, connection: Connection, person_id: str, name: str) -> None:
        """Add the person `person_id` under `name`, unless the ID exists."""
        if not connection.scalar(select(people.c.id).where(people.c.id == person_id)):
            values = self._encrypt_name(person_id, name)
            connection.execute(insert(people).values(id=person_id, enrolled=time.time(), **values))

    def update_name(self, connection: Connection, person_id: str, name: str) -> None:
        """Set the name of `person_id`."""
        values = self._encrypt_name(person_id, name)
        connection.execute(update(people).where(people.c.id == person_id).values(values))

    def delete_row(self, connection: Connection, person_id: str) -> None:
        """Delete the row of `person_id` and, by cascade, the samples."""
        connection.execute(delete(people).where(people.c.id == person_id))

    def insert_tombstone(self, connection: Connection, person_id: str, name: str) -> None:
        """Mark the deletion of `person_id` as incomplete, so that it can be retried by `name`."""
        tag = self._compute_tag(compute_name_key(name), _TOMBSTONE_PREFIX)
        empty_name = self._key.encrypt(b"", f"name {person_id}")
        connection.execute(delete(people).where(people.c.name_tag == tag))
        connection.execute(
            insert(people).values(id=person_id, name_tag=tag, name=empty_name, enrolled=0)
        )

    def find_tombstone(self, connection: Connection, name: str) -> str | None:
        """Return the ID of the incompletely deleted person who had `name`, if any."""
        tag = self._compute_tag(compute_name_key(name), _TOMBSTONE_PREFIX)
        return self._select_id(connection, tag)

    def contains_id(self, connection: Connection, person_id: str) -> bool:
        """Return whether `person_id` belongs to a person or a tombstone."""
        query = select(people.c.id).where(people.c.id == person_id)
        # The drivers reject NUL and lone surrogates.
        return person_id.isalnum() and connection.scalar(query) is not None

    def _select_unindexed_name_keys(self, connection: Connection) -> dict[str, str]:
        names = self._select_names(connection, people.c.look_alike_tag.is_(None))
        return {person_id: compute_name_key(name) for person_id, name in names.items()}

    def _select_names(
        self, connection: Connection, condition: ColumnElement[bool]
    ) -> dict[str, str]:
        rows = connection.execute(select(people.c.id, people.c.name).where(condition))
        return {row[0]: name for row in rows if (name := self.decrypt_name(*row))}

    def _decrypt_credential(self, person_id: str, ciphertext: bytes | None) -> int | None:
        if ciphertext is not None:
            with suppress(GalleryCorruptError):
                plaintext = self._key.decrypt(ciphertext, f"credential {person_id}")
                return int(plaintext.removeprefix(_CREDENTIAL_PREFIX))
        return None

    def _select_id(self, connection: Connection, tag: bytes) -> str | None:
        return connection.scalar(select(people.c.id).where(people.c.name_tag == tag))

    def _compute_tag(self, text: str, prefix: bytes = b"") -> bytes:
        return self._key.compute_hmac(prefix + text.encode(errors="surrogatepass"))

    def _encrypt_name(self, person_id: str, name: str) -> dict[str, bytes]:
        tag = self._compute_tag(compute_name_key(name))
        return {
            "name_tag": tag,
            "look_alike_tag": tag,
            "name": self._key.encrypt(name.encode(), f"name {person_id}"),
        }
