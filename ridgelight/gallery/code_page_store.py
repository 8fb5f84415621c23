"""SQL and encryption for pages of search codes, from which a station loads a gallery quickly.

Page ``n`` of a trait has one record for each of its samples whose ID divided by `IDS_PER_PAGE` is
``n``: the ID in 8 little-endian bytes, then the code. A page is either complete or absent. It is
derived from the templates, so a station rebuilds an absent or corrupt one.
"""

from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row, delete, func, insert, select

from ridgelight.gallery.encryption import EncryptionKey
from ridgelight.gallery.errors import GalleryCorruptError
from ridgelight.gallery.models import CodeFormat, CodePage
from ridgelight.gallery.schema import code_pages, samples

IDS_PER_PAGE = 256
ID_SIZE = 8
ASSOCIATED_DATA = "codes {trait} {number} {version} {code_size}"


class CodePageStore:
    """Reads and writes pages in the caller's transaction."""

    def __init__(self, key: EncryptionKey) -> None:
        self._key = key

    def count_pages(self, connection: Connection, trait: str) -> int:
        """Return the number of stored pages of `trait`."""
        query = select(func.count()).where(code_pages.c.trait == trait)
        return connection.execute(query).scalar_one()

    def select_pages(
        self, connection: Connection, trait: str, numbers: range, code_format: CodeFormat | None
    ) -> list[CodePage]:
        """Return those of the pages `numbers` that have samples. None matches no stored page."""
        pages = {}
        if code_format:
            query = select(code_pages).filter_by(trait=trait, **code_format._asdict())
            query = query.where(code_pages.c.number.between(numbers.start, numbers.stop - 1))
            for row in connection.execute(query).all():
                if records := self._decrypt_page(row):
                    pages[row.number] = CodePage(records, [])
        if len(pages) < len(numbers):
            sample_ids = _select_sample_ids(connection, trait, numbers)
            for number, page_ids in groupby(sample_ids, get_page_number):
                pages.setdefault(number, CodePage(b"", list(page_ids)))
        return [pages[number] for number in sorted(pages)]

    def update_page(
        self,
        connection: Connection,
        trait: str,
        number: int,
        code_format: CodeFormat | None = None,
        codes: Mapping[int, bytes] | None = None,
    ) -> None:
        """Rewrite a page for its current samples, or delete it if the code of one is unknown.

        The stored codes are supplemented by `codes`, which are in `code_format`, by sample ID.
        """
        primary_key = {"trait": trait, "number": number}
        records = {
            sample_id: sample_id.to_bytes(ID_SIZE, "little") + code
            for sample_id, code in (codes or {}).items()
        }
        if row := connection.execute(select(code_pages).filter_by(**primary_key)).first():
            stored_format = CodeFormat(row.version, row.code_size)
            code_format = code_format or stored_format
            if code_format == stored_format and (content := self._decrypt_page(row)):
                size = ID_SIZE + row.code_size
                for offset in range(0, len(content), size):
                    record = content[offset : offset + size]
                    records.setdefault(int.from_bytes(record[:ID_SIZE], "little"), record)
            connection.execute(delete(code_pages).filter_by(**primary_key))
        sample_ids = _select_sample_ids(connection, trait, range(number, number + 1))
        if code_format and sample_ids and records.keys() >= set(sample_ids):
            values = primary_key | code_format._asdict()
            content = b"".join(records[sample_id] for sample_id in sample_ids)
            ciphertext = self._key.encrypt(content, ASSOCIATED_DATA.format_map(values))
            connection.execute(insert(code_pages), values | {"content": ciphertext})

    def _decrypt_page(self, row: Row[Any]) -> bytes | None:
        with suppress(GalleryCorruptError):
            return self._key.decrypt(row.content, ASSOCIATED_DATA.format_map(row._mapping))
        return None


def get_page_number(sample_id: int) -> int:
    """Return the number of the page that contains `sample_id`."""
    return sample_id // IDS_PER_PAGE


def _select_sample_ids(connection: Connection, trait: str, numbers: range) -> list[int]:
    is_in_pages = samples.c.id.between(
        numbers.start * IDS_PER_PAGE, numbers.stop * IDS_PER_PAGE - 1
    )
    query = select(samples.c.id).where(is_in_pages, samples.c.trait == trait)
    return list(connection.scalars(query.order_by(samples.c.id)))
