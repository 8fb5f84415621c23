import numpy as np

from ridgelight_reconstruction.photometric_stereo.light_model import LightModel
from tests.support.rendering import build_ring_rig


def normalize_vectors(vectors):
    return (vectors / np.linalg.norm(vectors, axis=0)).astype(np.float32)


def test_compute_field_near_lights_matches_point_source_equation():
    rig, point = build_ring_rig(5), np.array([0.2, -0.1, -1]) * 230

    def compute_irradiance(point):
        light_directions = rig.get_light_positions() - point
        distance = np.linalg.norm(light_directions, axis=1)
        axis_cosine = -(light_directions * rig.compute_light_axes()).sum(1) / distance
        return np.array([light.intensity for light in rig.lights]) * axis_cosine**1.5 / distance**2

    field = LightModel(rig).compute_field(
        np.float32([[0.2], [-0.1]]), np.float32([230]), np.ones(5, np.float32)
    )
    assert np.allclose(
        field.power[:, 0], compute_irradiance(point) / compute_irradiance([0, 0, -200]).mean()
    )
    assert np.allclose(
        field.light_directions[..., 0],
        normalize_vectors((rig.get_light_positions() - point).T),
        atol=1e-6,
    )
    assert np.allclose(field.view_directions[:, 0], normalize_vectors(-point), atol=1e-6)
