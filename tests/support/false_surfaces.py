"""Synthetic 128 x 128 depth maps, in mm, that must not match any palm."""

import numpy as np
from scipy.ndimage import gaussian_filter

Y, X = np.mgrid[:128, :128] - 63.5
SENSOR_NOISE_MM = (0, 0.005, 0.03)


def generate_featureless_surfaces(rng):
    """Yield the name and depth of planes, domes, periodic patterns and noise."""
    radius = np.hypot(X, Y)
    shapes = {
        "plane": 0 * X,
        "tilted plane": 0.2 * X - 0.1 * Y,
        "dome": 6 * (radius / 90) ** 2,
        "sphere": -np.sqrt(120**2 - radius**2) / 2,
        "bump": -6 * np.exp(-((radius / 45) ** 2)),
        "cylinder": 0.002 * X**2,
    }
    for period in (5, 9, 16):
        frequency = 2 * np.pi / period
        shapes[f"sinusoid of period {period}"] = 0.1 * np.sin(frequency * (0.8 * X + 0.6 * Y))
        shapes[f"rings of period {period}"] = 0.1 * np.sin(frequency * radius)
        shapes[f"stripes of period {period}"] = 0.1 * np.sign(np.sin(frequency * X))
        shapes[f"2D sinusoid of period {period}"] = (
            0.2 * np.sin(frequency * X) * np.sin(frequency * Y)
        )
    for name, shape in shapes.items():
        for noise_std in SENSOR_NOISE_MM:
            yield f"{name}, noise {noise_std}", 200 + shape + rng.normal(0, noise_std, X.shape)
    for sigma in (0, 1, 2, 3, 4, 8):
        for amplitude in (0.001, 0.075, 3):
            noise = gaussian_filter(rng.normal(size=X.shape), sigma)
            yield f"noise {amplitude}, smoothed by {sigma}", amplitude * noise / noise.std()


def generate_flattened_surfaces(depth, rng):
    """Yield the name and depth of copies of `depth` with halves, stripes or blocks flattened."""
    masks = {"left": X < 0, "top": Y < 0, "quarter": (X < 0) & (Y < 0), "rim": np.hypot(X, Y) > 45}
    for size in (4, 8, 16, 32):
        masks[f"columns of {size}"] = X // size % 2 == 0
        masks[f"rows of {size}"] = Y // size % 3 > 0
        masks[f"blocks of {size}"] = (X // size + Y // size) % 2 == 0
    for name, mask in masks.items():
        for noise_std in SENSOR_NOISE_MM:
            flat = np.median(depth) + rng.normal(0, noise_std, X.shape)
            yield f"flat {name}, noise {noise_std}", np.where(mask, flat, depth)
