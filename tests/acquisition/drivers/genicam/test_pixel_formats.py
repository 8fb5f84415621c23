"""Pixel unpacking, compared with an independent encoder and with harvesters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_acquisition.drivers.genicam import gentl
from ridgelight_acquisition.drivers.genicam.pixel_formats import PixelFormat
from tests.support.emulator.camera import PIXEL_FORMATS
from tests.support.emulator.stream import encode_pixels

pytest_plugins = ["tests.support.emulator.fixtures"]


@pytest.mark.parametrize("format_name", PIXEL_FORMATS[:8])
@given(st.integers(1, 5), st.integers(1, 9), st.integers(0, 3))
def test_unpack_pixels_any_size_inverts_encoding(format_name, height, width, row_padding):
    pixel_format = PixelFormat.from_name(format_name)
    counts = np.random.default_rng(width).integers(0, 2**pixel_format.bit_depth, (height, width))
    data = np.frombuffer(encode_pixels(counts, format_name, row_padding), np.uint8)
    assert np.array_equal(pixel_format.unpack_pixels(data, height, width, row_padding), counts)


@pytest.mark.parametrize("format_name", ["Mono10p", "Mono12p", "Mono12Packed"])
def test_unpack_pixels_random_bytes_equals_harvesters(viky_path, format_name):
    data = np.random.default_rng(0).integers(0, 256, 60, np.uint8)
    expected = gentl.import_harvesters().Dictionary.get_proxy(format_name).expand(data)
    actual = PixelFormat.from_name(format_name).unpack_pixels(data, 1, len(expected))[0]
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("saturated_count", [4092, 4095])
def test_extract_channel_saturated_pixel_saturates_neighbors(saturated_count):
    counts = np.full((8, 8), 1000, np.uint16)
    counts[4, 4] = saturated_count
    red = PixelFormat.from_name("BayerRG12").extract_channel(counts, "red")
    assert (red[3:6, 3:6] == 4095).all()
    assert np.unique(red).tolist() == [1000, 4095]
