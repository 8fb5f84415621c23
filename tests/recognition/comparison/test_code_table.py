import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_recognition.comparison.code_table import CodeTable

SAMPLE_IDS = st.lists(st.integers(-3, 20), unique=True, max_size=6)


@given(st.lists(st.tuples(st.booleans(), SAMPLE_IDS), max_size=12), SAMPLE_IDS, st.booleans())
def test_get_rows_any_changes_equal_a_dictionary(changes, exclude, is_ascending):
    table, expected, rng = CodeTable([2, 3]), {}, np.random.default_rng(0)
    for step, (is_addition, sample_ids) in enumerate(changes):
        if is_addition:
            new_ids = range(3 * step, 3 * step + 3) if is_ascending else sample_ids
            new_ids = [each for each in new_ids if each not in expected]
            codes = rng.integers(1, 256, (len(new_ids), 5), np.uint8)
            table.append(new_ids, codes)
            expected.update(zip(new_ids, codes.tolist(), strict=True))
        else:
            table.remove(sample_ids)
            expected = {key: code for key, code in expected.items() if key not in sample_ids}
    sample_ids, is_active, tables = table.get_rows(exclude)
    codes = np.hstack(tables)
    actual = dict(zip(sample_ids[is_active].tolist(), codes[is_active].tolist(), strict=True))
    assert actual == {key: code for key, code in expected.items() if key not in exclude}
    assert len(table) == len(expected) == codes.any(axis=1).sum()
    assert table.filter_ids(exclude) == sorted(expected.keys() & exclude)


def test_append_within_capacity_copies_nothing_and_keeps_earlier_rows():
    table = CodeTable([1])
    table.reserve(2)
    table.append([1], np.ones((1, 1), np.uint8))
    earlier_rows = table.get_rows()
    table.append([2], np.ones((1, 1), np.uint8))
    assert np.shares_memory(earlier_rows.tables[0], table.get_rows().tables[0])
    assert earlier_rows.sample_ids.tolist() == [1]
