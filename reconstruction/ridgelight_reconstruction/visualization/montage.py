"""A contact sheet: captioned images in a grid."""

from collections.abc import Mapping

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array, UInt8Array
from ridgelight_core.image_io import encode_image
from ridgelight_reconstruction.visualization import rendering

_TILE_SIZE_PX = 480
_PREVIEW_TILE_SIZE_PX = 256
_GAP_PX = 10
_CAPTION_HEIGHT_PX = 28
_CAPTION_BASELINE_PX = 9
_FONT_SCALE = 0.55
_TEXT_COLOR = (30, 36, 48)
_BACKGROUND_GRAY = 245


def encode_preview(
    normals: Float32Array,
    depth: Float32Array,
    albedo: Float32Array | None,
    mask: BoolArray | None,
    depth_unit: str,
) -> bytes:
    """Return a PNG of the maps of a surface or an ROI, for a notebook."""
    low, high = rendering.compute_display_range(depth, mask)
    images = {
        "relief": rendering.render_relief_image(normals, mask),
        "normals": rendering.render_normal_image(normals, mask),
        f"depth, range {high - low:.3g} {depth_unit}": rendering.render_depth_image(depth, mask),
    }
    if albedo is not None:
        images["albedo"] = rendering.render_albedo_image(albedo, mask)
    return encode_image(render_contact_sheet(images, _PREVIEW_TILE_SIZE_PX))


def render_contact_sheet(
    images: Mapping[str, UInt8Array], tile_size_px: int = _TILE_SIZE_PX
) -> UInt8Array:
    """Arrange `images`, which have one size and are keyed by caption, in one RGB image."""
    height, width = next(iter(images.values())).shape[:2]
    scale = tile_size_px / max(height, width)
    tile_width, tile_height = max(1, round(width * scale)), max(1, round(height * scale))
    column_count = 2 if len(images) == 4 else 3
    row_count = -(-len(images) // column_count)
    row_pitch, column_pitch = tile_height + _CAPTION_HEIGHT_PX + _GAP_PX, tile_size_px + _GAP_PX
    shape = row_count * row_pitch + _GAP_PX, column_count * column_pitch + _GAP_PX, 3
    sheet = np.full(shape, _BACKGROUND_GRAY, np.uint8)
    font = cv2.FONT_HERSHEY_SIMPLEX
    for index, (caption, image) in enumerate(images.items()):
        row, column = divmod(index, column_count)
        top, left = row * row_pitch + _GAP_PX + _CAPTION_HEIGHT_PX, column * column_pitch + _GAP_PX
        tile = cv2.resize(image, (tile_width, tile_height), interpolation=cv2.INTER_AREA)
        sheet[top : top + tile_height, left : left + tile_width] = np.atleast_3d(tile)
        origin = left, top - _CAPTION_BASELINE_PX
        cv2.putText(sheet, caption, origin, font, _FONT_SCALE, _TEXT_COLOR, 1, cv2.LINE_AA)
    return sheet
