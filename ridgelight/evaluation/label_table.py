"""The table of labels beside exported ROIs: one row for each sample of the original dataset."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.spreadsheet import escape_formula, unescape_formula

LABEL_FILE_NAME = "labels.csv"
_IDENTIFYING_COLUMNS = frozenset({b"file", b"identity", b"visit", b"attack", b"source"})
_MAX_HEADER_BYTES = 256


class LabelRow(NamedTuple):
    """One sample. It has either a `file`, relative to the table, or the `gate` that it failed."""

    file: str
    identity: str
    visit: str
    attack: str
    source: str
    trait: str
    finger: str = ""
    hand: str = ""
    gate: str = ""
    reason: str = ""


def write_label_table(path: Path, rows: Iterable[LabelRow]) -> None:
    """Write `rows` as UTF-8 CSV in which no cell is a formula."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        # Quotes keep a cell whole in a spreadsheet that also splits at semicolons or tabs.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(LabelRow._fields)
        writer.writerows(map(escape_formula, row) for row in rows)


def is_label_table(path: Path) -> bool:
    """Return whether `path` starts with the column names of `write_label_table`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return (
            set(re.findall(rb"\w+", file.read(_MAX_HEADER_BYTES).lower())) >= _IDENTIFYING_COLUMNS
        )


def read_label_table(path: Path) -> list[LabelRow]:
    """Return the rows of a table, of which additional columns are ignored."""
    with add_input_context(path), path.open(encoding="utf-8-sig", newline="") as file:
        try:
            header = file.readline()
            delimiter = max(",;\t", key=header.count)  # A spreadsheet saves with its locale's.
            cells = next(csv.reader([header], delimiter=delimiter), [])
            names = [cell.strip(' "').lower() for cell in cells]
            if missing := [name for name in LabelRow._fields if name not in names]:
                raise InputError(f"no column {missing[0]!r} in the first row")
            numbered_rows = [
                (number, _parse_row(row))
                for number, row in enumerate(
                    csv.DictReader(file, names, restval="", delimiter=delimiter), 2
                )
                if any(row[name].strip() for name in LabelRow._fields)
            ]
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"not UTF-8 CSV: {error}") from None
        source_names = set()
        for number, row in numbered_rows:
            if bool(row.file) == bool(row.gate):
                raise InputError(f"row {number} must have either a file or a gate")
            if row.source in source_names:
                raise InputError(f"row {number} repeats the source {row.source!r}")
            source_names.add(row.source)
        if not numbered_rows:
            raise InputError("the table has no rows")
        return [row for _, row in numbered_rows]


def _parse_row(cells: dict[str, str]) -> LabelRow:
    """Return a row in which a stray space or a decomposed accent does not make another label."""
    row = LabelRow(*(unescape_formula(cells[name]) for name in LabelRow._fields))
    identity, visit, trait = (
        unicodedata.normalize("NFC", label.strip(" "))
        for label in (row.identity, row.visit, row.trait)
    )
    return row._replace(identity=identity, visit=visit, trait=trait.lower())
