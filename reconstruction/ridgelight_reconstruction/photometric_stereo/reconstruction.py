"""Reconstruction of a surface from a scan: shading model, normals, then depth."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast, get_args

import cv2
import numpy as np

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_core.errors import InputError
from ridgelight_core.parallel import limit_blas_threads
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_reconstruction.binning import bin_image
from ridgelight_reconstruction.integration.depth import integrate, validate_integrator
from ridgelight_reconstruction.photometric_stereo.light_model import LightModel
from ridgelight_reconstruction.photometric_stereo.model_selection import (
    Effort,
    ShadingEstimate,
    fit_shading_model,
)
from ridgelight_reconstruction.photometric_stereo.network_refinement import refine_normals
from ridgelight_reconstruction.photometric_stereo.normal_fitting import (
    estimate_median_albedo,
    has_local_minima,
    measure_noise,
)
from ridgelight_reconstruction.photometric_stereo.observations import BandReader
from ridgelight_reconstruction.photometric_stereo.tiled_solver import (
    NormalMaps,
    SolverContext,
    solve_normal_maps,
)
from ridgelight_reconstruction.photometric_stereo.validation.result_check import solve_and_validate
from ridgelight_reconstruction.photometric_stereo.window_statistics import (
    WindowStatistics,
    compute_window_statistics,
)
from ridgelight_reconstruction.rays import compute_view_rays
from ridgelight_reconstruction.registration.motion_estimation import Motion
from ridgelight_reconstruction.surface import Evidence, Surface, Window

METHODS = ("default", "least-squares", "accurate")


@dataclass(frozen=True)
class ReconstructionParameters:
    """Parameters of the validity masks and of the depth refinement. The values are empirical."""

    # A valid pixel's brightness exceeds this many standard errors of the dark noise.
    min_signal_to_noise: float = 3.0
    # Foreground fraction above which a grid bin takes part in the shading fit.
    min_grid_coverage: float = 0.99
    # The bins that refine the depth are this many times narrower than those of the grid.
    depth_refinement_factor: int = 2


PARAMETERS = ReconstructionParameters()


class NormalSolution(NamedTuple):
    """Per-pixel results, and the distance of the subject in mm if it is known."""

    maps: NormalMaps
    distance_mm: float | None


@limit_blas_threads()
def reconstruct(
    scan: Scan,
    method: str = "default",
    *,
    integrator: str | None = "auto",
    window: Window | None = None,
    mask: BoolArray | None = None,
    motion: Motion | None = None,
    prior: Surface | None = None,
    even_albedo: bool = False,
    effort: Effort | None = None,
    allow_inconsistent: bool = False,
    progress: Progress = ignore_progress,
) -> Surface:
    """Reconstruct normals, albedo and depth by photometric stereo under near or distant lights.

    Parameters
    ----------
    scan : Scan
        Linear frames and the rig that captured them. Only the primary band is used.
    method : {"default", "least-squares", "accurate"}
        "default" fits a specular model and the distance, and rejects shadows and highlights.
        "least-squares" is Lambertian photometric stereo on all samples (Woodham, 1980). "accurate"
        refines the default with a neural network, and may take seconds.
    integrator : str or None
        The `method` of `integrate`. With None, the depth is only the coarse one at which near
        lights were evaluated.
    window : Window, optional
        Region and binning to solve; by default the whole frame.
    mask : (H, W) ndarray of bool, optional
        Bins of the window to solve; by default from ``scan.mask``. Without either, all are solved
        and dark background is marked invalid.
    motion : Motion, optional
        Motion of the subject between the frames, from `estimate_motion`.
    prior : Surface, optional
        A coarser surface of the same scan, whose depth and shading model are reused.
    even_albedo : bool
        Assume nearly uniform albedo, as on skin. With strong specular reflection, this resolves the
        ambiguity between the true surface and a darker, flatter one.
    effort : {"none", "quick", "full"}, optional
        Search for the shading model: none, from one start, or from several. By default "quick" for
        a binned window, else "full". Only "full" fits indirect light and a specular strength that
        varies over the subject. Ignored with "least-squares" or a `prior`.
    allow_inconsistent : bool
        Skip the check of the residual and the curl, which also corrects wrong light intensities.
        A `window` is never checked.
    progress : callable, optional
        Wrapper that reports the progress over bands of rows.

    Returns
    -------
    Surface
        Arrays with one pixel per bin of the window.

    Raises
    ------
    InputError
        If `method`, `integrator` or `effort` is unknown, `window` or `mask` does not fit, the
        lights do not explain the frames, or the slopes are those of no surface.
    """
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}: choose {', '.join(METHODS)}")
    if integrator is not None:
        validate_integrator(integrator)
    if window is None and not allow_inconsistent:
        solve = partial(
            reconstruct,
            method=method,
            integrator=integrator,
            window=Window(0, 0, *scan.shape),
            mask=mask,
            motion=motion,
            prior=prior,
            even_albedo=even_albedo,
            effort=effort,
            progress=progress,
        )
        return solve_and_validate(scan, solve, motion).surface
    if scan.rig.secondary_indices:
        motion = motion and motion.with_lights(scan.rig.primary_indices)
        scan = scan.with_lights(scan.rig.primary_indices)
    window = window or Window(0, 0, *scan.shape)
    effort = _resolve_effort(effort, method, window)
    reader = BandReader(scan, window, motion)
    mask = _resolve_mask(reader, mask)
    camera = _compute_window_camera(scan.rig, window)
    white_level = scan.white_level if np.isfinite(scan.white_level) else 1.0

    statistics = compute_window_statistics(reader, mask, with_grid=not (prior and prior.shading))
    albedo_scale = statistics.median_brightness / white_level
    light_model = LightModel(scan.rig)
    if prior and prior.shading:
        shading = prior.shading._replace(
            specular=prior.shading.specular.scale_weights(1 / albedo_scale)
        )
        valid_normals = prior.normals * prior.mask[..., None]
        estimate = ShadingEstimate(shading, prior.depth, valid_normals, prior.distance_measured)
        estimate = _resample_estimate(estimate, prior.window, reader)
    else:
        grid_estimate = estimate_shading_model(statistics, light_model, camera, scan.rig, effort)
        grid_window = window._replace(step=window.step * statistics.grid_step)
        estimate = _resample_estimate(grid_estimate, grid_window, reader)
        is_refinable = statistics.grid_step >= PARAMETERS.depth_refinement_factor
        if effort == "full" and scan.rig.has_near_lights and is_refinable:
            estimate = replace(
                estimate,
                depth=_refine_depth(reader, statistics, light_model, grid_estimate, grid_window),
            )

    maps, distance_mm = solve_normals(
        reader,
        statistics,
        light_model,
        estimate,
        mask=mask,
        method=method,
        even_albedo=even_albedo,
        progress=progress,
    )
    shading, distance_measured = estimate.shading, estimate.distance_measured
    depth = estimate.depth if integrator is None else None
    del reader, estimate  # Their arrays would add to the peak memory of the integration.
    pixel_mm, distance_mm = _compute_scale(scan.rig, window, distance_mm)
    if depth is None:
        integration_mask = maps.valid_mask if mask is None else mask
        depth = integrate_normals(
            maps.normals, integration_mask, scan.rig, window, distance_mm, cast(str, integrator)
        )

    # In place, because these maps can be as large as the frame.
    for counts in (statistics.brightness, statistics.ambient):
        counts /= np.float32(white_level)
    np.multiply(maps.albedo, np.float32(albedo_scale), out=maps.albedo)
    return Surface(
        normals=maps.normals,
        albedo=maps.albedo,
        depth=depth,
        mask=maps.valid_mask,
        depth_unit="mm" if pixel_mm else "pixels",
        window=window,
        evidence=Evidence(
            statistics.brightness,
            statistics.ambient,
            maps.residual,
            maps.clipped,
            maps.rejected,
            specular_strength=float(shading.specular.lobe_weights.sum()),
        ),
        camera=camera,
        pixel_mm=pixel_mm,
        distance_mm=distance_mm,
        distance_measured=distance_measured,
        shading=shading._replace(specular=shading.specular.scale_weights(albedo_scale)),
    )


def estimate_shading_model(
    statistics: WindowStatistics,
    light_model: LightModel,
    camera: CameraModel | None,
    rig: Rig,
    effort: Effort,
) -> ShadingEstimate:
    """Estimate the shading model and the geometry on the coarse grid of `statistics`."""
    coverage = bin_image(statistics.foreground.view(np.uint8), statistics.grid_step)[0]
    counts, clipped = statistics.grid
    return fit_shading_model(
        counts / (light_model.divisors[..., None] * np.float32(statistics.median_brightness)),
        clipped,
        coverage > PARAMETERS.min_grid_coverage,
        camera and camera.binned(statistics.grid_step),
        light_model,
        rig.working_distance_mm or 1.0,
        effort,
    )


def solve_normals(
    reader: BandReader,
    statistics: WindowStatistics,
    light_model: LightModel,
    estimate: ShadingEstimate,
    *,
    mask: BoolArray | None,
    method: str,
    even_albedo: bool,
    progress: Progress,
) -> NormalSolution:
    """Solve every pixel of the reader's window under the shading model of `estimate`.

    The arrays in `estimate` have the shape of that window. The keyword parameters are those of
    `reconstruct`. The albedo is relative to the median brightness.
    """
    rig, specular, depth = reader.scan.rig, estimate.shading.specular, estimate.depth
    camera = _compute_window_camera(rig, reader.window)
    rays = compute_view_rays(camera, reader.shape) if camera else None
    context = SolverContext(
        light_model, estimate.shading, rays, depth, estimate.normals, statistics.median_brightness
    )

    counts, clipped = statistics.samples
    values = context.normalize_counts(counts)
    light_field = context.compute_light_field(statistics.sample_indices)
    specular = specular.select_pixels(statistics.sample_indices)
    noise = measure_noise(values, clipped, light_field, specular)
    if even_albedo and has_local_minima(specular):
        albedo = estimate_median_albedo(values, clipped, light_field, specular)
        context = replace(context, albedo=albedo)

    maps = solve_normal_maps(
        reader, context, mask, None if method == "least-squares" else noise, progress
    )
    min_counts = PARAMETERS.min_signal_to_noise * noise.dark_std * statistics.median_brightness
    valid_mask = maps.valid_mask & statistics.foreground
    valid_mask &= statistics.brightness > min_counts / reader.light_count**0.5
    if method == "accurate":
        refine_normals(maps, reader, context, statistics.foreground, noise, progress)

    distance_mm = rig.working_distance_mm
    # A regular lattice, because the flat stride of the sample pixels aliases with the row length.
    lattice = np.s_[:: statistics.grid_step, :: statistics.grid_step]
    lattice_depths = depth[lattice][statistics.foreground[lattice]]
    if rig.has_near_lights and lattice_depths.size:
        distance_mm = float(np.median(lattice_depths))
    return NormalSolution(maps._replace(valid_mask=valid_mask), distance_mm)


def integrate_normals(
    normals: Float32Array,
    mask: BoolArray,
    rig: Rig,
    window: Window,
    distance_mm: float | None,
    integrator: str,
) -> Float32Array:
    """Integrate the normals of `window`, scaled by `distance_mm` or else the rig's pixel size."""
    pixel_mm, distance_mm = _compute_scale(rig, window, distance_mm)
    return integrate(
        normals,
        mask,
        method=integrator,
        camera=_compute_window_camera(rig, window),
        pixel_size=pixel_mm or 1.0,
        distance=distance_mm,
    )


