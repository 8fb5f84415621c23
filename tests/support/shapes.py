"""An analytic sphere and two bumps, and directories of Lambertian images of them."""

import numpy as np

from ridgelight_core.image_io import encode_image

_AZIMUTHS = np.arange(8) * np.pi / 4
LIGHTS = np.stack([np.cos(_AZIMUTHS), np.sin(_AZIMUTHS), 1.0 + 0.9 * (np.arange(8) % 2)], axis=1)
LIGHTS /= np.linalg.norm(LIGHTS, axis=1, keepdims=True)


_ROWS, _COLUMNS = np.indices((64, 64))
_BUMP_HEIGHTS = 12 * np.exp(-((_COLUMNS - 22) ** 2 + (_ROWS - 38) ** 2) / 190)
_BUMP_HEIGHTS += 6 * np.exp(-((_COLUMNS - 45) ** 2) / 110 - (_ROWS - 18) ** 2 / 45)
BUMP_NORMALS = np.dstack(
    [-np.gradient(_BUMP_HEIGHTS, axis=1), np.gradient(_BUMP_HEIGHTS, axis=0), np.ones((64, 64))]
)
BUMP_NORMALS /= np.linalg.norm(BUMP_NORMALS, axis=2, keepdims=True)


def create_ring_lights(light_count, elevation_deg=50):
    azimuths, elevation = (
        np.arange(light_count) * 2 * np.pi / light_count,
        np.radians(elevation_deg),
    )
    heights = np.full(light_count, np.tan(elevation))
    return np.column_stack([np.cos(azimuths), np.sin(azimuths), heights]) * np.cos(elevation)


def render_bumps(lights, lamp_distance_px=1e6):
    """Return (N, 64, 64) intensities of `BUMP_NORMALS` with a varying albedo."""
    points = np.dstack([_COLUMNS - 31.5, 31.5 - _ROWS, _BUMP_HEIGHTS])
    vectors = lights[:, None, None] - points / lamp_distance_px
    shading = np.maximum((vectors * BUMP_NORMALS).sum(3), 0) / np.linalg.norm(vectors, axis=3) ** 3
    return shading * (0.5 + 0.1 * np.sin(_COLUMNS / 5) * np.cos(_ROWS / 7))


def create_sphere(shape=(64, 80), center=(38.0, 30.0), radius=26.0, radius_fraction=0.97):
    """Return the normals, mask and depth in pixels of a sphere in an orthographic view."""
    rows, columns = np.indices(shape)
    x, y = (columns - center[0]) / radius, (center[1] - rows) / radius
    mask = x**2 + y**2 < radius_fraction**2
    z = np.sqrt(np.where(mask, 1 - x**2 - y**2, 1))
    return np.stack([x * mask, y * mask, z], -1).astype(np.float32), mask, -radius * z


def render_sphere_frames():
    """Return (8, H, W) intensities of the sphere under `LIGHTS`, relative to the white level."""
    normals, mask, _ = create_sphere()
    return 0.9 * np.maximum(np.moveaxis(normals @ LIGHTS.T, 2, 0), 0) * mask


def render_reflections(normals, rays, mask):
    """Return (8, H, W) intensities of a mirror surface under `LIGHTS`, viewed along `rays`."""
    reflected = rays - 2 * (rays * normals).sum(-1, keepdims=True) * normals
    return (0.02 + np.exp(300 * (np.moveaxis(reflected @ LIGHTS.T, 2, 0) - 1))).clip(0, 1) * mask


def encode_srgb(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def write_image(path, intensities, dtype=np.uint16):
    counts = intensities if dtype == np.float32 else np.rint(intensities * np.iinfo(dtype).max)
    path.write_bytes(encode_image(counts.astype(dtype), path.suffix.lower()))


def write_image_directory(
    path, name="light{}.png", dtype=np.uint16, frames=None, lights=LIGHTS, extra=""
):
    """Write frames and a rig.toml. Numbering from 5 makes natural and lexical order differ."""
    path.mkdir(exist_ok=True)
    for index, frame in enumerate(render_sphere_frames() if frames is None else frames, 5):
        write_image(path / name.format(index), frame, dtype)
    tables = (f"[[lights]]\ndirection = {direction}\n" for direction in lights.tolist())
    (path / "rig.toml").write_text(extra + "".join(tables))
    return path


def compute_angle_deg(a, b):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(-1)))
