import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import TRAITS
from ridgelight_recognition.comparison.block_snd.correlation import (
    correlate_blocks,
    create_response_maps,
    unpack_codes,
)
from ridgelight_recognition.comparison.block_snd.geometry import get_block_grid

SHAPE = (35, 50)
GRID = get_block_grid(SHAPE, TRAITS["palm"].block_snd.model_copy(update={"block_grid": (2, 2)}))


def correlate_literally(soft_codes, signs, pose):
    """Return the (4, 16, 16) correlations of the quadrants of a reference with (H, W) `signs`."""
    responses = np.clip(np.rint(soft_codes * np.float32(1.7)), -3, 3)
    rotation = round(np.degrees(np.arctan2(pose[1, 0], pose[0, 0])) / 15)
    rows, columns = np.indices(SHAPE).reshape(2, -1)
    x, y = np.floor(pose @ [columns, rows, np.ones(len(rows))] + 0.5).astype(int)
    directions = (3 * (2 * (rows % 2) + columns % 2) + rotation) % 12
    blocks = 2 * (2 * rows // SHAPE[0]) + 2 * columns // SHAPE[1]
    sums = np.zeros((4, 16, 16))
    for row, column in np.ndindex(16, 16):
        v, u = y + row - 8, x + column - 8
        inside = (v >= 0) & (v < SHAPE[0]) & (u >= 0) & (u < SHAPE[1])
        products = signs.ravel()[inside] * responses[directions[inside], v[inside], u[inside]]
        sums[:, row, column] = np.bincount(blocks[inside], products, 4)
    return sums


@given(st.integers(0, 1000), st.sampled_from([0, 12, 3000]))
def test_correlate_blocks_equals_literal_correlation(seed, shift_std):
    rng = np.random.default_rng(seed)
    soft_codes = rng.normal(size=(12, *SHAPE)).astype(np.float32)
    signs = rng.integers(-1, 2, SHAPE)
    values = np.tile(signs, (4, 1, 1)).take(GRID.sample_indices) * (GRID.sample_indices >= 0)
    code_bits = np.packbits([values != 0, values < 0], 1, bitorder="little").view(np.uint64)
    similarity = np.exp(complex(*rng.uniform(-0.25, 0.25, 2)))
    linear = [[similarity.real, -similarity.imag], [similarity.imag, similarity.real]]
    pose = np.column_stack([linear, rng.normal(0, shift_std, 2)]).astype(np.float32)

    maps = create_response_maps(soft_codes, np.ones(SHAPE, np.uint8))
    sums, counts = correlate_blocks(maps, unpack_codes(code_bits, GRID), pose)

    expected = correlate_literally(soft_codes, signs, pose).reshape(4, -1)
    np.testing.assert_array_equal(sums, expected * (counts > 0)[:, None])
    assert shift_std or counts.all()
