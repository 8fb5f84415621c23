import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_reconstruction.photometric_stereo.reflectance import (
    LOBE_SHARPNESS,
    linearize_reflectance,
)

seeds = st.integers(0, 2**32 - 1)


def normalize_vectors(vectors):
    return (vectors / np.linalg.norm(vectors, axis=0)).astype(np.float32)


def sample_upward_vectors(rng, *shape):
    return normalize_vectors(np.stack([*rng.normal(0, 0.4, (2, *shape)), np.ones(shape)]))


@given(seeds, st.integers(3, 9), st.integers(1, 300))
def test_linearize_reflectance_random_input_matches_finite_differences(
    seed, light_count, pixel_count
):
    rng = np.random.default_rng(seed)
    scaled_normals = sample_upward_vectors(rng, pixel_count)
    light_directions = sample_upward_vectors(rng, light_count, pixel_count)
    view_directions = sample_upward_vectors(rng, pixel_count)
    scaled_normals *= rng.uniform(0.5, 2, pixel_count).astype(np.float32)
    power = rng.random((light_count, pixel_count), np.float32)
    lobe_weights = rng.random(len(LOBE_SHARPNESS), np.float32)
    masking = np.float32(rng.uniform(0.05, 1))
    normal = scaled_normals / np.linalg.norm(scaled_normals, axis=0)
    nl = (normal[:, None] * light_directions).sum(0).clip(0)
    nv = (normal * view_directions).sum(0).clip(0.2)
    visibility = nl / ((nl + masking * (1 - nl)) * (nv + masking * (1 - nv)))
    half = light_directions + view_directions[:, None].astype(float)

    gains = rng.uniform(0.5, 1.5, pixel_count).astype(np.float32)

    def compute_specular(b):
        nh = (b[:, None] * half).sum(0) / np.linalg.norm(b, axis=0) / np.linalg.norm(half, axis=0)
        terms = (
            c * (1 - s * (1 - nh) / 3).clip(0) ** 3
            for c, s in zip(lobe_weights, LOBE_SHARPNESS, strict=True)
        )
        return gains * power * visibility * sum(terms)

    jacobian, specular_term = linearize_reflectance(
        scaled_normals, light_directions, power, view_directions, lobe_weights, masking, gains
    )
    assert np.allclose(specular_term, compute_specular(scaled_normals.astype(float)), atol=2e-3)
    for axis, perturbation in enumerate(1e-6 * np.eye(3)[..., None]):
        slope = (
            compute_specular(scaled_normals + perturbation)
            - compute_specular(scaled_normals - perturbation)
        ) / 2e-6
        assert np.allclose(
            jacobian[axis], power * light_directions[axis] + slope, atol=0.01, rtol=0.01
        )