def _compute_scale(
    rig: Rig, window: Window, distance_mm: float | None
) -> tuple[float | None, float | None]:
    """Return the size of a bin and the distance, in mm, each derived from the other if needed."""
    camera = _compute_window_camera(rig, window)
    pixel_mm = rig.pixel_mm and rig.pixel_mm * window.step
    if camera and distance_mm:
        pixel_mm = distance_mm / camera.fx
    elif camera and pixel_mm:
        distance_mm = pixel_mm * camera.fx
    return pixel_mm, distance_mm


def _refine_depth(
    reader: BandReader,
    statistics: WindowStatistics,
    light_model: LightModel,
    grid_estimate: ShadingEstimate,
    grid_window: Window,
) -> Float32Array:
    """Return the depth at which near lights are evaluated, from a pass with smaller bins.

    The grid of the shading fit omits the subject's boundary and smooths depth discontinuities.
    """
    step = statistics.grid_step // PARAMETERS.depth_refinement_factor
    window = reader.window._replace(step=reader.window.step * step)
    binned_reader = BandReader(reader.scan, window, reader.motion)
    mask = bin_image(statistics.foreground.view(np.uint8), step)[0] > PARAMETERS.min_grid_coverage
    binned_statistics = replace(
        compute_window_statistics(binned_reader, mask, with_grid=False),
        median_brightness=statistics.median_brightness,
    )
    maps, distance_mm = solve_normals(
        binned_reader,
        binned_statistics,
        light_model,
        _resample_estimate(grid_estimate, grid_window, binned_reader),
        mask=mask,
        method="default",
        even_albedo=False,
        progress=ignore_progress,
    )
    depth = integrate_normals(maps.normals, mask, reader.scan.rig, window, distance_mm, "auto")
    return _resample_to_window(depth, window, reader)


