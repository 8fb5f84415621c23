from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse
from scipy.sparse.linalg import lsqr

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.integration import bilateral
from ridgelight_reconstruction.integration.depth import has_boundary, integrate
from ridgelight_reconstruction.integration.frankot_chellappa import integrate_frankot_chellappa
from ridgelight_reconstruction.rays import compute_view_rays
from tests.support.reconstruction_accuracy import measure_depth_errors
from tests.support.shapes import create_sphere

METHODS = "frankot-chellappa", "masked", "bilateral"


def sample_normals(rng, shape):
    normals = np.dstack([rng.normal(0, 0.3, (*shape, 2)), np.ones(shape)])
    return (normals / np.linalg.norm(normals, axis=2, keepdims=True)).astype(np.float32)


def solve_reference_poisson(normals, mask, equation):
    """Solve the least-squares problem with one explicit equation per pair of adjacent pixels."""
    index = np.arange(mask.size).reshape(mask.shape)
    matrix, targets = sparse.lil_matrix((2 * mask.size, mask.size)), np.zeros(2 * mask.size)
    for pixel in np.ndindex(mask.shape):
        for axis, neighbor in enumerate([(pixel[0], pixel[1] + 1), (pixel[0] + 1, pixel[1])]):
            if (
                neighbor[0] < mask.shape[0]
                and neighbor[1] < mask.shape[1]
                and mask[pixel] & mask[neighbor]
            ):
                pair = np.array([normals[pixel], normals[neighbor]], float) * (1, -1, 1)
                row = 2 * index[pixel] + axis
                weight, targets[row] = equation(pair[:, axis], pair[:, 2])
                matrix[row, index[neighbor]], matrix[row, index[pixel]] = weight, -weight
    return lsqr(matrix.tocsr(), targets, atol=1e-10, btol=1e-10)[0].reshape(mask.shape)


def compute_depth_error(depth, truth, mask):
    difference = (depth - truth)[mask]
    return abs(difference - np.median(difference)).mean()


def create_overlapping_spheres(scale=1):
    """Return two intersecting spheres, the smaller of which partly occludes the larger."""
    shape = 90 * scale, 110 * scale
    large_sphere = create_sphere(shape, (50 * scale, 45 * scale), 40 * scale, 1)
    small_sphere = create_sphere(shape, (75 * scale, 45 * scale), 19 * scale, 1)
    front_depth = small_sphere[2] - 28 * scale
    is_occluding = small_sphere[1] & (~large_sphere[1] | (front_depth < large_sphere[2]))
    normals = np.where(is_occluding[..., None], small_sphere[0], large_sphere[0])
    return (
        normals,
        large_sphere[1] | small_sphere[1],
        np.where(is_occluding, front_depth, large_sphere[2]),
    )


@given(st.integers(1, 14), st.integers(1, 14), st.integers(0, 999))
def test_integrate_frankot_chellappa_random_normals_matches_sparse_least_squares(
    height, width, seed
):
    normals = sample_normals(np.random.default_rng(seed), (height, width))
    full_mask = np.ones((height, width), bool)
    expected = solve_reference_poisson(
        normals, full_mask, lambda tangential, nz: (1, (tangential / nz).mean())
    )
    np.testing.assert_allclose(integrate_frankot_chellappa(normals, 0.5), 0.5 * expected, atol=1e-4)


def test_integrate_tilted_plane_has_no_periodic_artifact():
    normals = np.broadcast_to(np.float32([0.36, 0.48, 0.8]), (500, 512, 3))
    rows, columns = np.indices((500, 512))
    assert compute_depth_error(integrate(normals), 0.45 * columns - 0.6 * rows, rows >= 0) < 0.01


