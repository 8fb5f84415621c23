from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.io.image_directory import load_folder
from ridgelight_reconstruction.photometric_stereo import observations, tiled_solver
from ridgelight_reconstruction.photometric_stereo.reconstruction import METHODS, reconstruct
from ridgelight_reconstruction.surface import Window
from tests.support.reconstruction_accuracy import (
    DILIGENT_RING_INDICES,
    measure_statuette_distance,
    solve_trimmed_baseline,
)
from tests.support.rendering import (
    SPECULAR_GAINS,
    SPECULAR_LOBES,
    build_ring_rig,
    compute_angular_errors,
    compute_surface_errors,
    create_ggx_lobe,
    render_skin_scan,
)

seeds = st.integers(0, 2**32 - 1)


def normalize_vectors(vectors):
    return (vectors / np.linalg.norm(vectors, axis=0)).astype(np.float32)


@given(seeds, st.integers(3, 12))
def test_reconstruct_least_squares_matches_numpy_lstsq(seed, light_count):
    rng = np.random.default_rng(seed)
    lights, power = (
        build_ring_rig(light_count).compute_light_directions(),
        rng.uniform(0.5, 2, light_count),
    )
    rig = Rig(
        lights=[
            {"direction": tuple(direction), "intensity": intensity}
            for direction, intensity in zip(lights, power, strict=True)
        ]
    )
    frames = rng.integers(150, 256, (light_count, 9, 17)).astype(np.uint8)
    surface = reconstruct(Scan(frames, rig), "least-squares", allow_inconsistent=True)
    values = frames.reshape(light_count, -1) / 255 / (power / power.mean())[:, None]
    scaled_normals = np.linalg.lstsq(lights, values)[0]
    usable = frames.reshape(light_count, -1) < 255
    residuals = np.minimum(values - lights @ scaled_normals, values) * usable
    residual = np.sqrt((residuals**2).sum(0) / usable.sum(0)) / values.mean(0)
    assert np.allclose(
        surface.normals.reshape(-1, 3), normalize_vectors(scaled_normals).T, atol=1e-4
    )
    assert np.allclose(surface.albedo.ravel(), np.linalg.norm(scaled_normals, axis=0), atol=1e-4)
    assert np.allclose(surface.evidence.residual.ravel(), residual, atol=1e-4)
    assert np.array_equal(surface.evidence.clipped, (frames == 255).sum(0))


RIG = build_ring_rig(binning=2)


def assert_errors_below(surface, truth, max_angle_deg, max_depth_mm):
    angle, depth = compute_surface_errors(surface, truth)
    assert angle < max_angle_deg
    assert depth < max_depth_mm


@pytest.fixture(scope="module")
def palm():
    scan, truth = render_skin_scan(RIG, SPECULAR_LOBES["GGX"])
    return scan, truth, reconstruct(scan)


@pytest.mark.parametrize("offset", [0, -30, 15])
def test_reconstruct_lambertian_plane_is_flat_at_any_distance(offset):
    scan, truth = render_skin_scan(RIG, dome=0, relief=0, offset=offset)
    surface = reconstruct(scan)
    assert_errors_below(surface, truth, 1.5, 0.1)
    assert surface.distance_measured
    assert surface.distance_mm == pytest.approx(200 + offset, abs=1.5)
    assert surface.evidence.specular_strength == 0
    assert surface.evidence.rejected.mean() < 0.02
    assert surface.mask.all()


@pytest.mark.parametrize("name", SPECULAR_LOBES)
def test_reconstruct_specular_surface_has_unbiased_normals_and_distance(name):
    scan, truth = render_skin_scan(RIG, SPECULAR_LOBES[name], power_error=0.03)
    surface = reconstruct(scan)
    assert_errors_below(surface, truth, 2, 0.3)
    assert surface.distance_mm == pytest.approx(200, abs=4)


@pytest.mark.parametrize("offset", [-30, 30])
def test_reconstruct_off_working_distance_recovers_depth_and_scale(offset):
    scan, truth = render_skin_scan(RIG, SPECULAR_LOBES["two lobes"], offset=offset, ambient=0.1)
    surface = reconstruct(scan)
    assert_errors_below(surface, truth, 2, 0.3)
    assert abs(np.median(surface.depth - truth.depth)) < 3
    assert surface.pixel_mm == pytest.approx((200 + offset) / 600, rel=0.02)


@pytest.mark.parametrize(
    ("lobe", "gain"), [("strong GGX", "50 mm waves"), ("broad Beckmann", "ramp")]
)
def test_reconstruct_varying_specular_strength_is_accurate(lobe, gain):
    scan, truth = render_skin_scan(RIG, SPECULAR_LOBES[lobe], specular_gain=SPECULAR_GAINS[gain])
    surface = reconstruct(scan)
    assert_errors_below(surface, truth, 2, 0.4)
    region = np.s_[150:250, 10:130]
    fine = reconstruct(scan, window=Window(150, 10, 100, 120), prior=surface)
    assert compute_angular_errors(fine.normals, truth.normals[region]).mean() < 2


