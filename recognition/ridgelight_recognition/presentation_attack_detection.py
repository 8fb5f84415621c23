"""Presentation attack detection (PAD) for prints, screens and replays.

Each feature is geometric, so none depends on the color or specularity of skin:

- Slopes are the gradient of a height field, so they have divergence and no curl. Noise has equal
  amounts of both, and so have slopes computed from frames that were lit in another order.
- Skin curves away from the camera at the silhouette. Paper does not, and frames from opposite
  lights invert the relief.
- Frames of one surface fit one normal per pixel, as `light_order` checks further.

Casts are detected by `translucency`.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_core.limit_check import (
    Bound,
    LimitCheck,
)
from ridgelight_recognition.quality.advice import Advice
from ridgelight_recognition.quality.cast_checks import TRANSLUCENCY
from ridgelight_reconstruction.surface import Surface

# The limits are empirical, from simulated hands and attacks.
RESIDUAL = Advice.INCONSISTENT_SHADING.create_limit(
    "lights.residual", Bound.UPPER, 0.3, "shading residual over brightness"
)
RIM_CONVEXITY = Advice.INCONSISTENT_SHADING.create_limit(
    "lights.rim", Bound.LOWER, -0.15, "outward normal at the silhouette"
)
CREASE_SLOPE = Advice.FLAT_ARTIFACT.create_limit("flat", Bound.LOWER, 0.005, "slope of the creases")
GRADIENT_ROTATION = Advice.INCONSISTENT_SHADING.create_limit(
    "lights.rotation", Bound.UPPER, 22.0, "degrees of gradient rotation"
)
CURL_RATIO = Advice.INCONSISTENT_SHADING.create_limit(
    "lights.curl", Bound.UPPER, 1.2, "curl over that of the mirror image"
)
PAD_GATES = frozenset({CREASE_SLOPE.gate, RESIDUAL.gate, TRANSLUCENCY.gate})


@dataclass(frozen=True)
class PadParameters:
    """Parameters of the PAD features. All values are empirical, from simulated hands and attacks.

    Pixels are those of the surface unless stated otherwise.
    """

    # Unless the silhouette is this convex, the creases need the higher slope.
    convex_rim_threshold: float = 0.15
    min_crease_slope_without_rim: float = 0.01
    # A palm with a silhouette this round is no sheet of paper, so shallow creases suffice. Only the
    # relief that correlates with the albedo is then attributed to misregistration.
    round_palm_rim_threshold: float = 0.35
    min_round_palm_crease_slope: float = 0.003
    correlation_margin: float = 1.5
    residual_quantile: float = 0.75
    # Around the ROI's center, in side lengths. A sleeve or a watch is farther away.
    residual_radius: float = 0.8

    # Creases. Their sigma is one ROI pixel, and the radii are multiples of it.
    min_crease_sigma_px: float = 0.8
    default_crease_sigma_px: float = 1.5  # if the pixel size is unknown
    min_view_cosine: float = 0.6
    erosion_radius: float = 2.5
    local_mean_radius: float = 4
    blocks_per_side: int = 4
    min_block_weight_ratio: float = 0.25  # of the fullest block
    min_block_pixel_count: int = 16
    # Misregistration converts albedo contrast to apparent relief, which is subtracted.
    registration_error_px: float = 0.3  # frame pixels
    albedo_leakage_factor: float = 3
    relief_quantile: float = 0.67  # over the blocks: a third of them must show relief

    # Silhouette.
    rim_sigma_ratio: float = 0.5  # of the median distance to the background
    rim_sigma_range_px: tuple[float, float] = (1.5, 8.0)
    min_rim_gradient: float = 0.1  # of the smoothed mask, per sigma
    min_rim_pixel_count: int = 20


PAD_PARAMETERS = PadParameters()


@dataclass(frozen=True)
class PadFeatures:
    """The measurements on which PAD is based.

    Attributes
    ----------
    crease_slope : float
        RMS slope of the creases, beyond what noise and albedo can explain.
    rim_convexity : float or None
        Outward component of the normals at the silhouette; None if no silhouette is visible.
    residual : float
        Upper quartile of the shading model's residual near the ROI, as a fraction of brightness.
    gradient_rotation_deg : float
        Angle by which the slopes are rotated from a gradient field.
    curl_ratio : float
        Curl energy of the slopes, over the minimum among their mirror images.
    """

    crease_slope: float
    rim_convexity: float | None
    residual: float
    gradient_rotation_deg: float
    curl_ratio: float


def check_presentation(
    coarse_surface: Surface,
    fine_surface: Surface,
    trait: str,
    roi_pixel_mm: float,
    parameters: PadParameters = PAD_PARAMETERS,
) -> tuple[LimitCheck, ...]:
    """Check each result of `compute_pad_features` against its limit, the most specific first."""
    features = compute_pad_features(coarse_surface, fine_surface, trait, roi_pixel_mm, parameters)
    rim_convexity = features.rim_convexity or 0.0
    slope_limit = CREASE_SLOPE
    if not rim_convexity >= parameters.convex_rim_threshold:
        slope_limit = replace(CREASE_SLOPE, limit=parameters.min_crease_slope_without_rim)
    elif _is_round_palm(trait, rim_convexity, parameters):
        slope_limit = replace(CREASE_SLOPE, limit=parameters.min_round_palm_crease_slope)
    return (
        RESIDUAL.check_value(features.residual),
        RIM_CONVEXITY.check_value(rim_convexity),
        slope_limit.check_value(features.crease_slope),
        GRADIENT_ROTATION.check_value(features.gradient_rotation_deg),
        CURL_RATIO.check_value(features.curl_ratio),
    )


def compute_pad_features(
    coarse_surface: Surface,
    fine_surface: Surface,
    trait: str,
    roi_pixel_mm: float,
    parameters: PadParameters = PAD_PARAMETERS,
) -> PadFeatures:
    """Measure the relief, the integrability and the photometric consistency of a scan.

    Parameters
    ----------
    coarse_surface : Surface
        Reconstruction of the whole hand.
    fine_surface : Surface
        Reconstruction of the ROI's window.
    trait : str
        The name of the trait.
    roi_pixel_mm : float
        The scale of the creases.
    parameters : PadParameters

    Returns
    -------
    PadFeatures
        Zero slope, which fails, if either surface has too few valid pixels.
    """
    sigma_px = parameters.default_crease_sigma_px
    if fine_surface.pixel_mm:
        sigma_px = max(parameters.min_crease_sigma_px, roi_pixel_mm / fine_surface.pixel_mm)
    moments = _compute_block_moments(fine_surface, sigma_px, parameters)
    skin_mask = _select_near_roi(coarse_surface, fine_surface, parameters.residual_radius)
    if not (len(moments) and skin_mask.any()):
        return PadFeatures(0.0, None, 0.0, 0.0, 0.0)
    divergence_energy, curl_energy = moments[:, 0, 0], moments[:, 1, 1]
    leakage = moments[:, 4, 4] * (parameters.registration_error_px / fine_surface.window.step) ** 2
    leakage *= parameters.albedo_leakage_factor
    rim_convexity = _measure_rim_convexity(coarse_surface, parameters)
    if _is_round_palm(trait, rim_convexity, parameters):
        correlated_energy = moments[:, 0, 4] ** 2 / (moments[:, 4, 4] + 1e-20)
        leakage = np.minimum(leakage, parameters.correlation_margin * correlated_energy)
    excess_energy = divergence_energy - curl_energy - leakage
    relief_energy = max(float(np.quantile(excess_energy, parameters.relief_quantile)), 0.0)
    # The blocks have equal weight, so that a ring or a highlight cannot dominate.
    pooled = (moments / (divergence_energy + curl_energy + 1e-20)[:, None, None]).mean(0)
    rotation_deg = np.degrees(np.arctan2(2 * pooled[0, 1], pooled[0, 0] - pooled[1, 1])) / 2
    # The curl of a mirror image is a linear combination of the two shears.
    min_mirrored_curl = max(np.linalg.eigvalsh(pooled[2:4, 2:4])[0], 1e-20)
    residuals = coarse_surface.evidence.residual[skin_mask]
    return PadFeatures(
        crease_slope=sigma_px * 2**0.5 * relief_energy**0.5,
        rim_convexity=rim_convexity,
        residual=float(np.quantile(residuals, parameters.residual_quantile)),
        gradient_rotation_deg=abs(float(rotation_deg)),
        curl_ratio=float(pooled[1, 1] / min_mirrored_curl),
    )


def _select_near_roi(coarse_surface: Surface, fine_surface: Surface, radius: float) -> BoolArray:
    """Return the mask of `coarse_surface` within `radius` side lengths of the ROI's center."""
    coarse, fine = coarse_surface.window, fine_surface.window
    rows, columns = np.indices(coarse_surface.mask.shape)
    y = coarse.top + (rows + 0.5) * coarse.step - (fine.top + fine.height / 2)
    x = coarse.left + (columns + 0.5) * coarse.step - (fine.left + fine.width / 2)
    roi_area = np.count_nonzero(fine_surface.mask) * fine.step**2
    return coarse_surface.mask & (x * x + y * y <= radius**2 * roi_area)


