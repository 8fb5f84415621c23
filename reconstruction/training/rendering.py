"""Rendering of training examples: random lights, materials, shadows, interreflection and noise.

The literals define the training distribution: changing one changes the trained weights.
"""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array
from ridgelight_reconstruction.normal_network.features import (
    SLOT_COUNT,
    encode_features,
    sample_light_subset,
    sort_by_azimuth,
)
from training.shapes import AZIMUTH_COUNT, IMAGE_SIDE, Shape, generate_noise, sample_log_uniform

CROP_SIDE = 40


def sample_lights(rng: np.random.Generator) -> Float32Array:
    """Return (8, 3) directions in slot order from a ring, a panel's border, a panel or a dome."""
    variant = rng.random()
    light_count = SLOT_COUNT if rng.random() < 0.85 else rng.integers(3, SLOT_COUNT)
    stretch = np.exp(rng.normal(0, 0.2, 2) * (rng.random() < 0.7))
    if variant < 0.6:
        azimuths = (
            np.arange(light_count) + rng.random() + rng.normal(0, 0.2 * rng.random(), light_count)
        ) / light_count
        positions = np.column_stack([np.cos(2 * np.pi * azimuths), np.sin(2 * np.pi * azimuths)])
        positions /= abs(positions).max(1, keepdims=True) ** (rng.random() * (variant < 0.3))
        positions *= np.exp(rng.normal(0, 0.15 * rng.random(), (light_count, 1)))
        positions *= np.clip(0.62 * np.exp(rng.normal(0, 0.35)), 0.2, 1.8)
    elif variant < 0.88:
        positions = rng.uniform(-1, 1, (rng.choice([12, 48, 96]), 2)) * rng.uniform(0.4, 0.9)
    else:
        positions = rng.normal(0, rng.uniform(0.3, 1.2), (rng.choice([light_count, 12, 48]), 2))
    positions = positions * stretch + rng.normal(0, rng.choice([0.02, 0.02, 0.15]), 2)
    lights = np.column_stack([positions, np.ones(len(positions))])
    lights /= np.linalg.norm(lights, axis=1, keepdims=True)
    return lights[
        sample_light_subset(lights, rng) if len(lights) > SLOT_COUNT else sort_by_azimuth(lights)
    ].astype("f")


def sample_material(rng: np.random.Generator) -> list[float]:
    """Return the nine coefficients of a random BRDF.

    They are the albedo; weight, roughness and tail of the narrow lobe; weight and roughness of the
    broad lobe; the Fresnel gain; and the grazing and retroreflective diffuse terms.
    """
    variant = rng.random()
    if variant < 0.25:  # Metal and metallic paint.
        diffuse = sample_log_uniform(rng, 0.01, 0.3)
        narrow_weight = rng.uniform(0.05, 0.6)
        broad_weight = rng.uniform(0, 0.3)
        roughness, fresnel = sample_log_uniform(rng, 0.1, 0.5), rng.uniform(0, 0.5)
    else:
        diffuse = sample_log_uniform(rng, 0.05 if variant < 0.5 else 0.25, 0.9)
        fresnel = rng.random()
        narrow_weight = sample_log_uniform(rng, 0.005, 0.1)
        broad_weight = rng.uniform(0, 0.08) * rng.random()
        roughness = sample_log_uniform(rng, 0.03, 0.5)
        if variant > 0.92:
            narrow_weight = broad_weight = fresnel = 0.0
    lobe_weights = [
        narrow_weight,
        roughness,
        rng.uniform(0, 1) ** 2,
        broad_weight,
        rng.uniform(0.25, 0.7),
    ]
    return [
        diffuse,
        *lobe_weights,
        fresnel,
        rng.uniform(-0.5, 0.3) * rng.random(),
        0.5 * rng.random() ** 4,
    ]


