import numpy as np
import pytest
from hypothesis import given
from trimesh import registration

from ridgelight_recognition.baselines import icp
from tests.support.random_surfaces import SEEDS, create_random_height


def compute_rms_distance(points, cloud):
    return np.sqrt(((points[:, None] - cloud) ** 2).sum(2).min(1).mean())


@given(SEEDS)
def test_compute_icp_distances_equal_trimesh(seed):
    reference, probe = create_random_height(seed), create_random_height(seed + 1) + 40
    cloud = np.dstack([*np.indices(reference.shape), reference]).reshape(-1, 3)
    points = icp.sample_points(probe)
    aligned = points + (icp.sample_points(reference) - points).mean(axis=0)
    expected = compute_rms_distance(aligned, cloud)
    for _ in range(icp.MAX_ITERATIONS):
        aligned = registration.icp(aligned, cloud, max_iterations=1, scale=False, reflection=False)[
            1
        ]
        previous, expected = expected, compute_rms_distance(aligned, cloud)
        if previous - expected <= icp.RELATIVE_TOLERANCE * previous:
            break
    actual = icp.compute_icp_distances([points], [reference]).item()
    assert actual == pytest.approx(expected, rel=1e-4)
