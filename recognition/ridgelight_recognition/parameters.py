"""Validated parameter classes. `traits.TRAITS` holds their values for each trait.

Lengths are in ROI pixels and pairs are (rows, columns), unless a field says otherwise.
"""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ridgelight_core.errors import InputError
from ridgelight_core.models import FrozenModel

MethodName = Literal["default", "snd", "mdcr"]
"""The methods that can decide access."""

Fraction = Annotated[float, Field(ge=0, le=1)]
# More blocks would have too few codes each to give evidence.
BlockCount = Annotated[int, Field(ge=1, le=16)]

LANE_COUNT = 32
"""The number of poses in one vector."""

# The pixel count of a patch must fit in uint8.
_MAX_PATCH_SIZE = 15


class CodeBand(FrozenModel):
    """The filter behind one band of soft SND codes.

    Attributes
    ----------
    sigmas_px : (float, float)
        Standard deviations of the Gaussian low-pass and high-pass filters.
    whitening : float
        Exponent of the spectral whitening: 0 for none, 1 for a flat curvature spectrum.
    whitening_floor : float
        Fraction of the mean power that is added to the spectrum. It limits the gain on noise.
    spectral_smoothing : float
        Gaussian smoothing of that spectrum, as a fraction of the Nyquist frequency.
    contrast_sigma_px : float
        Standard deviation of the window over which the curvature is normalized.
    contrast_floor : float
        Fraction of the median mean square that is added to the local one.
    anisotropy : float
        Weight of a direction's own mean square against that of all directions.
    """

    sigmas_px: tuple[PositiveFloat, PositiveFloat]
    whitening: NonNegativeFloat
    whitening_floor: PositiveFloat
    spectral_smoothing: PositiveFloat
    contrast_sigma_px: PositiveFloat
    contrast_floor: PositiveFloat = 0.1
    anisotropy: Fraction = 0.9


class PoseSearch(FrozenModel):
    """A lattice of rigid poses at which the key codes of a reference are correlated with a probe.

    One vector holds 32 poses: `pose_count` scales and rotations at each shift of a tile. The tiles
    fill the ellipse inside `window`.

    Attributes
    ----------
    pose_count : int
        Number of combinations of scale and rotation, from the nearest to the identity.
    tile : (int, int)
        Number of shifts in one vector.
    window : (int, int)
        Number of tiles, centered on no shift.
    stride : (int, int)
        Distance between two shifts, in steps of the key grid.
    code_count : int
        Number of key codes, from the strongest.
    """

    pose_count: PositiveInt = LANE_COUNT
    tile: tuple[PositiveInt, PositiveInt] = (1, 1)
    window: tuple[PositiveInt, PositiveInt]
    stride: tuple[PositiveInt, PositiveInt] = (1, 1)
    code_count: Annotated[int, Field(ge=1, le=8192)]

    @model_validator(mode="after")
    def _validate_lane_count(self) -> Self:
        if self.pose_count * math.prod(self.tile) > LANE_COUNT:
            raise ValueError(f"pose_count times the size of tile must be at most {LANE_COUNT}")
        return self

    def create_ranking(
        self, count: int, *, per_root: float = 0, fraction: float = 0, code_count: int | None = None
    ) -> Ranking:
        """Return the `Ranking` at these poses, optionally with another `code_count`."""
        return Ranking.model_validate(
            dict(
                self,
                code_count=code_count or self.code_count,
                candidate_count=count,
                candidates_per_root=per_root,
                candidate_fraction=fraction,
            )
        )


class Ranking(PoseSearch):
    """One step of a 1:N search, which keeps the references with the best correlation.

    In a gallery of N, it keeps ``candidate_count + candidates_per_root * sqrt(N) +
    candidate_fraction * N``.
    """

    candidate_count: PositiveInt
    candidates_per_root: NonNegativeFloat = 0
    candidate_fraction: Fraction = 0


