"""Palm relief derived from photographs, as a substitute for a 3D palm database."""

import numpy as np
from scipy.ndimage import gaussian_filter

RELIEF_STD_MM = 0.075


def load_palm_depths(data_directory, session, sample_count=10):
    """Return (palm_count, sample_count, 128, 128) depth in mm from Tongji session 1 or 2."""
    images = np.load(data_directory / "palms" / f"visit{session}.npz")["roi"][:, :sample_count]
    return derive_depth(images)


def derive_depth(images):
    """Return depth in mm from the band-passed logarithm of (..., H, W) photographs."""
    log_gray, axes = np.log(images + np.float32(8)), (-2, -1)
    relief = gaussian_filter(log_gray, 1.5, axes=axes) - gaussian_filter(log_gray, 8, axes=axes)
    return -RELIEF_STD_MM * relief / relief.std(axis=axes, keepdims=True)
