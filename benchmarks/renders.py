"""Render the image on the simulator's page: ``python -m benchmarks.renders FILE.jpg``."""

import sys

import cv2
import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import stage
from ridgelight_sim.synthetic_roi import cut_depth

TILE_SIZE_PX = 360


def render_tile(rig_name: str, presentation: Presentation, light_index: int = 1) -> np.ndarray:
    frame = (
        stage(Rig.reference(rig_name), presentation).render_frame(light_index, 0)[:, 128:-128]
        / 4095
    )
    return cv2.resize(
        np.minimum(1.05 * frame, 1) ** 0.6,
        (TILE_SIZE_PX, TILE_SIZE_PX),
        interpolation=cv2.INTER_AREA,
    )


def render_ear_tile() -> np.ndarray:
    depth = cv2.resize(
        cut_depth("ear", 2), (TILE_SIZE_PX * 65 // 96, TILE_SIZE_PX), interpolation=cv2.INTER_CUBIC
    )
    margin_px = (TILE_SIZE_PX - depth.shape[1]) // 2
    normalized_height = (depth.max() - depth) / np.ptp(depth)
    return np.pad(
        normalized_height, ((0, 0), (margin_px, TILE_SIZE_PX - depth.shape[1] - margin_px))
    )


def main(output_path: str) -> None:
    top_row = [
        render_tile("palm", Presentation(0, 2, distance_mm=290)),
        render_tile(
            "palm", Presentation(5, 1, hand="left", distance_mm=270, ring=True, sleeve=True)
        ),
        render_tile("palm", Presentation(2, spread=0, tilt_deg=20, distance_mm=280)),
        render_tile("palm", Presentation(1, trait="knuckle", distance_mm=280)),
    ]
    bottom_row = [
        render_tile("knuckle", Presentation(1, trait="knuckle", offset_mm=(-15, 0)), light_index=0),
        render_tile("palm", Presentation(0, 2, kind="curved_print", cut_out=True)),
        render_tile("palm", Presentation(0, 2, kind="screen")),
        render_ear_tile(),
    ]
    image = (255 * np.block([top_row, bottom_row])).astype(np.uint8)
    cv2.imwrite(output_path, image, [cv2.IMWRITE_JPEG_QUALITY, 85])


if __name__ == "__main__":
    main(sys.argv[1])