class DepthRegistration(FrozenModel):
    """Parameters of the 3D registration of a rigid trait. All are empirical, on simulated ears.

    Depths are in ROI pixels too.

    Attributes
    ----------
    smoothing_sigma_px : float
        Standard deviation of the Gaussian filter on both range images.
    residual_scales_px : (float, float)
        Scale of the robust weights in the first and the last iteration.
    iteration_count : int
        Number of Gauss-Newton iterations.
    max_stretch : float
        A motion that stretches or compresses any direction by more than this gives no evidence.
    occlusion_residual_px : float
        A point with a larger residual is occluded, and so is its neighborhood.
    depth_noise_px, lateral_noise_px : float
        Scale of a mated pair's residual at zero slope, and its growth per unit of slope.
    relief_sigma_px : float
        Standard deviation of the window in which the local relief, the deviation of the slopes,
        is measured.
    relief_gain_px, max_relief : float
        A non-mated pair's residual has an additional scale of this gain times the local relief,
        which saturates at `max_relief`.
    point_bias : float
        Evidence added for each informative point, so that a typical non-mated pair has as much as
        a flat or an occluded surface: none.
    """

    smoothing_sigma_px: PositiveFloat = 2
    residual_scales_px: tuple[PositiveFloat, PositiveFloat] = (3, 0.5)
    iteration_count: PositiveInt = 14
    max_stretch: Annotated[float, Field(gt=1)] = 1.35
    occlusion_residual_px: PositiveFloat = 4
    depth_noise_px: PositiveFloat = 0.18
    lateral_noise_px: NonNegativeFloat = 0.22
    relief_sigma_px: PositiveFloat = 3
    relief_gain_px: PositiveFloat = 1.5
    max_relief: PositiveFloat = 0.18
    point_bias: float = 0.31


class BlockSndParameters(FrozenModel):
    """Parameters of the default comparator.

    All values are empirical: the even-numbered subjects of the real sets, and simulated scans.
    A change to template extraction or to any score requires a new template version, and new default
    thresholds from ``python -m benchmarks.thresholds``.

    Attributes
    ----------
    fine_band, coarse_band : CodeBand
        Codes for the evidence, and for the search over poses.
    min_code : float
        A reference's soft code of a smaller magnitude is ambiguous.
    key_step_px : (int, int)
        Spacing of the grid of key codes, and so of the shifts of a search.
    pose_step : float
        Step of the logarithm of the scale, and of the rotation in radians.
    candidate_searches : tuple of tuple of Ranking
        Stages of the 1:N search, from the narrowest to the widest. Each is a cascade.
    exact_search : PoseSearch
        The search that proposes the poses of a comparison.
    pose_sigmas : (float, float, float)
        Prior standard deviations of the logarithm of the scale, the rotation in degrees, and the
        shift.
    pose_hypothesis_count : int
        Number of proposed poses that are aligned elastically.
    min_hypothesis_evidence : float
        If the first pose has no more evidence than this, the others are not aligned.
    block_grid : (int, int)
        Number of blocks, each of which has its own displacement.
    stretch_sigma_px : float
        Standard deviation of the difference between the displacements of adjacent blocks.
    mated_response : float
        Expected response of the probe to one code of a mated reference, out of 3.
    block_variance_weight : float
        Weight of a block's own null variance against that pooled over all blocks.
    outlier_probability : float
        Probability that a block of a mated pair is occluded or changed.
    max_block_evidence : float
        Upper bound on a block's log-likelihood ratio.
    block_bias : float
        Evidence added for each block, so that the non-mated tail does not depend on the overlap.
    winsorized_fraction : float
        This fraction of the blocks in the overlap, the best ones, counts as the worst among them.
    min_evidence, evidence_scale : float
        The score is ``0.5 * exp(-max(evidence - min_evidence, 0) / evidence_scale)``.
    min_pattern_evidence : float
        A comparison with more evidence is checked for a fixed pattern.
    min_texture_correlations : (float, float)
        LH_STCC correlations below which an agreement at an unknown position is a fixed pattern: if
        it is affine, and if it is a pure translation.
    exclusion_radius_px : float
        Block displacements within this distance of a fixed pattern's pose give no evidence.
    depth_registration : DepthRegistration or None
        For a rigid trait: the evidence is that of a 3D registration from the proposed poses, in
        place of that of the blocks.
    """

    fine_band: CodeBand
    coarse_band: CodeBand
    min_code: NonNegativeFloat = 0.6
    key_step_px: tuple[PositiveInt, PositiveInt]
    pose_step: PositiveFloat = 0.08
    candidate_searches: Annotated[
        tuple[Annotated[tuple[Ranking, ...], Field(min_length=1)], ...], Field(min_length=1)
    ]
    exact_search: PoseSearch
    pose_sigmas: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.13, 7.5, 16.0)
    pose_hypothesis_count: Annotated[int, Field(ge=1, le=LANE_COUNT)]
    min_hypothesis_evidence: float = -1000
    block_grid: tuple[BlockCount, BlockCount]
    stretch_sigma_px: PositiveFloat
    mated_response: PositiveFloat = 1.18
    block_variance_weight: Annotated[float, Field(ge=0, lt=1)] = 0.8
    outlier_probability: Annotated[float, Field(gt=0, lt=1)] = 0.4
    max_block_evidence: PositiveFloat
    block_bias: float = 0.7
    winsorized_fraction: Fraction = 0.25
    min_evidence: float
    evidence_scale: PositiveFloat
    min_pattern_evidence: float = -3
    min_texture_correlations: tuple[float, float] = (0.28, 0.48)
    exclusion_radius_px: PositiveFloat = 3
    depth_registration: DepthRegistration | None = None

    @model_validator(mode="after")
    def _validate_code_counts(self) -> Self:
        limit = self.exact_search.code_count
        if any(each.code_count > limit for search in self.candidate_searches for each in search):
            raise ValueError(f"a code_count of candidate_searches exceeds exact_search's, {limit}")
        return self