def render_example(shape: Shape, rng: np.random.Generator) -> tuple[Float32Array, Float32Array]:
    """Render a random crop of `shape`; return its features and true normals (zero outside it)."""
    corners = rng.integers(0, IMAGE_SIDE - CROP_SIDE + 1, (2, 2))
    top, left = max(
        corners,
        key=lambda corner: shape.mask[corner[0] + CROP_SIDE // 2, corner[1] + CROP_SIDE // 2],
    )
    crop = np.s_[top : top + CROP_SIDE, left : left + CROP_SIDE]
    lights = sample_lights(rng)
    source_slots = (lights[:, None] == lights).all(2).argmax(1)
    true_lights = lights + rng.normal(0, 0.015 * rng.random(), lights.shape)
    true_lights = (true_lights / np.linalg.norm(true_lights, axis=1, keepdims=True)).astype(
        np.float32
    )

    materials = np.array([sample_material(rng), sample_material(rng)], np.float32)
    material_index = generate_noise(rng, sample_log_uniform(rng, 8, 60)) > (
        rng.normal() if rng.random() < 0.4 else 9
    )
    albedo_texture = np.exp(
        0.5 * rng.random() ** 2 * generate_noise(rng, sample_log_uniform(rng, 1.5, 30))
    )
    specular_texture = np.exp(
        0.3 * rng.random() ** 3 * generate_noise(rng, sample_log_uniform(rng, 1, 6))
    )
    interreflection_gain = rng.uniform(0.6, 2.2) if rng.random() < 0.9 else 0.0
    penumbra_rad = sample_log_uniform(rng, 0.015, 0.08)
    images = _render_images(
        *shape,
        true_lights,
        materials,
        material_index,
        albedo_texture,
        specular_texture,
        interreflection_gain,
        penumbra_rad,
        top,
        left,
    )

    mask = shape.mask[crop]
    images /= images[mask].mean() + 1e-6 if mask.any() else 1
    if rng.random() < 0.25:  # Subsurface scattering or lens flare.
        images += (
            0.3 * rng.random() * (cv2.GaussianBlur(images, (0, 0), rng.uniform(1, 4)) - images)
        )
    images = cv2.GaussianBlur(images, (3, 3), rng.uniform(0.2, 0.65))
    # Ambient light, and interreflection from surfaces out of view.
    ambient = sample_log_uniform(rng, 0.001, 0.06) * np.exp(
        rng.normal(0, 0.5 * rng.random(), SLOT_COUNT)
    )
    images += (ambient * (0.5 + 0.5 * images.mean(2, keepdims=True))).astype(np.float32)
    images *= np.exp(rng.normal(0, sample_log_uniform(rng, 0.004, 0.05), SLOT_COUNT)).astype(
        np.float32
    )
    noise_std = sample_log_uniform(rng, 0.002, 0.03) * np.sqrt(
        np.maximum(images, 0) + 0.3 * rng.random()
    )
    images += noise_std * rng.standard_normal(images.shape, np.float32)
    white_level = (sample_log_uniform(rng, 2, 60) * np.exp(rng.normal(0, 0.25, SLOT_COUNT))).astype(
        np.float32
    )
    clipped = images >= white_level
    images = np.minimum(images, white_level) * sample_log_uniform(rng, 0.4, 2)
    pixel_lights = np.broadcast_to(lights, (CROP_SIDE, CROP_SIDE, SLOT_COUNT, 3))
    features = encode_features(
        images[..., source_slots], clipped[..., source_slots], pixel_lights, mask
    )
    return features, shape.normals[crop] * mask[..., None]


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _compute_radiance(
    material: Float32Array,
    albedo_texture: float,
    specular_gain: float,
    blur: float,
    nl: float,
    nv: float,
    lv: float,
) -> float:
    """Return the radiance under unit irradiance, from the cosines of normal, light and view."""
    nl, nv = max(nl, 1e-4), max(nv, 0.02)
    lh2 = max(0.5 + 0.5 * lv, 1e-3)
    nh2 = min((nl + nv) ** 2 / (4 * lh2), 1.0)
    grazing = (1 - nl) ** 3 + (1 - nv) ** 3
    retroreflection = material[8] * (max(lv - nl * nv, 0) / max(nl, nv) - 0.3)
    diffuse = (
        min(material[0] * albedo_texture, 1)
        * nl
        * max(1 + material[7] * grazing + retroreflection, 0.1)
    )
    specular = 0.0
    for lobe in (1, 4):
        width = material[lobe + 1] ** 2 + blur
        spread = nh2 * (width - 1) + 1
        density = width / spread**2
        if lobe == 1:  # Interpolates from the GGX tail toward the shorter Beckmann tail.
            density *= (1 + 1.5 * material[3]) / (1 + material[3] * (spread / width - 1) ** 2)
        k = 0.5 * material[lobe + 1]
        specular += material[lobe] * density * nl / (4 * (nl + k - nl * k) * (nv + k - nv * k))
    return diffuse + specular_gain * specular * (1 + 10 * material[6] * (1 - lh2) ** 5)


@njit(cache=True, fastmath=True, error_model="numpy")
def _render_images(
    height: Float32Array,
    normals: Float32Array,
    mask: NDArray[np.bool_],
    horizon: Float32Array,
    occluder_index: NDArray[np.int16],
    form_factor: Float32Array,
    lights: Float32Array,
    materials: Float32Array,
    material_index: NDArray[np.bool_],
    albedo_texture: Float32Array,
    specular_texture: Float32Array,
    interreflection_gain: float,
    penumbra_rad: float,
    top: int,
    left: int,
) -> Float32Array:
    lx, ly, lz = lights[:, 0].copy(), lights[:, 1].copy(), lights[:, 2].copy()
    visibility = np.empty((IMAGE_SIDE, IMAGE_SIDE, SLOT_COUNT), np.float32)
    for i in range(SLOT_COUNT):
        azimuth_position = (np.arctan2(ly[i], lx[i]) / (2 * np.pi) + 1) * AZIMUTH_COUNT
        first = int(azimuth_position) % AZIMUTH_COUNT
        second = (int(azimuth_position) + 1) % AZIMUTH_COUNT
        fraction = azimuth_position % 1
        elevation = np.arcsin(min(lz[i], 1))
        for r in range(IMAGE_SIDE):
            for c in range(IMAGE_SIDE):
                horizon_angle = (1 - fraction) * horizon[r, c, first] + fraction * horizon[
                    r, c, second
                ]
                visibility[r, c, i] = min(max((elevation - horizon_angle) / penumbra_rad + 1, 0), 1)
    images = np.zeros((CROP_SIDE, CROP_SIDE, SLOT_COUNT), np.float32)
    for r in range(top, top + CROP_SIDE):
        for c in range(left, left + CROP_SIDE):
            if not mask[r, c]:
                continue
            out, material = images[r - top, c - left], materials[int(material_index[r, c])]
            x, y, z = normals[r, c, 0], normals[r, c, 1], normals[r, c, 2]
            for i in range(SLOT_COUNT):
                nl = x * lx[i] + y * ly[i] + z * lz[i]
                out[i] = visibility[r, c, i] * _compute_radiance(
                    material, albedo_texture[r, c], specular_texture[r, c], 0, nl, z, lz[i]
                )
            for azimuth in range(AZIMUTH_COUNT):
                if form_factor[r, c, azimuth] < 0.002:
                    continue
                r2, c2 = divmod(occluder_index[r, c, azimuth], IMAGE_SIDE)
                dx, dy, dz = c2 - c, r - r2, height[r2, c2] - height[r, c]
                distance = np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-6
                dx, dy, dz = dx / distance, dy / distance, dz / distance
                nd = max(x * dx + y * dy + z * dz, 0.1)
                gain = _compute_radiance(material, albedo_texture[r, c], 1, 0.06, nd, z, dz) / nd
                gain *= interreflection_gain * form_factor[r, c, azimuth]
                occluder_material = materials[int(material_index[r2, c2])]
                x2, y2, z2 = normals[r2, c2, 0], normals[r2, c2, 1], normals[r2, c2, 2]
                occluder_cosine = max(-(x2 * dx + y2 * dy + z2 * dz), 0.2)
                for i in range(SLOT_COUNT):
                    nl = x2 * lx[i] + y2 * ly[i] + z2 * lz[i]
                    lv = -(dx * lx[i] + dy * ly[i] + dz * lz[i])
                    radiance = _compute_radiance(
                        occluder_material, albedo_texture[r2, c2], 1, 0.04, nl, occluder_cosine, lv
                    )
                    # The constant approximates higher-order interreflection.
                    out[i] += gain * (
                        visibility[r2, c2, i] * radiance + 0.1 * occluder_material[0] ** 2
                    )
    return images
