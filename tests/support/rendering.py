"""A renderer that is independent of both the solver and the simulator."""

from typing import NamedTuple

import cv2
import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan


class GroundTruth(NamedTuple):
    normals: np.ndarray
    depth: np.ndarray
    mask: np.ndarray


def build_ring_rig(light_count=8, binning=1, radius=80.0, **camera):
    """Return a close-up rig with a ring of near LEDs, 640 x 512 pixels before binning."""
    lights = []
    for azimuth in 2 * np.pi * np.arange(light_count) / light_count:
        x, y = radius * np.cos(azimuth), radius * np.sin(azimuth)
        beam = {"axis": (-x, -y, -140.0), "beam_exponent": 1.5}
        lights.append({"position_mm": (x, y, -60.0), "intensity": 7 + np.cos(3 * azimuth), **beam})
    intrinsics = {"fx": 1200, "fy": 1200, "cx": 319.5, "cy": 255.5, "width": 640, "height": 512}
    camera = {**intrinsics, "white_level": 4095, **camera}
    return Rig(working_distance_mm=200, camera=camera, lights=lights).binned(binning)


def create_ggx_lobe(strength, alpha):
    def evaluate_lobe(nl, nv, nh, vh):
        smith = [c + np.sqrt(alpha**2 + (1 - alpha**2) * c * c) for c in (nl, nv)]
        fresnel = strength + (1 - strength) * (1 - vh) ** 5
        return fresnel * alpha**2 / (nh**2 * (alpha**2 - 1) + 1) ** 2 * nl / (smith[0] * smith[1])

    return evaluate_lobe


def create_beckmann_lobe(strength, alpha):
    def evaluate_lobe(nl, nv, nh, vh):
        density = np.exp((1 - 1 / nh**2) / alpha**2) / (alpha**2 * nh**4)
        return strength * density * np.minimum(1, 2 * nh * np.minimum(nl, nv) / vh) / (4 * nv)

    return evaluate_lobe


def create_blinn_phong_lobe(strength, exponent):
    return lambda nl, nv, nh, vh: strength * nh**exponent * nl


def combine_lobes(first, second):
    return lambda *cosines: first(*cosines) + second(*cosines)


SPECULAR_LOBES = {
    "weak GGX": create_ggx_lobe(0.015, 0.3),
    "GGX": create_ggx_lobe(0.04, 0.2),
    "broad GGX": create_ggx_lobe(0.08, 0.4),
    "strong GGX": create_ggx_lobe(0.1, 0.25),
    "sharp GGX": create_ggx_lobe(0.04, 0.1),
    "Beckmann": create_beckmann_lobe(0.04, 0.25),
    "broad Beckmann": create_beckmann_lobe(0.08, 0.4),
    "Blinn-Phong": create_blinn_phong_lobe(0.25, 40),
    "broad Blinn-Phong": create_blinn_phong_lobe(0.15, 12),
    "two lobes": combine_lobes(create_beckmann_lobe(0.03, 0.35), create_ggx_lobe(0.015, 0.12)),
}


def create_random_gain(wavelength_mm, seed=0):
    """Return a sum of random plane waves around `wavelength_mm`, between 0.6 and 1.4."""
    rng = np.random.default_rng(seed)
    azimuths, phases = rng.uniform(0, 2 * np.pi, (2, 6, 1, 1))
    wavenumbers = 2 * np.pi / wavelength_mm * rng.uniform(0.7, 1.4, (6, 1, 1))

    def evaluate_gain(x, y):
        waves = np.sin(wavenumbers * (x * np.cos(azimuths) + y * np.sin(azimuths)) + phases)
        return 1 + 0.4 * np.tanh(waves.sum(0) / 1.5)

    return evaluate_gain


SPECULAR_GAINS = {
    "ramp": lambda x, y: 1 + 0.4 * x / x.max(),
    "radial": lambda x, y: 1 + 0.4 * np.cos(np.hypot(x, y) * np.pi / 60),
    "100 mm waves": create_random_gain(100),
    "50 mm waves": create_random_gain(50),
    "20 mm waves": create_random_gain(20),
}


