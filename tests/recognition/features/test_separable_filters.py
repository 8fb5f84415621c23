import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from ridgelight_recognition.features.separable_filters import (
    apply_filter,
    create_blur_matrix,
    create_filter,
)

SIDES = st.integers(1, 40)


@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES))
def test_apply_filter_equals_matrix_products(input_shape, output_shape):
    rng = np.random.default_rng(0)
    images = rng.normal(size=(2, *input_shape)).astype(np.float32)
    vertical, horizontal = (
        rng.normal(size=shape) for shape in zip(output_shape, input_shape, strict=True)
    )
    filtered = apply_filter(images, create_filter(vertical, horizontal))
    np.testing.assert_allclose(filtered, vertical @ images @ horizontal.T, atol=1e-4)


def test_create_blur_matrix_equals_gaussian_filter():
    images = np.random.default_rng(0).normal(size=(1, 70, 50)).astype(np.float32)
    blur = create_filter(create_blur_matrix(70, 2), create_blur_matrix(50, 2))
    expected = gaussian_filter(images[0], 2, radius=5)
    np.testing.assert_allclose(apply_filter(images, blur)[0], expected, atol=1e-6)
