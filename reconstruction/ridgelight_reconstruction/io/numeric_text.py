"""Parsing of delimited numbers in light files and camera matrices."""

import csv
import math
import re
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from ridgelight_core.array_io import read_npy
from ridgelight_core.array_types import Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.text_io import read_text

_MAX_LINE_LENGTH = 4096
# A run of digits can match in only one way, which prevents catastrophic backtracking.
_NUMBER_PATTERN = r"[-+]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf))"
# A bare comma is a separator only on a line with no other; elsewhere it is a decimal comma.
_SEPARATOR_AND_NUMBER_PATTERNS = (
    (r"(?:\s*;\s*|\s*,\s+|\s+)", _NUMBER_PATTERN),
    (",", _NUMBER_PATTERN.replace("[.,]", r"\.")),
)


class Line(NamedTuple):
    """The text of a line, and its path and line number for error messages."""

    location: str
    text: str


def read_lines(path: Path) -> list[Line]:
    """Return the stripped lines of `path` that are neither blank nor comments."""
    # Paths in a light file are often in the code page of the machine that wrote them.
    content = read_text(path, errors="surrogateescape")
    if "\0" in content:
        raise InputError(f"{path}: not UTF-8 text, but UTF-16 or binary", hint="save it as UTF-8")
    lines = []
    for line_number, raw_text in enumerate(content.splitlines(), 1):
        line = Line(f"{path}, line {line_number}", raw_text.strip().rstrip(";, \t"))
        if not line.text or line.text.startswith("#"):
            continue
        if len(line.text) > _MAX_LINE_LENGTH:
            raise InputError(f"{line.location}: longer than {_MAX_LINE_LENGTH} characters")
        lines.append(line)
    return lines


def parse_named_line(line: Line, number_count: int) -> tuple[str, list[float]]:
    """Return the leading file name of `line`, which may contain separators, and its numbers."""
    text = line.text.replace("\N{MINUS SIGN}", "-")
    for separator, number in _SEPARATOR_AND_NUMBER_PATTERNS:
        numbers_pattern = separator.join([f'"?({number})"?'] * number_count)
        if match := re.fullmatch(rf"(.*\S){separator}{numbers_pattern}", text):
            return match[1].rstrip(";,"), [_parse_number(cell, line) for cell in match.groups()[1:]]
    raise _create_format_error(line, f"a file name and {number_count} numbers")


class Table(NamedTuple):
    """The (row_count, column_count) numbers of a file, with its header and its row labels."""

    values: Float64Array
    column_names: list[str]
    row_labels: list[Line]


def read_table(path: Path) -> Table:
    """Read numbers from delimited text, or from a ``.npy`` file.

    Text may begin with titles, a count and a header, and its rows with a label or their index.
    Rows may end with a remark.
    """
    if path.suffix.lower() == ".npy":
        values = read_npy(path).squeeze().astype(float)
        if values.ndim not in (1, 2) or not values.size or not np.isfinite(values).all():
            raise InputError(
                f"{path}: expected a table of finite numbers, not shape {values.shape}"
            )
        return Table(values.reshape(len(values), -1), [], [])
    rows = [_split_row(line) for line in read_lines(path)]
    column_count = mode([len(row.numbers) for row in rows[::-1] if row.numbers] or [3])
    header: list[str] = []
    while len(rows) > 1 and _is_heading(rows[0], column_count):
        header = rows.pop(0).cells
    for row in rows:
        if len(row.numbers) != column_count:
            raise _create_format_error(row.line, f"{column_count} number{'s' * (column_count > 1)}")
    values = np.array([row.numbers for row in rows], float).reshape(-1, column_count)
    if column_count in (2, 4) and (np.diff(values[:, 0]) == 1).all():
        values = values[:, 1:]
    # From the right, because a label can be missing from the header or contain the separator.
    stop = len(header) - (len(rows[0].cells) - rows[0].stop if rows else 0)
    names = header[stop - values.shape[1] : stop] if stop >= values.shape[1] else []
    labels = [row.line._replace(text=" ".join(row.cells[: row.start])) for row in rows if row.start]
    return Table(values, [name.lower() for name in names], labels)


class _Row(NamedTuple):
    """A line whose last run of numbers is ``cells[start:stop]``."""

    line: Line
    cells: list[str]
    start: int
    stop: int
    numbers: list[float]


def _split_row(line: Line) -> _Row:
    text = re.sub(r"\s#.*", "", line.text.replace("\N{MINUS SIGN}", "-")).strip()
    if match := re.fullmatch(r"[\[(]+([^][()]*)[\])]+", text):  # As Python prints a row.
        text = match[1].strip()
    # As in `parse_named_line`, a comma between digits is decimal if there is another separator.
    has_other_separator = re.search(r'[;\t]|[\d",]\s+"?[-+.\d]', text)
    is_comma_separated = not has_other_separator and not re.fullmatch(r'"?[-+]?\d+,[^,.]*', text)
    if ";" in text or (is_comma_separated and "," in text):
        delimiter = ";" if ";" in text else ","
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    else:
        has_text_cells = "\t" in text and text[0].isalpha()
        cells = re.split(r" *\t\s*" if has_text_cells else r"\s*,\s+|\s+", text)
    cells = [cell.strip().strip("\"'") for cell in cells]
    flags = "".join("n" if _is_number(cell) else "-" for cell in cells)
    stop = flags.rfind("n") + 1
    start = flags.rfind("-", 0, stop) + 1
    return _Row(line, cells, start, stop, [_parse_number(cell, line) for cell in cells[start:stop]])


def _is_heading(row: _Row, column_count: int) -> bool:
    """Return whether `row` is a title, a count or a header, and not a damaged row of numbers."""
    is_pandas_header = row.cells[0] == "" and row.numbers == list(range(column_count - 1))
    is_pandas_header |= row.line.text == "0,1,2"  # Written with index=False.
    return is_pandas_header or sum(map(_is_number, row.cells)) < min(2, column_count)


def _is_number(text: str) -> bool:
    return re.fullmatch(_NUMBER_PATTERN, text) is not None


def _parse_number(text: str, line: Line) -> float:
    if not math.isfinite(value := float(text.replace(",", "."))):
        raise InputError(f"{line.location}: contains NaN or an infinite value")
    return value


def _create_format_error(line: Line, expected: str) -> InputError:
    return InputError(f"{line.location}: expected {expected} in UTF-8 text, not {line.text[:80]!r}")