def _resample_estimate(
    estimate: ShadingEstimate, source: Window, reader: BandReader
) -> ShadingEstimate:
    """Resample `estimate` to the reader's window. Only a specular model keeps its normals."""
    specular, normals = estimate.shading.specular, None
    if specular.lobe_weights.any() and estimate.normals is not None:
        normals = _resample_to_window(estimate.normals, source, reader)
    if specular.gains.size:
        specular = specular._replace(gains=_resample_to_window(specular.gains, source, reader))
    return replace(
        estimate,
        shading=estimate.shading._replace(specular=specular),
        depth=_resample_to_window(estimate.depth, source, reader),
        normals=normals,
    )


def _compute_window_camera(rig: Rig, window: Window) -> CameraModel | None:
    return rig.camera and rig.camera.crop_window(*window[:4]).binned(window.step)


def _resolve_effort(effort: Effort | None, method: str, window: Window) -> Effort:
    if effort is not None and effort not in get_args(Effort):
        raise InputError(f"there is no effort {effort!r}: choose {', '.join(get_args(Effort))}")
    if method == "least-squares":
        return "none"
    return effort or ("quick" if window.step > 1 else "full")


def _resolve_mask(reader: BandReader, mask: BoolArray | None) -> BoolArray | None:
    if mask is not None:
        if mask.shape != reader.shape:
            raise InputError(f"the mask is {mask.shape} but the window's bins are {reader.shape}")
        return np.ascontiguousarray(mask, bool)
    if reader.scan.mask is None:
        return None
    top, left, height, width, step = reader.window
    cropped = np.ascontiguousarray(reader.scan.mask[top : top + height, left : left + width], bool)
    return cropped if step == 1 else bin_image(cropped.view(np.uint8), step)[0] > 0.5


def _resample_to_window(image: Float32Array, source: Window, reader: BandReader) -> Float32Array:
    """Interpolate `image` from the bins of `source` to those of the reader's window."""
    target = reader.window
    scale, center_offset = target.step / source.step, (target.step - source.step) / 2
    x_offset = (target.left - source.left + center_offset) / source.step
    y_offset = (target.top - source.top + center_offset) / source.step
    matrix = np.array([[scale, 0, x_offset], [0, scale, y_offset]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, reader.shape[::-1], None, flags, cv2.BORDER_REPLICATE)
