import numpy as np
import pytest

from ridgelight import InputError, Scan
from tests.support.input_files import SMALL_RIG, create_random_scan


def test_scan_nan_frame_raises():
    frames = create_random_scan(dtype="float32").frames
    frames[5, 2, 2] = np.nan
    with pytest.raises(InputError, match="frame 5 contains NaN"):
        Scan(frames, SMALL_RIG)


@pytest.mark.parametrize("dtype", [bool, complex, object])
def test_scan_non_real_frames_raise(dtype):
    with pytest.raises(InputError, match="not real numbers"):
        Scan(np.ones((8, 16, 20), dtype), SMALL_RIG)


def test_with_lights_renumbers_frames_and_order():
    scan = create_random_scan()
    selection = scan.with_lights([6, 0, 3])
    np.testing.assert_array_equal(selection.frames, scan.frames[[6, 0, 3]], strict=True)
    assert selection.order == (2, 1, -1, 0)


@pytest.mark.parametrize(
    ("indices", "expected_message"),
    [
        ([0, 3, 8], "no light 8"),
        ([0, 3, 1.5], "no light 1.5"),
        ([0, 3, 3], "twice"),
        ([0, 3], "at least 3 lights, not 2"),
    ],
)
def test_with_lights_invalid_indices_raise(indices, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_random_scan().with_lights(indices)
