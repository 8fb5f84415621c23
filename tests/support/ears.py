"""Simulated range images of ears, with sensor noise, head pose and hair."""

import cv2
import numpy as np

from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import TRAITS
from ridgelight_sim.synthetic_roi import cut_depth


def simulate_clean_ear(person: int, visit: int) -> Roi:
    """Return a frontal, unoccluded ear."""
    return Roi.from_depth(cut_depth("ear", person, visit), "ear")


def simulate_degraded_ear(person: int, visit: int) -> Roi:
    """Return an ear with 0.3 mm of noise, yaw and pitch. Hair occludes the top of one in three."""
    rng = np.random.default_rng([person, visit])
    depth, pixel_mm = cut_depth("ear", person, visit), TRAITS["ear"].pixel_mm
    y, x = np.indices(depth.shape, np.float32)
    yaw, pitch = np.radians(rng.normal(0, [10, 5])).tolist()
    relief = (depth - depth.mean()) / pixel_mm
    map_x, map_y = x + yaw * relief + rng.normal(0, 2), y + pitch * relief + rng.normal(0, 2)
    depth = cv2.remap(depth, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    depth += pixel_mm * (yaw * (x - x.mean()) + pitch * (y - y.mean()))
    if rng.random() < 1 / 3:
        hair_mask = y < rng.uniform(10, 35) + rng.normal(0, 0.3) * (x - x.mean())
        depth = np.where(hair_mask, depth.min() + rng.normal(0, 0.5, depth.shape[1]), depth)
    return Roi.from_depth(depth + rng.normal(0, 0.3, depth.shape), "ear")
