"""Deferred shading of a geometry buffer under one LED or under ambient light.

Brightness is a fraction of the white level. An LED of intensity P at distance d gives the
irradiance ``P * cos(off-axis angle) ** beam_exponent / d ** 2``. The reflectance is the sum of a
Lambertian term on the diffuse normal, a GGX lobe (Walter et al., 2007) with Schlick's Fresnel
approximation on the geometric normal, and a small interreflection term.
"""

import math

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_acquisition.rig import Rig
from ridgelight_sim.rendering.camera import get_camera_geometry
from ridgelight_sim.rendering.height_field import FloatArray
from ridgelight_sim.rendering.radiometry import compute_radiometry
from ridgelight_sim.rendering.rasterizer import (
    ALBEDO,
    COVERAGE,
    DIFFUSE_NORMAL,
    NORMAL,
    POSITION,
    SPECULAR,
    GeometryBuffer,
)

# Plausible choices, not measurements.
_SHADOW_PIXEL_MM = 0.9
_OCCLUDER_THICKNESS_MM = 25.0
_INTERREFLECTION_GAIN = 0.12


def shade_led(
    geometry: GeometryBuffer, rig: Rig, light_index: int, cast_shadows: bool = True
) -> FloatArray:
    """Return the (height, width) brightness under one LED, premultiplied by the coverage."""
    camera, working_distance_mm = get_camera_geometry(rig)
    positions, led = rig.get_light_positions(), rig.lights[light_index]
    light_parameters = np.r_[
        positions[light_index],
        rig.compute_light_axes()[light_index],
        compute_radiometry(rig).led_power * led.intensity,
    ]
    height, width = geometry.planes.shape[1:]
    if cast_shadows:
        step = max(1, round(_SHADOW_PIXEL_MM * camera.fx / working_distance_mm))
        points = np.ascontiguousarray(geometry.planes[POSITION : POSITION + 3, ::step, ::step])
        visibility = _compute_light_visibility(
            points, positions[light_index], camera.fx / step, camera.fy / step
        )
        pixel_to_shadow_map = np.array([[1 / step, 0, 0], [0, 1 / step, 0]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        image = cv2.warpAffine(
            visibility, pixel_to_shadow_map, (width, height), None, flags, cv2.BORDER_REPLICATE
        )
    else:
        image = np.ones((height, width), np.float32)
    _evaluate_reflectance(
        geometry.planes,
        light_parameters.astype(np.float32),
        led.beam_exponent,
        geometry.roughness,
        image,
    )
    return image


def shade_ambient(geometry: GeometryBuffer, direction: NDArray[np.float64]) -> FloatArray:
    """Return the (height, width) brightness under unit ambient light, peaking at `direction`."""
    diffuse_cosine = np.einsum(
        "k,kij->ij", direction.astype(np.float32), geometry.planes[DIFFUSE_NORMAL:ALBEDO]
    )
    return (
        geometry.planes[ALBEDO] * (0.65 + 0.35 * diffuse_cosine) + geometry.planes[SPECULAR]
    ) * geometry.planes[COVERAGE]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _evaluate_reflectance(
    planes: FloatArray,
    light_parameters: FloatArray,
    exponent: float,
    roughness: float,
    image: FloatArray,
) -> None:
    """Overwrite `image`, which contains the visibility of the LED, with the brightness."""
    one, zero, epsilon = np.float32(1), np.float32(0), np.float32(1e-4)
    half = np.float32(0.5)
    alpha2 = np.float32(roughness**2)
    interreflection_gain = np.float32(_INTERREFLECTION_GAIN)
    width = image.shape[1]
    beam, radiance = np.empty(width, np.float32), np.empty(width, np.float32)
    light_x, light_y, light_z, axis_x, axis_y, axis_z, intensity = light_parameters
    for row in range(image.shape[0]):
        for column in range(width):
            x = planes[POSITION, row, column]
            y = planes[POSITION + 1, row, column]
            z = planes[POSITION + 2, row, column]
            lx, ly, lz = light_x - x, light_y - y, light_z - z
            inverse_distance = one / math.sqrt(lx * lx + ly * ly + lz * lz)
            lx, ly, lz = lx * inverse_distance, ly * inverse_distance, lz * inverse_distance
            view_scale = -one / math.sqrt(x * x + y * y + z * z)
            vx, vy, vz = x * view_scale, y * view_scale, z * view_scale
            beam[column] = max(zero, -(lx * axis_x + ly * axis_y + lz * axis_z))

            nx, ny = planes[NORMAL, row, column], planes[NORMAL + 1, row, column]
            nz = planes[NORMAL + 2, row, column]
            nl = max(zero, nx * lx + ny * ly + nz * lz)
            nv = max(epsilon, nx * vx + ny * vy + nz * vz)
            vh = math.sqrt(max(epsilon, half + half * (lx * vx + ly * vy + lz * vz)))
            nh = min(one, half * (nl + nv) / vh)
            ggx_denominator = nh * nh * (alpha2 - one) + one
            masking = nl + math.sqrt(alpha2 + (one - alpha2) * nl * nl)
            masking *= nv + math.sqrt(alpha2 + (one - alpha2) * nv * nv)
            grazing = (one - vh) * (one - vh)
            normal_reflectance = planes[SPECULAR, row, column]
            grazing_gain = min(one, normal_reflectance * np.float32(30))
            fresnel = normal_reflectance + grazing_gain * grazing * grazing * (one - vh)
            specular = fresnel * alpha2 * nl / (ggx_denominator * ggx_denominator * masking)

            diffuse_cosine = (
                planes[DIFFUSE_NORMAL, row, column] * lx
                + planes[DIFFUSE_NORMAL + 1, row, column] * ly
            )
            diffuse_cosine = max(
                zero, diffuse_cosine + planes[DIFFUSE_NORMAL + 2, row, column] * lz
            )
            albedo = planes[ALBEDO, row, column]
            direct = image[row, column] * (albedo * diffuse_cosine + specular)
            interreflection = interreflection_gain * albedo * albedo * (one - nv)
            radiance[column] = (
                (direct + interreflection)
                * intensity
                * inverse_distance
                * inverse_distance
                * planes[COVERAGE, row, column]
            )
        if exponent != 1:
            for column in range(width):
                if radiance[column] > 0:
                    beam[column] = beam[column] ** np.float32(exponent)
        for column in range(width):
            image[row, column] = radiance[column] * beam[column]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_light_visibility(
    points: FloatArray, light_position: NDArray[np.float64], fx: float, fy: float
) -> FloatArray:
    """Return soft shadows by screen-space ray marching from each point towards the LED."""
    height, width = points.shape[1:]
    visibility = np.ones((height, width), np.float32)
    max_z = points[2].max()
    for row in range(height):
        for column in range(width):
            x, y, z = points[0, row, column], points[1, row, column], points[2, row, column]
            if z <= -1e4:
                continue
            dx, dy, dz = light_position[0] - x, light_position[1] - y, light_position[2] - z
            scale = 1 / math.sqrt(dx * dx + dy * dy + dz * dz)
            dx, dy, dz = dx * scale, dy * scale, dz * scale
            ray_length, visible_fraction = 2.0, 1.0
            while ray_length < 60 and z + ray_length * dz < min(max_z, -1.0):
                depth = -z - ray_length * dz
                c = column + 0.5 + fx * ((x + ray_length * dx) / depth + x / z)
                r = row + 0.5 - fy * ((y + ray_length * dy) / depth + y / z)
                if not (0 <= r < height and 0 <= c < width):
                    break
                occluder_height = points[2, int(r), int(c)] + depth
                if occluder_height < _OCCLUDER_THICKNESS_MM:
                    visible_fraction = min(
                        visible_fraction, 1 - occluder_height / (0.8 + 0.08 * ray_length)
                    )
                ray_length *= 1.4
            visibility[row, column] = max(0.0, visible_fraction)
    return visibility
