import os

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from ridgelight_core.errors import InputError
from ridgelight_core.image_header import read_image_header
from ridgelight_core.image_io import encode_image, read_image, read_photograph
from ridgelight_core.limits import SizeLimitError
from tests.support.input_files import encode_image_with_declared_size, encode_tiff_directory

RGB_IMAGE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("suffix", "dtype"), [(".png", "u2"), (".tif", "u2"), (".tif", "f4"), (".ppm", "u2")]
)
def test_read_image_deep_color_keeps_bit_depth(tmp_path, suffix, dtype):
    expected = RGB_IMAGE.astype(dtype) * 257
    (tmp_path / f"image{suffix}").write_bytes(encode_image(expected, suffix))
    np.testing.assert_array_equal(read_image(tmp_path / f"image{suffix}"), expected, strict=True)


@pytest.mark.parametrize(("mode", "is_bigtiff"), [("I;16B", False), ("I;16", True)])
def test_read_image_tiff_variant_is_decoded(tmp_path, mode, is_bigtiff):
    Image.new(mode, (8, 6), 4000).save(tmp_path / "image.tif", big_tiff=is_bigtiff)
    np.testing.assert_array_equal(read_image(tmp_path / "image.tif"), np.full((6, 8), 4000))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_image_readers_orientation_tag_rotates_photograph_and_header_matches_frame(
    tmp_path, suffix
):
    path, exif = tmp_path / f"image{suffix}", Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(RGB_IMAGE).save(path, exif=exif)
    header = read_image_header(path)
    assert read_image(path).shape[:2] == (header.height, header.width)
    assert read_photograph(path).shape == (8, 6, 3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_tiff_orientation_tag_is_ignored(tmp_path, orientation):
    path, gray_image = tmp_path / "image.tif", RGB_IMAGE[..., 0]
    for expected in RGB_IMAGE, gray_image, gray_image.astype("u2"), gray_image.astype("f4"):
        Image.fromarray(expected).save(path, tiffinfo={ExifTags.Base.Orientation: orientation})
        np.testing.assert_array_equal(read_image(path), expected, strict=True)


def test_read_image_header_pixel_limit_is_inclusive(tmp_path):
    path = tmp_path / "image.png"
    path.write_bytes(encode_image_with_declared_size(".png", 12_000, 10_000))
    assert read_image_header(path).pixel_count == 120_000_000
    path.write_bytes(encode_image_with_declared_size(".png", 12_000, 10_001))
    with pytest.raises(SizeLimitError, match="12000 x 10001"):
        read_image_header(path)


@pytest.mark.parametrize(
    ("tags", "expected_message"),
    [
        ([(256, 10_000), (257, 10_000), (258, 64), (277, 4)], "1024 MiB"),
        ([(256, 30_000), (256, 8), (257, 30_000), (257, 8)], "not an image"),
    ],
)
def test_read_image_header_tiff_with_hidden_size_raises(tmp_path, tags, expected_message):
    (tmp_path / "image.tif").write_bytes(encode_tiff_directory(tags))
    with pytest.raises(InputError, match=expected_message):
        read_image_header(tmp_path / "image.tif")


@pytest.mark.skipif(os.name == "nt", reason="requires named pipes")
def test_read_image_named_pipe_raises(tmp_path):
    os.mkfifo(tmp_path / "image.png")
    with pytest.raises(InputError, match="not a regular file"):
        read_image(tmp_path / "image.png")


def test_read_image_restores_opencv_log_level(tmp_path):
    (tmp_path / "image.bmp").write_bytes(encode_image(RGB_IMAGE, ".bmp"))
    level = cv2.utils.logging.getLogLevel()
    read_image(tmp_path / "image.bmp")
    assert cv2.utils.logging.getLogLevel() == level != cv2.utils.logging.LOG_LEVEL_SILENT


@pytest.mark.parametrize(("suffix", "dtype"), [(".png", "i2"), (".png", "f4"), (".jpg", "u2")])
def test_encode_image_unsupported_dtype_raises(suffix, dtype):
    with pytest.raises(InputError, match="cannot store"):
        encode_image(np.full((4, 4), 4000, dtype), suffix)