def test_reconstruct_uniform_specular_strength_fits_no_variation(palm):
    assert palm[2].shading.specular.gains.size == 0


def test_reconstruct_with_attached_shadows_removes_indirect_light():
    rig = build_ring_rig(binning=4, radius=200.0)
    scan, truth = render_skin_scan(rig, dome=50, exposure=1.2, indirect=0.05)
    surface = reconstruct(scan)
    assert surface.shading.indirect_fraction == pytest.approx(0.05, abs=0.01)
    prior = replace(surface, shading=surface.shading._replace(indirect_fraction=0.0))
    uncorrected_error_deg = compute_surface_errors(reconstruct(scan, prior=prior), truth)[0]
    assert compute_surface_errors(surface, truth)[0] < 0.75 * uncorrected_error_deg


def test_reconstruct_narrow_lobe_avoids_local_minima():
    scan, truth = render_skin_scan(build_ring_rig(), SPECULAR_LOBES["sharp GGX"], offset=30)
    assert_errors_below(reconstruct(scan), truth, 2, 0.2)


def test_reconstruct_strong_specular_refit_reduces_outliers(monkeypatch):
    scan, truth = render_skin_scan(RIG, SPECULAR_LOBES["Blinn-Phong"], offset=30)
    surface = reconstruct(scan)
    assert_errors_below(surface, truth, 2, 0.3)
    monkeypatch.setattr(tiled_solver, "has_local_minima", lambda _: False)
    refitted, single_pass = (
        (compute_angular_errors(result.normals, truth.normals) > 8).mean()
        for result in (surface, reconstruct(scan))
    )
    assert refitted < 0.7 * single_pass


def test_reconstruct_specular_surface_biases_least_squares_but_not_accurate(palm):
    scan, truth, surface = palm
    assert compute_surface_errors(reconstruct(scan, "least-squares"), truth)[0] > 5
    assert (
        compute_surface_errors(reconstruct(scan, "accurate"), truth)[0]
        < 1.01 * compute_surface_errors(surface, truth)[0]
    )


@pytest.mark.parametrize(
    ("light_count", "specular"), [(3, None), (4, "GGX"), (5, "GGX"), (30, "GGX")]
)
def test_reconstruct_any_light_count_is_accurate(light_count, specular):
    scan, truth = render_skin_scan(
        build_ring_rig(light_count, 4), SPECULAR_LOBES.get(specular), noise=0.5
    )
    surface = reconstruct(scan)
    assert_errors_below(surface, truth, 1.5, 0.2)
    assert surface.distance_measured == (light_count > 3)


def test_reconstruct_with_distortion_black_level_and_clipping_is_accurate():
    rig = build_ring_rig(binning=2, distortion=(-0.4, 0.1, 0.002, 0, 0), black_level=200)
    scan, truth = render_skin_scan(rig, SPECULAR_LOBES["GGX"], exposure=1.45)
    surface = reconstruct(scan)
    assert 0.05 < (surface.evidence.clipped > 0).mean() < 0.9
    assert (surface.evidence.rejected >= surface.evidence.clipped).all()
    assert_errors_below(surface, truth, 1.5, 0.15)


def test_reconstruct_dark_background_is_masked_without_depth_bias():
    scan, truth = render_skin_scan(RIG, SPECULAR_LOBES["GGX"], radius=0.15, tilt=0.2)
    surface = reconstruct(scan)
    assert (surface.mask != truth.mask).mean() < 0.002
    assert_errors_below(surface, truth, 2, 0.15)
    assert_errors_below(reconstruct(replace(scan, mask=truth.mask)), truth, 2, 0.15)


def test_reconstruct_cast_shadow_is_rejected(palm):
    scan, truth, _ = palm
    frames, patch = scan.frames.copy(), np.s_[100:140, 60:120]
    frames[2][patch] //= 2
    frames[3][patch] //= 20
    surface = reconstruct(replace(scan, frames=frames))
    assert np.median(surface.evidence.rejected[patch]) == 2
    assert np.median(compute_angular_errors(surface.normals, truth.normals)[patch]) < 2
    assert np.median(surface.evidence.residual[patch]) > 0.2


def test_reconstruct_permuted_frames_has_large_residual(palm):
    scan, _, unshuffled = palm
    scan = replace(scan, frames=scan.frames[[3, 6, 0, 5, 2, 7, 1, 4]])
    shuffled = reconstruct(scan, allow_inconsistent=True)
    assert np.median(shuffled.evidence.residual) > 5 * np.median(unshuffled.evidence.residual)


def test_reconstruct_window_with_prior_reuses_depth_and_shading():
    scan, truth = render_skin_scan(build_ring_rig(), SPECULAR_LOBES["GGX"], offset=-20)
    coarse = reconstruct(scan, window=Window(0, 0, 512, 640, 4))
    fine = reconstruct(scan, window=Window(300, 380, 150, 200), prior=coarse)
    region = np.s_[300:450, 380:580]
    assert compute_angular_errors(fine.normals, truth.normals[region]).mean() < 1.5
    assert abs(fine.depth - truth.depth[region]).max() < 3
    assert fine.distance_measured


