import pytest

from tests.support.ear_features import (
    PUBLISHED_RANK1_PERCENT,
    RELEASED_LC_KSVD_RANK1_PERCENT,
    measure_rank1_percent,
)


def test_lc_ksvd_real_ears_is_within_one_point_of_released_code(data_directory):
    assert measure_rank1_percent(data_directory, "LC-KSVD") > RELEASED_LC_KSVD_RANK1_PERCENT - 1


@pytest.mark.parametrize("method", ["CRC", "SRC"])
def test_baseline_real_ears_reaches_published_rank1(data_directory, method):
    assert measure_rank1_percent(data_directory, method) >= PUBLISHED_RANK1_PERCENT[method]