def _is_round_palm(trait: str, rim_convexity: float | None, parameters: PadParameters) -> bool:
    return trait == "palm" and (rim_convexity or 0.0) >= parameters.round_palm_rim_threshold


def _compute_derivative_fields(
    surface: Surface, sigma_px: float, parameters: PadParameters
) -> tuple[list[Float32Array], BoolArray]:
    """Return seven derivative fields of the slopes and the log albedo, and their valid mask."""
    normal_x, normal_y, view_cosine = cv2.split(surface.normals)
    if camera := surface.camera:
        rows, columns = (np.arange(count, dtype=np.float32) for count in view_cosine.shape)
        view_cosine = view_cosine - normal_x * ((columns - camera.cx) / camera.fx)
        view_cosine += normal_y * ((rows[:, None] - camera.cy) / camera.fy)
    valid_mask = surface.mask & (view_cosine > parameters.min_view_cosine) & (surface.albedo > 0)
    view_cosine = np.maximum(view_cosine, parameters.min_view_cosine)
    mean_albedo = np.mean(surface.albedo[valid_mask]) if valid_mask.any() else np.float32(1)
    log_albedo = np.log(np.where(valid_mask, surface.albedo, mean_albedo))
    # p and q are the slopes along x (right) and y (down).
    (dp_dx, dp_dy), (dq_dx, dq_dy), (albedo_dx, albedo_dy) = (
        _compute_gradient(cv2.GaussianBlur(image, (0, 0), sigma_px))
        for image in (normal_x / view_cosine, -normal_y / view_cosine, log_albedo)
    )
    divergence, curl = dp_dx + dq_dy, dq_dx - dp_dy
    shears = dp_dx - dq_dy, dp_dy + dq_dx
    albedo_laplacian = _compute_gradient(albedo_dx)[0] + _compute_gradient(albedo_dy)[1]
    return [divergence, curl, *shears, albedo_laplacian, albedo_dx, albedo_dy], valid_mask


