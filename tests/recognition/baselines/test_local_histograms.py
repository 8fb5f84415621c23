import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from ridgelight import TRAITS, block_features, surface_types
from ridgelight_recognition.baselines.local_histograms import get_block_origins
from ridgelight_recognition.features.competitive_code import compute_competitive_code


@pytest.mark.parametrize(("trait", "block_count"), [("palm", 16), ("ear", 24)])
def test_block_features_equal_patch_counts(trait, block_count):
    shape, layout = TRAITS[trait].shape, TRAITS[trait].mdcr_blocks
    height = gaussian_filter(np.random.default_rng(0).normal(size=shape), 2)
    features, origins = block_features(height, trait), get_block_origins(layout, shape)
    types, orientations = surface_types(height), compute_competitive_code(height)
    assert len(features) == len(np.unique(origins, axis=0)) == block_count
    for block, origin in zip(features, origins, strict=True):
        expected = []
        for patch_index in np.ndindex(*(side // layout.patch_size for side in layout.size)):
            y, x = origin + np.multiply(patch_index, layout.patch_size)
            patch = np.s_[y : y + layout.patch_size, x : x + layout.patch_size]
            expected += [np.sum(types[patch] == value) for value in range(1, 10)]
            expected += [np.sum(orientations[patch] == value) for value in range(6)]
        assert block.tolist() == expected
