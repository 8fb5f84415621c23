import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_reconstruction.photometric_stereo.trimmed_least_squares import (
    MIN_LEVERAGE_COMPLEMENT,
    NO_PRIOR,
    OUTLIER_WEIGHT,
    SHADOW_RATIO,
    compute_min_inlier_count,
    find_usable_samples,
    solve_trimmed_least_squares,
)

seeds = st.integers(0, 2**32 - 1)


def normalize_vectors(vectors):
    return (vectors / np.linalg.norm(vectors, axis=0)).astype(np.float32)


def sample_upward_vectors(rng, *shape):
    return normalize_vectors(np.stack([*rng.normal(0, 0.4, (2, *shape)), np.ones(shape)]))


def solve_reference_trimmed_fit(
    jacobian, targets, usable, tolerance, min_inlier_count, prior_mean, prior_weight
):
    inliers = usable.astype(bool)
    while True:
        weights = np.where(inliers, 1, OUTLIER_WEIGHT)
        inverse = np.linalg.inv(jacobian.T * weights @ jacobian + prior_weight * np.eye(3))
        solution = inverse @ (jacobian.T * weights @ targets + prior_weight * prior_mean)
        residual = targets - jacobian @ solution
        leverage_complement = np.maximum(
            1 - np.diag(jacobian @ inverse @ jacobian.T), MIN_LEVERAGE_COMPLEMENT
        )
        scores = inliers * np.maximum(1.3 * residual, -residual) / np.sqrt(leverage_complement)
        if inliers.sum() <= min_inlier_count or scores.max() <= tolerance:
            return solution, inliers, residual
        inliers[scores.argmax()] = False


@given(seeds, st.integers(6, 20), st.sampled_from([1, 40, 131]), st.booleans())
def test_solve_trimmed_least_squares_random_systems_matches_reference(
    seed, light_count, pixel_count, has_prior
):
    rng = np.random.default_rng(seed)
    jacobian = sample_upward_vectors(rng, light_count, pixel_count)
    targets = rng.random((light_count, pixel_count), np.float32)
    usable = np.ones_like(targets)
    usable[0] = rng.random(pixel_count) < 0.7
    tolerance = rng.random(pixel_count, np.float32) / 2
    prior = rng.random((4, pixel_count), np.float32) * has_prior
    min_inlier_count = compute_min_inlier_count(light_count)
    result = solve_trimmed_least_squares(
        jacobian,
        targets,
        usable,
        tolerance,
        min_inlier_count,
        np.float32(1.3),
        prior if has_prior else NO_PRIOR,
    )
    mismatch_count = 0
    for p in range(pixel_count):
        arguments = jacobian[..., p].T.astype(float), targets[:, p], usable[:, p], tolerance[p]
        expected = solve_reference_trimmed_fit(
            *arguments, min_inlier_count, prior[:3, p], prior[3, p]
        )
        pairs = zip(result, expected, strict=True)
        mismatch_count += not all(
            np.allclose(actual[:, p], reference, atol=2e-3) for actual, reference in pairs
        )
    # Single precision may resolve a near tie differently.
    assert mismatch_count <= pixel_count // 100


@given(seeds, st.integers(3, 20), st.integers(1, 300))
def test_find_usable_samples_random_input_matches_median_rule(seed, light_count, pixel_count):
    rng = np.random.default_rng(seed)
    power = np.float32(2) ** rng.integers(-2, 2, (light_count, pixel_count)).astype(np.float32)
    levels = rng.choice(np.float32([-1, 0, 1.1, 7, 13, 29, 53]), power.shape)
    clipped = rng.random(power.shape) < 0.1
    expected = ~clipped & (levels >= SHADOW_RATIO * np.median(levels, 0))
    assert np.array_equal(find_usable_samples(levels * power, power, clipped), expected)
