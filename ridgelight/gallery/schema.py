"""The gallery's tables. Every change needs a migration and a new `VERSION`.

Binary columns contain ciphertext, or an HMAC for lookups. Times are Unix seconds.
"""

from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    cast,
)

VERSION = "0003"


class _Ciphertext(LargeBinary):
    """Always read as bytes. In SQLite, one flipped bit in a row header turns a BLOB into TEXT."""

    def column_expression(self, colexpr: ColumnElement[bytes]) -> ColumnElement[bytes]:
        return cast(colexpr, LargeBinary)


metadata = MetaData()

header = Table(
    "gallery",
    metadata,
    Column("id", String, primary_key=True),
    Column("key_check", LargeBinary, nullable=False),
    # Incremented by every change to people, samples or thresholds.
    Column("revision", Integer, nullable=False),
    # Random for each revision: a restored copy can reach the same revision by other changes.
    Column("stamp", String, nullable=False),
    # The highest sample ID so far. A deletion does not free an ID.
    Column("last_sample", Integer, nullable=False),
    # The stem of the key file's name, if it is not the gallery's ID.
    Column("key_name", String),
    # A `RetentionState` as JSON.
    Column("audit_retention", String),
)

people = Table(
    "people",
    metadata,
    Column("id", String, primary_key=True),
    Column("name_tag", LargeBinary, nullable=False, unique=True),
    Column("name", _Ciphertext, nullable=False),
    Column("enrolled", Double, nullable=False),
    Column("credential_tag", LargeBinary, index=True, unique=True),
    Column("credential", _Ciphertext),
    Column("look_alike_tag", LargeBinary, index=True),
)

samples = Table(
    "samples",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("person", ForeignKey("people.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("trait", String, nullable=False),
    Column("hand", String),
    Column("finger", String),
    Column("origin_tag", LargeBinary, nullable=False, index=True),
    Column("revision", Integer, nullable=False),
)

# Templates and ROIs have separate tables, so that listing samples reads neither.
templates = Table(
    "templates",
    metadata,
    Column("sample", ForeignKey("samples.id", ondelete="CASCADE"), primary_key=True),
    Column("version", String, nullable=False),
    Column("content", _Ciphertext, nullable=False),
)

regions = Table(
    "regions",
    metadata,
    Column("sample", ForeignKey("samples.id", ondelete="CASCADE"), primary_key=True),
    Column("content", _Ciphertext, nullable=False),
)

code_pages = Table(
    "code_pages",
    metadata,
    Column("trait", String, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("version", String, nullable=False),
    Column("code_size", Integer, nullable=False),
    Column("content", _Ciphertext, nullable=False),
)

thresholds = Table(
    "thresholds",
    metadata,
    Column("matcher", String, primary_key=True),
    Column("content", _Ciphertext, nullable=False),
)

recording_folders = Table(
    "recording_folders",
    metadata,
    Column("path_tag", LargeBinary, primary_key=True),
    Column("path", _Ciphertext, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", String, primary_key=True),
    Column("content", _Ciphertext, nullable=False),
)

# The successor of the key that has `key_check`, encrypted with that key.
key_handovers = Table(
    "key_handovers",
    metadata,
    Column("key_check", LargeBinary, primary_key=True),
    Column("content", _Ciphertext, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("kind", String, nullable=False),
    Column("person", String, index=True),
    Column("revision", Integer, nullable=False),
    Column("detail", JSON, nullable=False),
    Column("station", String, index=True),
    Column("actor", String),
    Index("ix_events_kind_revision", "kind", "revision"),
)
