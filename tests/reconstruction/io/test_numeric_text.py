import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import InputError
from ridgelight_reconstruction.io.numeric_text import Line, parse_named_line, read_table


@given(
    st.lists(st.floats(-1e3, 1e3), min_size=3, max_size=3),
    st.sampled_from([" ", "\t", "; ", ", "]),
    st.sampled_from(".,"),
    st.sampled_from(["a.jpg", "shot 1 2.jpg", "D:\\1,5 m\\3.tif"]),
)
def test_parse_named_line_any_dialect_round_trips(values, separator, decimal_mark, name):
    text = separator.join([name, *(repr(value).replace(".", decimal_mark) for value in values)])
    assert parse_named_line(Line("line 1", text), 3) == (name, values)


@given(
    st.sampled_from([(" ", "."), ("\t", ","), (";", ","), (", ", "."), (",", "."), (" ", ",")]),
    st.sampled_from([[], ["Lights of dome 2", ""], ["sep=;"], ["4"]]),
    st.sampled_from([None, "{}", "IMG_{}.jpg", "LED {}"]),
    st.booleans(),
    st.sampled_from(["{}", '"{}"']),
    st.integers(0, 99),
)
def test_read_table_any_dialect_round_trips(
    tmp_path_factory, dialect, titles, label, has_header, quoting, seed
):
    separator, decimal_mark = dialect
    expected = np.random.default_rng(seed).normal(size=(4, 3)).round(4)
    rows = [["name"] * bool(label) + ["X", "Y", "Z"]] * has_header
    for index, row in enumerate(expected.tolist()):
        numbers = [str(value).replace(".", decimal_mark) for value in row]
        rows.append(([label.format(index)] if label else []) + numbers)
    lines = [separator.join(map(quoting.format, row)) for row in rows]
    path = tmp_path_factory.getbasetemp() / "table.csv"
    path.write_bytes("\r\n".join([*titles, *lines, separator * 2]).encode("utf-8-sig"))
    table = read_table(path)
    np.testing.assert_array_equal(table.values, expected)
    assert not has_header or table.column_names == ["x", "y", "z"]


def test_read_table_pandas_header_without_index_is_skipped(tmp_path):
    (path := tmp_path / "lights.csv").write_text("0,1,2\n0.5,0.0,0.8\n0.0,0.5,0.8\n")
    assert read_table(path).values.tolist() == [[0.5, 0, 0.8], [0, 0.5, 0.8]]


def test_read_table_utf16_raises_with_encoding(tmp_path):
    (path := tmp_path / "lights.txt").write_text("0.5\t0\t0.8\r\n", "utf-16")
    with pytest.raises(InputError, match=r"UTF-16.*save it as UTF-8"):
        read_table(path)
