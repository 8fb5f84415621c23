import numpy as np
from scipy.ndimage import binary_erosion

from ridgelight_recognition.features.bandpass_gradients import erode_mask


def test_erode_mask_equals_binary_erosion():
    mask = np.random.default_rng(0).random((35, 50)) < 0.9
    expected = binary_erosion(mask, np.ones((3, 3)), border_value=1)
    np.testing.assert_array_equal(erode_mask(mask), expected)
