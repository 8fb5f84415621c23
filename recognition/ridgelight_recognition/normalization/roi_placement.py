"""Placement of the palm and knuckle ROIs relative to the landmarks, in 2D and in 3D."""

from dataclasses import dataclass

import numpy as np

from ridgelight_core.array_types import Float64Array
from ridgelight_recognition.geometry2d import (
    compute_length,
    create_rectangle,
    get_perpendicular,
    normalize_vector,
)
from ridgelight_recognition.landmarks.hand import Hand
from ridgelight_recognition.landmarks.pip_joint import Joint
from ridgelight_recognition.normalization.plane import Plane, Projection, fit_plane
from ridgelight_reconstruction.surface import Surface


@dataclass(frozen=True)
class PlacementParameters:
    """Proportions of the ROIs. A change makes new ROIs incomparable with enrolled ones.

    The palm's side and offsets were fitted on real photographs. The other values are empirical.
    """

    # In spans, the distance between the outer valleys. A palm is about 1.95 spans wide.
    palm_side: float = 1.36
    palm_proximal_offset: float = 0.96
    palm_ulnar_offset: float = 0.08  # away from the thumb
    valley_depth: float = 0.18  # behind the plane of the palm
    palm_iteration_count: int = 2

    # In finger widths.
    knuckle_height: float = 0.85  # across the finger
    finger_axis_depth: float = 0.4  # behind the dorsal skin
    # About 1 - (thickness / width) ** 2 for an elliptical cross section.
    observable_roll_fraction: float = 0.4


PLACEMENT_PARAMETERS = PlacementParameters()


@dataclass(frozen=True, eq=False)
class Placement:
    """A rectangle in `plane`, whose (4, 3) corner `points` run clockwise from its top left."""

    points: Float64Array
    plane: Plane
    projection: Projection

    @property
    def corners(self) -> Float64Array:
        """The (4, 2) corners in the frame, as (column, row)."""
        return self.projection.project_points(self.points.T).T

    @property
    def width(self) -> float:
        """Length of the top side, in the unit of the surface's depth."""
        return float(np.linalg.norm(self.points[1] - self.points[0]))

    @property
    def frame_pixel_size(self) -> float:
        """Size of a frame pixel at the plane's distance, in the same unit."""
        return float(-self.plane.point[2] / self.projection.camera.fx)


def compute_palm_corners(
    valleys: Float64Array,
    is_thumb_right: bool,
    parameters: PlacementParameters = PLACEMENT_PARAMETERS,
) -> Float64Array:
    """Return the palm ROI's (4, 2) corners, clockwise from the top left with the fingers up.

    `valleys` is (3, 2), left to right, in any fronto-parallel view whose second axis points down.
    """
    right = valleys[2] - valleys[0]
    up, base = get_perpendicular(right), (valleys[0] + valleys[2]) / 2
    lateral_offset = parameters.palm_ulnar_offset * (-1 if is_thumb_right else 1)
    center = base - parameters.palm_proximal_offset * up + lateral_offset * right
    return create_rectangle(center, parameters.palm_side * right, parameters.palm_side * up)


def compute_knuckle_corners(
    joint: Joint, roi_shape: tuple[int, int], parameters: PlacementParameters = PLACEMENT_PARAMETERS
) -> Float64Array:
    """Return the knuckle ROI's (4, 2) corners, clockwise from the top left with the tip right."""
    row_count, column_count = roi_shape
    side = parameters.knuckle_height * joint.width * joint.direction
    return create_rectangle(joint.center, side * column_count / row_count, get_perpendicular(side))


def place_palm(
    hand: Hand,
    surface: Surface,
    projection: Projection,
    parameters: PlacementParameters = PLACEMENT_PARAMETERS,
) -> Placement | None:
    """Alternate between fitting the palm's plane and placing the ROI in it.

    Return None if `surface` has no valid pixel in the ROI.
    """
    corners, placement = compute_palm_corners(hand.valleys, hand.is_thumb_right, parameters), None
    for _ in range(parameters.palm_iteration_count):
        if (plane := fit_plane(surface, projection, corners)) is None:
            return None
        left, _, right = plane.intersect_rays(projection, hand.valleys)
        valley_depth = parameters.valley_depth * compute_length(right - left)
        valleys = plane.intersect_rays(projection, hand.valleys, valley_depth)
        plane_corners = compute_palm_corners(valleys, hand.is_thumb_right, parameters)
        placement = Placement(plane.convert_to_3d(plane_corners), plane, projection)
        corners = placement.corners
    return placement


def place_knuckle(
    joint: Joint,
    hand: Hand | None,
    roi_shape: tuple[int, int],
    surface: Surface,
    projection: Projection,
    parameters: PlacementParameters = PLACEMENT_PARAMETERS,
) -> Placement | None:
    """Place the ROI in the plane that is tangent to the back of the finger at `joint`.

    Return None if `surface` has no valid pixel in the ROI.
    """
    plane = fit_plane(surface, projection, compute_knuckle_corners(joint, roi_shape, parameters))
    if plane is None:
        return None
    dorsal_plane = None
    if hand:
        dorsal_corners = compute_palm_corners(hand.valleys, hand.is_thumb_right, parameters)
        dorsal_plane = fit_plane(surface, projection, dorsal_corners)
    plane = _correct_roll(plane, joint, dorsal_plane, projection, parameters)
    axial_offset = joint.direction * joint.width / 2
    lateral_offset = get_perpendicular(axial_offset)
    offsets = np.array([np.zeros(2), axial_offset, -axial_offset, lateral_offset, -lateral_offset])
    center, distal, proximal, left, right = plane.intersect_rays(projection, joint.center + offsets)
    direction = normalize_vector(distal - proximal)
    lateral = get_perpendicular(direction)
    width = float((left - right) @ lateral)
    # The wrinkles lie on the skin, but the silhouette's centerline lies on the finger's axis.
    axis_depth = parameters.finger_axis_depth * width
    (axis_point,) = plane.intersect_rays(projection, joint.center[None], axis_depth)
    rectified_joint = Joint(center + lateral * ((axis_point - center) @ lateral), direction, width)
    plane_corners = compute_knuckle_corners(rectified_joint, roi_shape, parameters)
    return Placement(plane.convert_to_3d(plane_corners), plane, projection)


def _correct_roll(
    plane: Plane,
    joint: Joint,
    dorsal_plane: Plane | None,
    projection: Projection,
    parameters: PlacementParameters,
) -> Plane:
    """Take the roll about the finger's axis from the back of the hand, or else extrapolate it."""
    axis_pixels = joint.center + np.outer([-1, 1], joint.direction)
    proximal, distal = plane.convert_to_3d(plane.intersect_rays(projection, axis_pixels))
    axis = (distal - proximal) / np.linalg.norm(distal - proximal)
    if dorsal_plane:
        normal = dorsal_plane.normal
    else:
        # A finger is nearly cylindrical, so its mean normal shows only part of its roll.
        to_camera = -plane.point / np.linalg.norm(plane.point)
        normal = to_camera + (plane.normal - to_camera) / parameters.observable_roll_fraction
    normal = normal - axis * (normal @ axis)
    return Plane(plane.point, normal / np.linalg.norm(normal))
