"""Random normals and range images for comparing kernels with their definitions."""

import numpy as np
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

SEEDS = st.integers(0, 10_000)


def create_random_normals(rng, shape):
    normals = rng.normal(size=(*shape, 3))
    normals[..., 2] = np.abs(normals[..., 2]) + 0.2
    return normals / np.linalg.norm(normals, axis=2, keepdims=True)


def create_random_height(seed, shape=(40, 33)):
    return np.float32(20 * gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3))
