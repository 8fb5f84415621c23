"""Conversion of GenICam's mono and Bayer pixel formats to linear grayscale frames."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import SATURATION_FRACTION
from ridgelight_core.array_types import UInt8Array

_NAME_PATTERN = re.compile(r"(?:Mono|Bayer(RG|GR|GB|BG))(?:(8|10|12|14|16)|(10|12)(p|Packed))")
# GenICam names a Bayer pattern by the first two pixels, OpenCV by two in the second row.
_OPENCV_BAYER_PATTERNS = {"RG": "BG", "GR": "GB", "GB": "GR", "BG": "RG"}


@dataclass(frozen=True)
class PixelFormat:
    """A supported pixel format.

    Attributes
    ----------
    name : str
        The GenICam name, such as ``"BayerRG12p"``.
    bit_depth : int
        Significant bits per pixel.
    packing : {"", "p", "Packed"}
        Whole bytes, a bit stream, or GigE Vision's two pixels in three bytes.
    bayer_pattern : {"", "RG", "GR", "GB", "BG"}
        Colors of the first two pixels; empty for a mono format.
    white_level : int
        The count of a saturated pixel.
    """

    name: str
    bit_depth: int
    packing: str
    bayer_pattern: str
    white_level: int

    @classmethod
    def from_name(cls, name: str) -> Self | None:
        """Return the format called `name`, or None if it is not supported."""
        if not (match := _NAME_PATTERN.fullmatch(name)):
            return None
        bit_depth = int(match[2] or match[3])
        return cls(name, bit_depth, match[4] or "", match[1] or "", 2**bit_depth - 1)

    @property
    def storage_bit_count(self) -> int:
        """Bits that one pixel occupies in a buffer."""
        unpacked_bit_count = 8 if self.bit_depth == 8 else 16
        return {"p": self.bit_depth, "Packed": 12}.get(self.packing, unpacked_bit_count)

    def compute_byte_count(self, height: int, width: int, row_padding: int = 0) -> int:
        """Return the size of a frame that has `row_padding` bytes after each row."""
        if row_padding:
            return height * (self.compute_byte_count(1, width) + row_padding)
        return math.ceil(height * width * self.storage_bit_count / 8)

    def unpack_pixels(
        self, data: UInt8Array, height: int, width: int, row_padding: int = 0
    ) -> NDArray[Any]:
        """Return the sensor counts in `data` as a new (height, width) array."""
        byte_count = self.compute_byte_count(height, width, row_padding)
        # Without padding a row may end inside a byte, so the frame is unpacked as a single row.
        rows = data[:byte_count].reshape(height if row_padding else 1, -1)
        if not self.packing:
            unpadded = rows[:, : rows.shape[1] - row_padding].copy()
            return unpadded.view(np.uint8 if self.bit_depth == 8 else "<u2").reshape(height, width)
        from ridgelight_acquisition.drivers.genicam.bit_unpacking import unpack_rows

        counts = np.empty((len(rows), height * width // len(rows)), np.uint16)
        unpack_rows(rows.ravel(), rows.shape[1], self.bit_depth, self.packing == "Packed", counts)
        return counts.reshape(height, width)

    def extract_channel(self, counts: NDArray[Any], color: str) -> NDArray[Any]:
        """Demosaic `counts` and return the channel `color`; return a mono frame unchanged.

        A pixel that is interpolated from a saturated one is set to the white level.
        """
        if not self.bayer_pattern:
            return counts
        conversion = getattr(cv2, f"COLOR_Bayer{_OPENCV_BAYER_PATTERNS[self.bayer_pattern]}2RGB")
        channel_index = ("red", "green", "blue").index(color)
        gray = cv2.extractChannel(cv2.cvtColor(counts, conversion), channel_index)
        saturation_count = math.ceil(SATURATION_FRACTION * self.white_level)
        if counts.max() >= saturation_count:
            saturated = (counts >= saturation_count) * np.uint8(255)
            gray[cv2.cvtColor(saturated, conversion)[..., channel_index] > 0] = self.white_level
        return gray

    def load_kernels(self) -> None:
        """Convert a dummy frame, so that loading the kernels does not delay the first scan."""
        self.extract_channel(self.unpack_pixels(np.frombuffer(bytes(32), np.uint8), 4, 4), "green")
