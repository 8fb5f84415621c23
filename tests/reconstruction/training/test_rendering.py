import numpy as np

from training.rendering import render_example
from training.shapes import generate_shape


def test_render_example_is_deterministic_and_correlates_with_normals():
    def render_batch():
        rng = np.random.default_rng(5)
        shape = generate_shape(rng)
        return map(np.stack, zip(*(render_example(shape, rng) for _ in range(12)), strict=True))

    (features, truth), (repeated, _) = render_batch(), render_batch()
    assert np.array_equal(features, repeated)
    mask = truth[..., 2] > 0
    for axis in (0, 1):
        assert np.corrcoef(features[mask][:, axis], truth[mask][:, axis])[0, 1] > 0.7