def test_reconstruct_explicit_effort_overrides_default(palm):
    scan, window = palm[0], Window(0, 0, *palm[0].shape, 2)
    default = reconstruct(scan, window=window)
    quick, full, none = (
        reconstruct(scan, window=window, effort=effort) for effort in ("quick", "full", "none")
    )
    assert np.array_equal(default.normals, quick.normals)
    assert not np.array_equal(default.normals, full.normals)
    assert none.evidence.specular_strength == 0 < full.evidence.specular_strength


def test_reconstruct_in_bands_matches_single_band(palm, monkeypatch):
    scan, _, unbanded = palm
    monkeypatch.setattr(
        observations, "PARAMETERS", replace(observations.PARAMETERS, max_band_sample_count=100_000)
    )
    banded = reconstruct(scan)
    assert compute_angular_errors(banded.normals, unbanded.normals).mean() < 0.05
    assert np.array_equal(banded.evidence.brightness, unbanded.evidence.brightness)


def test_reconstruct_specular_sphere_under_distant_lights_is_accurate():
    directions = RIG.compute_light_directions()
    rows, columns = np.mgrid[-1:1:200j, -1:1:200j]
    normals = np.dstack([columns / 2, -rows / 2, np.sqrt(1 - (rows**2 + columns**2) / 4)])
    half = directions + np.array([0, 0, 1])
    half /= np.linalg.norm(half, axis=1, keepdims=True)
    nl = normals @ directions.T
    intensities = 0.5 * nl + create_ggx_lobe(0.05, 0.3)(
        nl, normals[..., 2:], normals @ half.T, half[:, 2]
    )
    rig = Rig(lights=[{"direction": tuple(light_directions)} for light_directions in directions])
    surface = reconstruct(Scan(np.moveaxis(intensities, 2, 0).astype(np.float32), rig))
    assert compute_angular_errors(surface.normals, normals).mean() < 0.7
    assert surface.depth_unit == "pixels"


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(METHODS),
    st.sampled_from([(1, 1), (1, 30), (7, 2), (20, 24)]),
    st.sampled_from([3, 4, 9]),
    st.sampled_from(["black", "white", "noise", "sparse"]),
    st.sampled_from([None, 0.0, 0.5]),
    st.booleans(),
)
def test_reconstruct_degenerate_frames_returns_finite_surface(
    seed, method, shape, light_count, content, masked, near
):
    rng = np.random.default_rng(seed)
    rig = build_ring_rig(light_count, width=None, height=None)
    if not near:
        rig = Rig(
            lights=[
                {"direction": tuple(light_directions)}
                for light_directions in rig.compute_light_directions()
            ]
        )
    frames = rng.integers(0, 4096, (light_count, *shape)).astype(np.uint16)
    frames = {
        "black": 0 * frames,
        "white": 0 * frames + 65535,
        "sparse": frames * (frames > 3700),
    }.get(content, frames)
    mask = None if masked is None else rng.random(shape) < masked
    surface = reconstruct(Scan(frames, rig, mask=mask), method)
    for values in (surface.albedo, surface.depth, surface.evidence.residual):
        assert np.isfinite(values).all()
    assert np.allclose(np.linalg.norm(surface.normals, axis=2), 1, atol=1e-3)
    assert not (content in ("black", "white") and surface.mask.any())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "no method 'best'"),
        ({"effort": "max"}, "no effort 'max'"),
        ({"window": Window(200, 0, 100, 100)}, "does not fit"),
        ({"mask": np.ones((3, 3), bool)}, "the mask is"),
    ],
)
def test_reconstruct_invalid_argument_raises_input_error(palm, options, message):
    with pytest.raises(InputError, match=message):
        reconstruct(palm[0], **options)


def test_reconstruct_statuette_is_close_to_laser_scan(data_directory):
    assert measure_statuette_distance(data_directory, point_count=4000) <= 0.8


def test_reconstruct_diligent_objects_meets_error_limits(data_directory):
    mean_errors = {}
    for name in ("ball", "cat", "reading"):
        directory = data_directory / "diligent" / name
        scan = load_folder(directory).with_lights(DILIGENT_RING_INDICES)
        truth = loadmat(directory / "Normal_gt.mat")["Normal_gt"][scan.mask]
        for method in METHODS:
            normals = reconstruct(scan, method, integrator="masked").normals[scan.mask]
            mean_errors.setdefault(method, []).append(compute_angular_errors(normals, truth).mean())
        samples = scan.frames[:, scan.mask].T / [light.intensity for light in scan.rig.lights]
        assert (
            mean_errors["default"][-1]
            < compute_angular_errors(
                solve_trimmed_baseline(samples, scan.rig.compute_light_directions()), truth
            ).mean()
        )
    assert np.mean(mean_errors["least-squares"]) == pytest.approx(10.72, abs=0.05)
    assert np.mean(mean_errors["default"]) <= 8.2
    assert np.mean(mean_errors["accurate"]) <= 6.9