class TextureLimits(FrozenModel):
    """Trait-specific limits of the ``relief`` quality check.

    All values are empirical: palm relief derived from photographs, and simulated knuckles and ears.

    Attributes
    ----------
    min_line_kurtosis : float
        Minimum kurtosis of the whitened line filter responses. Gaussian noise gives about 3.4.
    max_ring_fraction : float
        Maximum fraction of the spectral energy by which one wavelength exceeds its neighbors.
    max_periodic_fraction : float
        Maximum fraction of the spectral energy in isolated peaks, at enrollment.
    max_symmetry : float
        Maximum agreement of an ROI with its 180-degree rotation, at enrollment.
    sigmas_px : (float, float)
        Difference-of-Gaussians band in which these two are measured.
    """

    min_line_kurtosis: PositiveFloat
    max_ring_fraction: Fraction
    max_periodic_fraction: Fraction
    max_symmetry: Fraction
    sigmas_px: tuple[PositiveFloat, PositiveFloat]


class ScoreTail(FrozenModel):
    """Power-law model of the lower tail of the non-mated score distribution.

    Attributes
    ----------
    anchor : float
        Score at a false match rate (FMR) of 0.01 per comparison.
    per_decade : float
        Factor on that score for each tenfold reduction of the FMR.
    """

    anchor: NonNegativeFloat
    per_decade: Annotated[float, Field(gt=0, lt=1)]


@dataclass(frozen=True)
class SndSearch:
    """Alignment search of the published Surface Normal Direction (SND) score.

    Parameters
    ----------
    window : (int, int)
        Rows and columns of the central window of the reference, in pixels.
    shift : (int, int)
        Maximum shift of the probe in each direction, as rows and columns.
    rotations_deg : tuple of float
        Probe rotations that are searched, counterclockwise.

    Raises
    ------
    InputError
        If a size is not a positive integer, a shift is negative or a rotation is not finite.
    """

    window: tuple[int, int]
    shift: tuple[int, int] = (0, 0)
    rotations_deg: tuple[float, ...] = (0,)

    def __post_init__(self) -> None:
        _validate_integer_pair("window", self.window, min_value=1)
        _validate_integer_pair("shift", self.shift, min_value=0)
        angles = _convert_to_tuple(self.rotations_deg)
        if not angles or not all(isinstance(a, Real) and math.isfinite(a) for a in angles):
            raise InputError(
                f"rotations_deg must be one or more finite angles, not {self.rotations_deg!r}"
            )


@dataclass(frozen=True)
class BlockLayout:
    """Evenly spaced blocks of local histograms, each of which is one dictionary of MDCR.

    Parameters
    ----------
    size : (int, int)
        Rows and columns of a block, in pixels.
    grid : (int, int)
        Number of blocks along each axis.
    patch_size : int
        Side of the square patch that one histogram covers, from 1 to 15 pixels.
    """

    size: tuple[int, int]
    grid: tuple[int, int]
    patch_size: int

    def __post_init__(self) -> None:
        if not isinstance(self.patch_size, Integral) or not 1 <= self.patch_size <= _MAX_PATCH_SIZE:
            raise InputError(
                f"patch_size must be an integer from 1 to {_MAX_PATCH_SIZE}, "
                f"not {self.patch_size!r}"
            )
        _validate_integer_pair("size", self.size, min_value=self.patch_size)
        _validate_integer_pair("grid", self.grid, min_value=1)


def _convert_to_tuple(values: Any) -> tuple[Any, ...]:
    """Return `values` as a tuple, which is empty for a scalar."""
    try:
        return tuple(values)
    except TypeError:
        return ()


def _validate_integer_pair(name: str, pair: object, min_value: int) -> None:
    values = _convert_to_tuple(pair)
    if len(values) != 2 or not all(isinstance(v, Integral) and int(v) >= min_value for v in values):
        raise InputError(f"{name} must be two integers of at least {min_value}, not {pair!r}")