def render_skin_scan(
    rig,
    specular=None,
    *,
    specular_gain=None,
    dome=6.0,
    relief=0.075,
    offset=0.0,
    tilt=0.0,
    radius=None,
    ambient=0.0,
    indirect=0.0,
    power_error=0.0,
    texture=0.1,
    exposure=0.7,
    noise=1.0,
    seed=0,
):
    """Return a scan of a creased dome `offset` mm beyond the working distance, and its truth.

    `specular_gain` maps (x, y) in mm to a factor on the specular term. `indirect` adds to n.l.
    """
    rng = np.random.default_rng(seed)
    camera = rig.camera
    rows, columns = np.mgrid[: camera.height, : camera.width].astype(np.float32)
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    x, y = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy
    if camera.distortion:
        pixels = np.dstack([columns, rows]).reshape(-1, 1, 2)
        undistorted = cv2.undistortPoints(pixels, matrix, np.array(camera.distortion))
        x, y = undistorted.reshape(*x.shape, 2).transpose(2, 0, 1)
    rays = np.stack([x, -y, -np.ones_like(x)]).astype(float)

    def generate_bandpass_noise(fine_mm, coarse_mm):
        white_noise = rng.standard_normal(x.shape)
        fine, coarse = (
            cv2.GaussianBlur(white_noise, (0, 0), s * camera.fx / 200) for s in (fine_mm, coarse_mm)
        )
        return (fine - coarse) / (fine - coarse).std()

    depth = (
        dome * (x**2 + y**2) / 0.25**2
        + relief * generate_bandpass_noise(0.75, 3)
        + 200 * np.tan(tilt) * x
    )
    mask = np.hypot(x - 0.02, y) < (radius or np.inf)
    depth += rig.working_distance_mm + offset - np.median(depth[mask])
    points = rays * depth
    normals = _normalize_vectors(
        np.cross(np.gradient(points, axis=1), np.gradient(points, axis=2), axis=0)
    )
    albedo = 0.5 * np.exp(texture * generate_bandpass_noise(0.5, 3))
    view = _normalize_vectors(-rays)
    gain = specular_gain(*points[:2]) if specular_gain else 1

    frames = []
    for light in rig.lights:
        light_directions = np.reshape(light.position_mm, (3, 1, 1)) - points
        falloff = 160**2 / (light_directions**2).sum(0)
        light_directions = _normalize_vectors(light_directions)
        beam = np.maximum(
            -np.tensordot(_normalize_vectors(np.array(light.axis)), light_directions, 1), 0
        )
        nl = np.maximum((normals * light_directions).sum(0), 0)
        half = _normalize_vectors(light_directions + view)
        radiance = albedo * (nl + indirect)
        if specular:
            radiance += gain * specular(
                nl, (normals * view).sum(0), (normals * half).sum(0), (view * half).sum(0)
            )
        power = light.intensity / 7 * (1 + power_error * rng.standard_normal())
        frames.append(exposure * power * beam**light.beam_exponent * falloff * radiance)
    signal = (np.stack([*frames, 0 * albedo]) + ambient * albedo) * np.where(mask, 4095, 40)
    counts = signal + noise * np.sqrt(0.4 * signal + 4) * rng.standard_normal(signal.shape)
    counts = np.rint(counts + camera.black_level).clip(0, 4095).astype(np.uint16)
    scan = Scan(counts[:-1], rig, counts[-1] if ambient else None)
    return scan, GroundTruth(normals.transpose(1, 2, 0), depth, mask)


def compute_angular_errors(normals, truth):
    """Return the angles in degrees between two arrays of unit vectors."""
    return np.degrees(2 * np.arcsin(np.minimum(np.linalg.norm(normals - truth, axis=-1) / 2, 1)))


def compute_surface_errors(surface, truth):
    """Return the mean angular error in degrees, and the standard deviation of depth error in mm."""
    angular_errors = compute_angular_errors(surface.normals, truth.normals)
    return angular_errors[truth.mask].mean(), (surface.depth - truth.depth)[truth.mask].std()


def _normalize_vectors(vectors):
    return vectors / np.linalg.norm(vectors, axis=0)