@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 999))
def test_integrate_masked_random_mask_matches_least_squares_per_component(height, width, seed):
    rng = np.random.default_rng(seed)
    normals, mask = sample_normals(rng, (height, width)), rng.random((height, width)) < 0.7
    expected = solve_reference_poisson(
        normals, mask, lambda tangential, nz: (nz.sum(), tangential.sum())
    )
    normals[~mask] = np.nan
    assert np.isfinite(integrate(normals, mask, method="bilateral")).all()
    depth = integrate(normals, mask, method="masked")
    assert np.isfinite(depth).all()
    labels, label_count = ndimage.label(mask)
    for label in range(1, label_count + 1):
        assert compute_depth_error(depth, expected, labels == label) < 0.05


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("distortion", [None, (-0.2, 0.05, 0.002, -0.001, 0.0)])
def test_integrate_perspective_plane_recovers_depth(method, distortion):
    camera = CameraModel(fx=120, fy=110, cx=50, cy=37, distortion=distortion)
    normal = np.array([0.3, -0.2, 0.87**0.5])
    x, y = compute_view_rays(camera, (80, 96))
    truth = 200 / (normal[2] - normal[0] * x - normal[1] * y)
    normals = np.broadcast_to(normal, (80, 96, 3))
    depth = integrate(normals, method=method, camera=camera, distance=np.median(truth))
    assert abs(depth - truth).max() < 0.15


def test_integrate_masked_sphere_is_accurate_to_the_contour():
    normals, mask, truth = create_sphere()
    assert (
        compute_depth_error(
            integrate(normals, mask, method="masked", pixel_size=2), 2 * truth, mask
        )
        < 0.01
    )


def test_integrate_with_initial_depth_converges_to_same_result():
    normals, mask, _ = create_sphere()
    options = {"method": "masked", "camera": CameraModel(fx=300, fy=300, cx=40, cy=30)}
    depth = integrate(normals, mask, **options)
    np.testing.assert_allclose(
        integrate(normals, mask, initial_depth=depth + 5, **options), depth, atol=0.1
    )


@pytest.mark.parametrize("is_downsampled", [False, True])
def test_integrate_auto_preserves_discontinuity(monkeypatch, is_downsampled):
    normals, mask, truth = create_overlapping_spheres(1 + is_downsampled)
    if is_downsampled:
        monkeypatch.setattr(
            bilateral, "PARAMETERS", replace(bilateral.PARAMETERS, max_direct_pixel_count=10_000)
        )
    smoothed = compute_depth_error(integrate(normals, mask, method="masked"), truth, mask)
    assert compute_depth_error(integrate(normals, mask), truth, mask) < smoothed / 3


def test_integrate_noisy_normals_creates_no_discontinuity():
    normals, mask, truth = create_sphere((160, 160), (80, 80), 75)
    normals = normals + np.random.default_rng(0).normal(0, 0.12, normals.shape)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    assert compute_depth_error(integrate(normals, mask), truth, mask) < 0.5


def test_integrate_disconnected_components_are_aligned():
    normals = np.broadcast_to(np.float32([0.6, 0, 0.8]), (30, 90, 3))
    mask = np.ones((30, 90), bool)
    mask[:, 60] = False
    depth = integrate(normals, mask, method="masked")
    assert abs(depth[:, 61] - depth[:, 59]).max() < 1.5


def test_has_boundary_small_holes_returns_false():
    mask = np.random.default_rng(0).random((100, 100)) > 0.02
    normals = np.where(mask[..., None], np.float32([0.6, 0, 0.8]), np.float32([-1, 0, 0]))
    assert not has_boundary(mask)
    assert (
        compute_depth_error(integrate(normals, mask), 0.75 * np.indices(mask.shape)[1], mask) < 0.01
    )
    mask[:12, :12] = False
    assert has_boundary(mask)


def test_integrate_invalid_input_raises_input_error():
    normals, mask, _ = create_sphere()
    with pytest.raises(InputError, match="no integrator"):
        integrate(normals, method="poisson")
    with pytest.raises(InputError, match="the mask is"):
        integrate(normals, mask.T)
    normals[30, 38] = np.nan
    with pytest.raises(InputError, match="NaN"):
        integrate(normals, mask)


def test_integrate_real_objects_meets_error_limit(data_directory):
    assert np.mean([*measure_depth_errors(data_directory, "auto").values()]) <= 0.26


def test_integrate_auto_slopes_with_curl_stay_continuous():
    normals, mask, expected = create_sphere((128, 128), (64, 64), 70, 0.85)
    normals[..., :2] = normals[..., :2] @ np.array([[0.95, 0.31], [-0.31, 0.95]])
    assert np.ptp((integrate(normals, mask, method="bilateral") - expected)[mask]) > 10
    assert np.ptp((integrate(normals, mask) - expected)[mask]) < 3
