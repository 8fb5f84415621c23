"""Scenes, which render a frame for any light at any step of a scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.device_settings import Devices
from ridgelight_acquisition.optics import Optics
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK
from ridgelight_core.array_types import BoolArray, Float64Array
from ridgelight_sim.environment import Background, ImagingDefects
from ridgelight_sim.rendering.background import (
    BLACK_BACKGROUND,
    compute_cast_shadow,
    create_background_geometry,
)
from ridgelight_sim.rendering.camera import compute_frame_shape, get_camera_geometry
from ridgelight_sim.rendering.height_field import FloatArray, HeightField, Pose
from ridgelight_sim.rendering.imaging_defects import compute_pixel_gains, compute_window_shadow
from ridgelight_sim.rendering.rasterizer import (
    ALBEDO,
    COVERAGE,
    EMISSION,
    NORMAL,
    POSITION,
    GeometryBuffer,
    rasterize_surface,
)
from ridgelight_sim.rendering.sensor import simulate_readout
from ridgelight_sim.rendering.shading import shade_ambient, shade_led
from ridgelight_sim.rng import create_rng

# Plausible choices, not measurements.
_FRAME_RATE_HZ = 60
_FLICKER_CYCLES_PER_FRAME = 100 / _FRAME_RATE_HZ
_LENS_BLUR_PX = 0.4
_MOTION_BLUR_SAMPLE_COUNT = 32


class Scene(Protocol):
    """A source of frames for the simulated camera."""

    def render_frame(self, light_index: int, step_index: int) -> NDArray[np.uint16]:
        """Return the (H, W) counts under a light, or ``DARK``, at a step of a scan."""


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The true surface of a scene. Outside `mask`, the normal is +z and the depth is 0.

    Attributes
    ----------
    normals : (H, W, 3) ndarray
        Unit normals; x points right, y up and z towards the camera.
    depth : (H, W) ndarray
        Distance along the optical axis, in mm.
    albedo : (H, W) ndarray
        Diffuse reflectance.
    mask : (H, W) ndarray of bool
        Pixels that the subject covers completely.
    landmarks : dict
        (column, row) of ``palm_centre``, ``wrist``, ``valley_0`` (beside the forefinger) to
        ``valley_2``, and each digit's ``_base``, ``_joint`` and ``_tip``.
    """

    normals: FloatArray
    depth: FloatArray
    albedo: FloatArray
    mask: BoolArray
    landmarks: dict[str, tuple[float, float]]


