import numpy as np
import pytest

from ridgelight_acquisition.frame_stack import DiskBackedStack, compute_mean_frame

FRAMES = np.random.default_rng(0).integers(0, 65536, (7, 48, 12), np.uint16)


@pytest.fixture
def stack():
    stack = DiskBackedStack(FRAMES.shape, FRAMES.dtype)
    for index, frame in enumerate(FRAMES):
        stack[index] = frame
    return stack


@pytest.mark.parametrize(
    "key", [np.s_[3], np.s_[[4, 1]], np.s_[2, 5:40, 7:9], np.s_[:, ::5, ::3], np.s_[-1, 30]]
)
def test_disk_backed_stack_indexing_equals_array(stack, key):
    np.testing.assert_array_equal(stack[key], FRAMES[key], strict=True)


def test_compute_mean_frame_disk_backed_stack_equals_numpy(stack):
    expected = FRAMES.mean(0, dtype=np.float32)
    np.testing.assert_array_equal(compute_mean_frame(stack), expected, strict=True)
