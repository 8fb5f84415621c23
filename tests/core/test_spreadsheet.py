from hypothesis import given, settings
from hypothesis import strategies as st

from ridgelight_core.spreadsheet import escape_formula, unescape_formula


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("'=+-@ \t\ra1", max_size=4))
def test_escape_formula_any_cell_is_reversible_and_no_formula(cell):
    escaped = escape_formula(cell)
    assert not escaped.lstrip().startswith(tuple("=+-@"))
    assert unescape_formula(escaped) == cell
