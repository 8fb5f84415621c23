"""The biometric traits: one `TraitSpec` holds everything that differs between them."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveFloat

from ridgelight_core.errors import InputError
from ridgelight_core.models import FrozenModel
from ridgelight_recognition.parameters import (
    BlockLayout,
    BlockSndParameters,
    CodeBand,
    DepthRegistration,
    PoseSearch,
    ScoreTail,
    SndSearch,
    TextureLimits,
)

TraitName = Literal["palm", "knuckle", "ear"]
FingerName = Literal["forefinger", "middle", "ring", "little"]
LocatorName = Literal["finger_valleys", "pip_joint"]

FINGERS: tuple[FingerName, ...] = get_args(FingerName)

# A template stores pixel coordinates as uint8.
_RoiSide = Annotated[int, Field(ge=32, le=256)]


class TraitSpec(FrozenModel):
    """Description of a biometric trait.

    To add a trait, add an entry to `TRAITS`. Stations and commands accept it once its name is in
    `TraitName` too.

    Attributes
    ----------
    name : str
        Key in `TRAITS`, and the value of `Roi.trait`.
    shape : (int, int)
        Rows and columns of an ROI, from 32 to 256.
    pixel_mm : float
        Nominal pixel size of an ROI.
    locator : {"finger_valleys", "pip_joint"} or None
        Landmark detector that locates the ROI in a scan; None if ROIs must be precomputed.
    max_edge_width : float or None
        Limit of the sharpness check on a scan, in finger widths; None without a locator.
    texture_limits : TextureLimits
        Limits of the ``relief`` quality check.
    block_snd : BlockSndParameters
        Parameters of the default comparator.
    default_thresholds : dict of str to ScoreTail
        Threshold model for each score name, used until a site fits its own.
    threshold_origin : str
        The data behind `default_thresholds`, as reported to the operator.
    snd_search : SndSearch
        Alignment search of the published SND score and of the binary code baselines.
    mdcr_blocks : BlockLayout
        Block layout of the published MDCR.
    """

    name: str
    shape: tuple[_RoiSide, _RoiSide]
    pixel_mm: PositiveFloat
    locator: LocatorName | None
    max_edge_width: PositiveFloat | None
    texture_limits: TextureLimits
    block_snd: BlockSndParameters
    default_thresholds: dict[str, ScoreTail]
    threshold_origin: str
    snd_search: SndSearch
    mdcr_blocks: BlockLayout


_PALM_SHIFTS = PoseSearch(pose_count=1, tile=(5, 6), window=(1, 1), code_count=126)
_NEAR_PALM_POSES = PoseSearch(pose_count=9, tile=(1, 3), window=(6, 2), code_count=168)
_MOST_PALM_POSES = PoseSearch(pose_count=16, tile=(1, 2), window=(11, 6), code_count=210)
_ALL_PALM_POSES = PoseSearch(window=(13, 13), code_count=336)

# `python -m benchmarks.thresholds` prints the values of `default_thresholds`.
_PALM = TraitSpec(
    name="palm",
    shape=(128, 128),
    pixel_mm=0.5,
    locator="finger_valleys",
    max_edge_width=0.16,
    texture_limits=TextureLimits(
        min_line_kurtosis=3.65,
        max_ring_fraction=0.47,
        max_periodic_fraction=0.18,
        max_symmetry=0.58,
        sigmas_px=(1.2, 3.0),
    ),
    block_snd=BlockSndParameters(
        fine_band=CodeBand(
            sigmas_px=(1.1, 7.7),
            whitening=0.84,
            whitening_floor=0.05,
            spectral_smoothing=0.013,
            contrast_sigma_px=8.4,
        ),
        coarse_band=CodeBand(
            sigmas_px=(2.7, 7.8),
            whitening=1.1,
            whitening_floor=0.14,
            spectral_smoothing=0.013,
            contrast_sigma_px=3.25,
        ),
        key_step_px=(5, 5),
        candidate_searches=(
            (
                _PALM_SHIFTS.create_ranking(48, per_root=2, fraction=0.02, code_count=42),
                _PALM_SHIFTS.create_ranking(48, per_root=2),
                _NEAR_PALM_POSES.create_ranking(24, per_root=0.1),
                _ALL_PALM_POSES.create_ranking(6, per_root=0.02),
            ),
            (
                _NEAR_PALM_POSES.create_ranking(24, per_root=1),
                _ALL_PALM_POSES.create_ranking(6, per_root=0.02),
            ),
            (
                _MOST_PALM_POSES.create_ranking(120, fraction=0.07),
                _ALL_PALM_POSES.create_ranking(32, per_root=0.5),
            ),
        ),
        exact_search=_ALL_PALM_POSES,
        pose_hypothesis_count=3,
        min_hypothesis_evidence=-13,
        block_grid=(8, 8),
        stretch_sigma_px=1.3,
        max_block_evidence=8,
        min_evidence=-30,
        evidence_scale=90,
    ),
    default_thresholds={
        "default": ScoreTail(anchor=0.319, per_decade=0.949),
    },
    threshold_origin="the default fit on relief derived from photographs and on simulated palms",
    snd_search=SndSearch(window=(112, 112), shift=(7, 7)),
    mdcr_blocks=BlockLayout(size=(116, 116), grid=(4, 4), patch_size=12),
)

_KNUCKLE = TraitSpec(
    name="knuckle",
    # The finger axis is horizontal.
    shape=(70, 100),
    pixel_mm=0.25,
    locator="pip_joint",
    max_edge_width=0.1,
    texture_limits=TextureLimits(
        min_line_kurtosis=4.0,
        max_ring_fraction=0.65,
        max_periodic_fraction=0.32,
        max_symmetry=0.75,
        sigmas_px=(1.0, 2.0),
    ),
    block_snd=BlockSndParameters(
        fine_band=CodeBand(
            sigmas_px=(0.95, 3.3),
            whitening=1.18,
            whitening_floor=0.07,
            spectral_smoothing=0.018,
            contrast_sigma_px=8.4,
        ),
        coarse_band=CodeBand(
            sigmas_px=(1.6, 4),
            whitening=1.1,
            whitening_floor=0.07,
            spectral_smoothing=0.018,
            contrast_sigma_px=6,
        ),
        key_step_px=(2, 2),
        candidate_searches=(
            (
                PoseSearch(pose_count=5, tile=(2, 3), window=(7, 6), code_count=252).create_ranking(
                    8, per_root=0.1
                ),
            ),
            (
                PoseSearch(
                    pose_count=5, tile=(2, 3), window=(13, 10), code_count=252
                ).create_ranking(100, fraction=0.2),
                PoseSearch(
                    pose_count=16, tile=(1, 2), window=(31, 16), code_count=504
                ).create_ranking(32, per_root=1.5),
            ),
        ),
        exact_search=PoseSearch(window=(33, 33), code_count=1008),
        pose_hypothesis_count=4,
        block_grid=(5, 10),
        stretch_sigma_px=0.9,
        max_block_evidence=8,
        min_evidence=-30,
        evidence_scale=80,
        min_texture_correlations=(0.14, 0.25),
    ),
    default_thresholds={
        "default": ScoreTail(anchor=0.3, per_decade=0.95),
    },
    threshold_origin="the default fit on real and simulated knuckles",
    snd_search=SndSearch(window=(34, 50), shift=(18, 25), rotations_deg=tuple(range(-10, 11, 2))),
    # The MDCR paper has no knuckles: this is its ear layout, transposed, on a 4 x 4 grid.
    mdcr_blocks=BlockLayout(size=(60, 90), grid=(4, 4), patch_size=10),
)

_EAR = TraitSpec(
    name="ear",
    shape=(96, 65),
    pixel_mm=0.7,
    locator=None,
    max_edge_width=None,
    texture_limits=TextureLimits(
        min_line_kurtosis=4.0,
        max_ring_fraction=0.65,
        max_periodic_fraction=0.25,
        max_symmetry=0.9,
        sigmas_px=(1.2, 4.0),
    ),
    block_snd=BlockSndParameters(
        fine_band=CodeBand(
            sigmas_px=(1.5, 4),
            whitening=0.6,
            whitening_floor=0.05,
            spectral_smoothing=0.013,
            contrast_sigma_px=20,
        ),
        coarse_band=CodeBand(
            sigmas_px=(2, 4),
            whitening=1,
            whitening_floor=0.14,
            spectral_smoothing=0.05,
            contrast_sigma_px=4,
        ),
        key_step_px=(2, 2),
        candidate_searches=(
            (
                PoseSearch(pose_count=5, tile=(2, 3), window=(4, 5), code_count=252).create_ranking(
                    16, per_root=0.5
                ),
            ),
            # SND codes rank ears poorly, so this stage prunes only a large gallery.
            (
                PoseSearch(pose_count=5, tile=(2, 3), window=(8, 6), code_count=252).create_ranking(
                    400, per_root=10
                ),
            ),
        ),
        exact_search=PoseSearch(window=(17, 17), code_count=756),
        pose_sigmas=(0.05, 7.5, 16),
        pose_hypothesis_count=1,
        block_grid=(7, 5),
        stretch_sigma_px=0.5,
        max_block_evidence=8,
        min_evidence=-0.1,
        evidence_scale=0.4,
        # Above any evidence: a fixed pattern is too shallow to change a depth residual.
        min_pattern_evidence=100,
        depth_registration=DepthRegistration(),
    ),
    default_thresholds={
        "default": ScoreTail(anchor=0.29, per_decade=0.957),
    },
    threshold_origin="the default fit on simulated ears",
    # The SND paper has no ears: this is its palm search on a smaller window.
    snd_search=SndSearch(window=(80, 48), shift=(7, 7)),
    mdcr_blocks=BlockLayout(size=(90, 60), grid=(4, 6), patch_size=10),
)

TRAITS: dict[str, TraitSpec] = {spec.name: spec for spec in (_PALM, _KNUCKLE, _EAR)}
"""The specification of each trait, by name."""


def get_trait(name: str) -> TraitSpec:
    """Return the specification of the trait `name`, or raise `InputError`."""
    if name not in TRAITS:
        raise InputError(f"unknown trait {name!r}: choose {', '.join(TRAITS)}")
    return TRAITS[name]
