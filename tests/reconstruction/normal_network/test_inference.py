import numpy as np

from ridgelight_reconstruction.normal_network.inference import _apply_layer, _load_weights


def test_apply_layer_3x3_kernel_matches_direct_convolution():
    x = np.random.default_rng(0).standard_normal((5, 6, 32), np.float32)
    kernel = _load_weights()["near"].reshape(-1, 3, 3, 32)
    padded = np.pad(x, ((1, 1), (1, 1), (0, 0)))
    total = sum(padded[r : r + 5, c : c + 6] @ kernel[:, r, c].T for r, c in np.ndindex(3, 3))
    assert np.allclose(
        _apply_layer("near", x), (total + _load_weights()["near_bias"]).clip(0), atol=1e-4
    )
