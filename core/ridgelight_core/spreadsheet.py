"""Reversible escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

# Leading apostrophes are included, so that unescaping is unambiguous.
_FORMULA_PATTERN = re.compile(r"['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def escape_formula(cell: str) -> str:
    """Return `cell`, prefixed with an apostrophe if it could start a formula."""
    return f"'{cell}" if _FORMULA_PATTERN.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`."""
    return cell.removeprefix("'") if _FORMULA_PATTERN.match(cell) else cell