def _compute_block_moments(
    surface: Surface, sigma_px: float, parameters: PadParameters
) -> Float64Array:
    """Return (B, 5, 5) second moments of divergence, curl, two shears and albedo Laplacian."""
    fields, valid_mask = _compute_derivative_fields(surface, sigma_px, parameters)
    kernel = np.ones((2 * round(parameters.erosion_radius * sigma_px) + 3,) * 2, np.uint8)
    weight = cv2.erode(valid_mask.astype(np.uint8), kernel, borderValue=0).astype(np.float32)
    # Subtracting the local mean removes the curvature of the hand, or of bent paper.
    box_size = (2 * round(parameters.local_mean_radius * sigma_px) + 1,) * 2
    local_weight = np.maximum(cv2.blur(weight, box_size), 1e-3)
    centered = ((field - cv2.blur(field * weight, box_size) / local_weight) for field in fields)
    channels = np.stack([weight, *(field * weight for field in centered)])

    block_count = parameters.blocks_per_side
    height, width = (side // block_count for side in weight.shape)
    blocks = (
        channels[:, : height * block_count, : width * block_count]
        .reshape(len(channels), block_count, height, block_count, width)
        .transpose(1, 3, 0, 2, 4)
        .reshape(block_count**2, len(channels), height * width)
    )
    sums = (blocks @ blocks.mT).astype(float)
    pixel_counts = sums[:, 0, 0]
    min_pixel_count = parameters.min_block_weight_ratio * pixel_counts.max()
    sums = sums[pixel_counts > max(min_pixel_count, parameters.min_block_pixel_count)]
    moments = sums[:, 1:, 1:] / sums[:, :1, :1]
    # Specular reflection or flicker tilts a print's normals in proportion to its albedo. The Schur
    # complement removes what the albedo gradient explains.
    cross_moments = moments[:, :5, 5:]
    albedo_precision = np.linalg.inv(moments[:, 5:, 5:] + 1e-12 * np.eye(2))
    return moments[:, :5, :5] - cross_moments @ albedo_precision @ cross_moments.mT


def _measure_rim_convexity(surface: Surface, parameters: PadParameters) -> float | None:
    """Return the median outward component of the silhouette's normals minus their local mean."""
    if surface.mask.all():
        return None
    weight = surface.mask.astype(np.float32)
    # The scale follows the subject's width, so that it suits both hands and close-ups.
    distances = cv2.distanceTransform(surface.mask.astype(np.uint8), cv2.DIST_L1, 3)
    median_distance = float(np.median(distances[surface.mask]))
    sigma_px = float(
        np.clip(parameters.rim_sigma_ratio * median_distance, *parameters.rim_sigma_range_px)
    )
    inward_x, inward_y = _compute_gradient(cv2.GaussianBlur(weight, (0, 0), sigma_px))
    magnitude = cv2.magnitude(inward_x, inward_y)
    rim_mask = (
        surface.mask
        & (distances <= max(1.0, sigma_px / 2))
        & (magnitude > parameters.min_rim_gradient / sigma_px)
    )
    if np.count_nonzero(rim_mask) < parameters.min_rim_pixel_count:
        return None
    tangential = surface.normals[..., :2] * weight[..., None]
    local_sum = cv2.GaussianBlur(tangential, (0, 0), 2 * sigma_px)[rim_mask]
    local_weight = cv2.GaussianBlur(weight, (0, 0), 2 * sigma_px)[rim_mask, None]
    deviation = tangential[rim_mask] - local_sum / local_weight
    # The normals' y points up, and the gradient's y down.
    outward = deviation[:, 1] * inward_y[rim_mask] - deviation[:, 0] * inward_x[rim_mask]
    return float(np.median(outward / magnitude[rim_mask]))


def _compute_gradient(image: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return the central differences along x (right) and y (down)."""
    return (
        cv2.Sobel(image, cv2.CV_32F, 1, 0, ksize=1, scale=0.5),
        cv2.Sobel(image, cv2.CV_32F, 0, 1, ksize=1, scale=0.5),
    )