class HeightFieldScene:
    """A posed height field in front of a background.

    Tremor is a rigid 2D transform of the shaded image. With a velocity, the geometry is rasterized
    at every step.

    Parameters
    ----------
    rig : Rig
        A rig with near lights.
    surface : HeightField or None
        The subject; None for an empty scene.
    pose : Pose, optional
        By default, frontal at the working distance.
    ambient, flicker, tremor_px, defocus_px, exposure : float
        As in `Presentation`.
    velocity_mm_s, angular_velocity_deg_s, background, defects
        As in `Presentation`.
    seed : object
        Seed of the tremor, the ambient light and the noise sequence. Each frame has new noise.
    band_surfaces : mapping of str to HeightField, optional
        The subject under the lights of a band, if its reflectance differs from that of `surface`.
    """

    def __init__(
        self,
        rig: Rig,
        surface: HeightField | None,
        pose: Pose | None = None,
        *,
        ambient: float = 0.0,
        flicker: float = 0.0,
        tremor_px: float = 0.0,
        defocus_px: float = 0.0,
        exposure: float = 1.0,
        velocity_mm_s: tuple[float, float, float] = (0.0, 0.0, 0.0),
        angular_velocity_deg_s: tuple[float, float, float] = (0.0, 0.0, 0.0),
        background: Background | None = None,
        defects: ImagingDefects | None = None,
        seed: object = 0,
        band_surfaces: Mapping[str, HeightField] | None = None,
    ) -> None:
        camera, working_distance_mm = get_camera_geometry(rig)
        self.rig, self._camera, self._shape = rig, camera, compute_frame_shape(camera)
        self._ambient, self._flicker, self._exposure = ambient, flicker, exposure
        self._noise_rng, ambient_rng = create_rng("noise", seed), create_rng("room", seed)
        self._mains_phase = ambient_rng.uniform(0, 2 * np.pi)
        # A secondary band extends the trajectory without changing its first steps.
        tremor_rng = create_rng("tremor", seed)
        path = _sample_tremor(tremor_rng, tremor_px, len(rig.primary_indices) + 1)
        extension = _sample_tremor(tremor_rng, tremor_px, len(rig.secondary_indices) + 1)
        self._trajectory = np.vstack([path, path[-1] + extension[1:]])
        self._background = background or BLACK_BACKGROUND
        self._background_geometry = create_background_geometry(
            self._background, camera, working_distance_mm
        )
        self._defects, self._pixel_gains = defects, defects and compute_pixel_gains(defects, rig)
        self._velocities = np.array([velocity_mm_s, np.radians(angular_velocity_deg_s)])
        self._surface, self._band_surfaces = surface, band_surfaces or {}
        self._pose = pose = pose or Pose.from_angles(working_distance_mm)
        focus_error = abs(1 / pose.translation[2] + 1 / working_distance_mm)
        aperture_mm = (rig.optics or Optics()).aperture_mm
        blur_sigmas = _LENS_BLUR_PX, defocus_px, camera.fx * aperture_mm * focus_error / 4
        self._blur_px = float(np.linalg.norm(blur_sigmas))
        self._margin = int(1.5 * abs(path[:, :2]).max() + 3 * self._blur_px) + 2
        direction = np.array([*ambient_rng.uniform(-0.7, 0.7, 2), 0.7])
        self._ambient_direction = direction / np.linalg.norm(direction)
        self._static_layers: dict[HeightField, tuple[GeometryBuffer, FloatArray]] = {}

    def compute_motion(self, step_index: int) -> Float64Array:
        """Return the 2 x 3 transform of (column, row) by tremor, from step 0 to `step_index`."""
        shift_x, shift_y, angle_deg = self._trajectory[step_index % len(self._trajectory)]
        matrix = cv2.getRotationMatrix2D((self._camera.cx, self._camera.cy), angle_deg, 1)
        return matrix + np.array([[0, 0, shift_x], [0, 0, shift_y]])

    def render_frame(self, light_index: int, step_index: int) -> NDArray[np.uint16]:
        """Return the (H, W) counts under a light, or ``DARK``, at a step of a scan."""
        phase = 2 * np.pi * _FLICKER_CYCLES_PER_FRAME * step_index + self._mains_phase
        ambient = float(self._ambient * (1 + self._flicker * np.sin(phase)))
        image = cv2.resize(
            self._shade_background(light_index, step_index, ambient) * self._exposure,
            self._shape[::-1],
        )
        if layers := self._rasterize_subject(step_index, light_index):
            geometry, ambient_image = layers
            coverage = geometry.planes[COVERAGE]
            subject = cv2.scaleAdd(ambient_image, ambient, geometry.planes[EMISSION] * coverage)
            if light_index != DARK:
                subject += self._attenuate_light(
                    shade_led(geometry, self.rig, light_index), geometry, light_index
                )
            window, warped = self._warp_to_frame(geometry, step_index, subject, coverage)
            if self._velocities.any():
                warped = [cv2.filter2D(plane, -1, self._create_blur_kernel()) for plane in warped]
            subject, coverage = (cv2.GaussianBlur(plane, (0, 0), self._blur_px) for plane in warped)
            image[window] += self._exposure * subject - coverage * image[window]
        if self._pixel_gains is not None:
            image *= self._pixel_gains
        return simulate_readout(image, self.rig, self._noise_rng)

    def truth(self, step: int = 0) -> GroundTruth:
        """Return the ground truth at the index `step` of a scan."""
        planes = np.zeros((6, *self._shape), np.float32)
        landmarks = {}
        if layers := self._rasterize_subject(step, DARK):
            geometry, _ = layers
            indices = [NORMAL, NORMAL + 1, NORMAL + 2, POSITION + 2, ALBEDO, COVERAGE]
            window, warped = self._warp_to_frame(geometry, step, *geometry.planes[indices])
            planes[:, *window] = warped
            for name, point in geometry.landmarks.items():
                column, row = (self.compute_motion(step) @ [*point, 1]).tolist()
                landmarks[name] = column, row
        mask = planes[5] > 1 - 1e-6
        planes *= mask
        planes[2, ~mask] = 1
        normals = cv2.merge(list(planes[:3] / np.linalg.norm(planes[:3], axis=0)))
        return GroundTruth(normals, -planes[3], planes[4], mask, landmarks)

    def _compute_pose(self, step_index: int) -> Pose:
        translation, rotation_vector = self._velocities * step_index / _FRAME_RATE_HZ
        rotation = cv2.Rodrigues(rotation_vector)[0] @ self._pose.rotation
        return Pose(rotation, self._pose.translation + translation)

    def _rasterize_subject(
        self, step_index: int, light_index: int
    ) -> tuple[GeometryBuffer, FloatArray] | None:
        """Return the subject's geometry, and its brightness under unit ambient light."""
        if self._surface is None:
            return None
        band = "" if light_index == DARK else self.rig.lights[light_index].band
        surface = self._band_surfaces.get(band, self._surface)
        if layers := self._static_layers.get(surface):
            return layers
        geometry = rasterize_surface(
            surface, self._compute_pose(step_index), self._camera, self._shape, self._margin
        )
        if surface is self._surface:
            layers = geometry, shade_ambient(geometry, self._ambient_direction)
        else:  # The band of an LED does not change the ambient light.
            primary_layers = self._rasterize_subject(step_index, DARK)
            layers = primary_layers and (geometry, primary_layers[1])
        if layers and not self._velocities.any():
            self._static_layers[surface] = layers
        return layers

    def _shade_background(self, light_index: int, step_index: int, ambient: float) -> FloatArray:
        geometry = self._background_geometry
        image = ambient * geometry.planes[ALBEDO]
        if light_index == DARK:
            return image
        direct = shade_led(geometry, self.rig, light_index, cast_shadows=False)
        if self._surface and self._background.cast_shadows:
            position = self.rig.get_light_positions()[light_index]
            pose = self._compute_pose(step_index)
            direct *= compute_cast_shadow(geometry, position, self._surface, pose)
        return image + self._attenuate_light(direct, geometry, light_index)

    def _attenuate_light(
        self, image: FloatArray, geometry: GeometryBuffer, light_index: int
    ) -> FloatArray:
        """Multiply the `image` of `geometry` by the shadow of the dirt on the window."""
        if not (self._defects and self._defects.window_dirt):
            return image
        position = self.rig.get_light_positions()[light_index]
        return image * compute_window_shadow(self._defects, self.rig, geometry, position)

    def _create_blur_kernel(self) -> FloatArray:
        """Return the line that the subject's origin traces in the image during one exposure."""
        exposure_s = (self.rig.devices or Devices()).camera.exposure_us / 1e6
        path_mm = self._velocities[0, :2] * [1, -1] * exposure_s
        path_px = path_mm * self._camera.fx / -self._pose.translation[2]
        radius = int(abs(path_px).max() / 2) + 1
        samples = np.outer(path_px, np.linspace(-0.5, 0.5, _MOTION_BLUR_SAMPLE_COUNT))
        columns, rows = np.maximum(1 - abs(samples[..., None] - np.arange(-radius, radius + 1)), 0)
        return np.asarray(rows.T @ columns / _MOTION_BLUR_SAMPLE_COUNT, np.float32)

    def _warp_to_frame(
        self, geometry: GeometryBuffer, step_index: int, *images: FloatArray
    ) -> tuple[tuple[slice, slice], list[FloatArray]]:
        """Return a window of the frame, and `images` warped into it by the tremor."""
        corner, shape = np.array([geometry.top, geometry.left]), images[0].shape
        top, left = np.clip(corner - self._margin, 0, np.subtract(self._shape, 1)).tolist()
        bottom, right = np.clip(corner + shape + self._margin, 1, self._shape).tolist()
        matrix = self.compute_motion(step_index)
        matrix[:, 2] += matrix[:, :2] @ corner[::-1] - [left, top]
        warped = [cv2.warpAffine(image, matrix, (right - left, bottom - top)) for image in images]
        return (slice(top, bottom), slice(left, right)), warped


def _sample_tremor(rng: np.random.Generator, step_px: float, step_count: int) -> Float64Array:
    """Return (x, y, degrees) per step of a correlated random walk with a constant step length."""
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.9, step_count - 1))
    rotation = 0.02 * (rng.normal() + rng.standard_normal(step_count - 1)) / 2**0.5
    increments = step_px * np.stack([np.cos(heading), np.sin(heading), rotation], axis=1)
    return np.vstack([np.zeros(3), np.cumsum(increments, axis=0)])
