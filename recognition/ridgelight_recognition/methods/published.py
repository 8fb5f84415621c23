"""Factories of the published methods. These are for evaluation and must not decide access."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ridgelight_core.array_types import Float32Array, UInt8Array
from ridgelight_core.errors import InputError
from ridgelight_recognition.baselines import binary_codes, icp, local_correlation, snd
from ridgelight_recognition.baselines.local_histograms import block_features, lh_st
from ridgelight_recognition.baselines.mdcr import Mdcr
from ridgelight_recognition.comparison.mdcr import DEFAULT_RIDGE
from ridgelight_recognition.methods.method import Method, adapt_dictionary_comparator
from ridgelight_recognition.methods.overrides import Overrides, apply_overrides
from ridgelight_recognition.parameters import BlockLayout
from ridgelight_recognition.protocols import LabelArray, Scorer
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import TraitSpec

# A larger mean depth is a distance from a camera, not the offset of a range image database.
_MAX_DEPTH_OFFSET_MM = 50


@dataclass(frozen=True)
class _MdcrParameters(BlockLayout):
    ridge: PositiveFloat = DEFAULT_RIDGE


@dataclass(frozen=True)
class _CrcParameters:
    patch_size: int
    ridge: PositiveFloat = DEFAULT_RIDGE


@dataclass(frozen=True)
class _IcpParameters:
    spacing: Annotated[int, Field(ge=1, le=16)] = icp.POINT_SPACING_PX
    iterations: PositiveInt = icp.MAX_ITERATIONS
    tolerance: NonNegativeFloat = icp.RELATIVE_TOLERANCE


def create_snd_method(
    name: str, spec: TraitSpec, overrides: Overrides, *, directions: tuple[int, ...]
) -> Method:
    """Return the published SND over `directions`."""
    search = apply_overrides(spec.snd_search, overrides)
    return Method(
        name=name,
        parameters={"directions": directions, **asdict(search)},
        extract_template=lambda roi: snd.pack_window(
            snd.encode_rotations(roi.normals)[0], search, directions
        ),
        extract_probe=lambda roi: snd.encode_rotations(roi.normals, search.rotations_deg),
        fit=partial(
            _fit_nearest_neighbor,
            partial(snd.compute_min_scores, search=search, directions=directions),
        ),
    )


def create_binary_code_method(name: str, spec: TraitSpec, overrides: Overrides) -> Method:
    """Return the Hamming distance baseline `name`."""
    search = apply_overrides(spec.snd_search, overrides)
    encode_planes, parameters = binary_codes.ENCODERS[name]
    # The kernel counts the unused planes of the last byte as agreement.
    plane_count = parameters["plane_count"]
    scale = np.float32((plane_count + -plane_count % binary_codes.PLANES_PER_BYTE) / plane_count)

    def encode_roi(roi: Roi, rotations_deg: Sequence[float]) -> UInt8Array:
        return binary_codes.pack_rotations(encode_planes(_get_height(roi)), rotations_deg)

    return Method(
        name=name,
        parameters=parameters | asdict(search),
        extract_template=lambda roi: snd.pack_window(encode_roi(roi, [0])[0], search),
        extract_probe=lambda roi: encode_roi(roi, search.rotations_deg),
        fit=partial(
            _fit_nearest_neighbor,
            lambda probes, references: snd.compute_min_scores(probes, references, search) * scale,
        ),
    )


def create_local_correlation_method(name: str, spec: TraitSpec, overrides: Overrides) -> Method:
    """Return the local correlation baseline."""
    if overrides:
        raise InputError("its window size is fixed, and it has no other parameter")

    def extract_curvature(roi: Roi) -> Float32Array:
        return local_correlation.compute_curvature_map(_get_height(roi))

    return Method(
        name=name,
        parameters={"window": local_correlation.WINDOW_SIZE},
        extract_template=extract_curvature,
        extract_probe=extract_curvature,
        fit=partial(_fit_nearest_neighbor, local_correlation.compute_correlation_distances),
    )


def create_icp_method(name: str, spec: TraitSpec, overrides: Overrides) -> Method:
    """Return the ICP baseline."""
    parameters = apply_overrides(_IcpParameters(), overrides)
    compute_distances = partial(
        icp.compute_icp_distances,
        max_iterations=parameters.iterations,
        tolerance=parameters.tolerance,
    )
    return Method(
        name=name,
        parameters=asdict(parameters),
        extract_template=_get_height,
        extract_probe=lambda roi: icp.sample_points(_get_height(roi), parameters.spacing),
        fit=partial(_fit_nearest_neighbor, compute_distances),
    )


def create_collaborative_method(
    name: str, spec: TraitSpec, overrides: Overrides, *, orientations: bool, single_block: bool
) -> Method:
    """Return MDCR or, with `single_block`, CRC; on LH_STCC or, without `orientations`, LH_ST."""
    parameters: _CrcParameters | _MdcrParameters
    if single_block:
        parameters = apply_overrides(_CrcParameters(spec.mdcr_blocks.patch_size), overrides)
        layout = BlockLayout(spec.shape, (1, 1), parameters.patch_size)
    else:
        parameters = layout = apply_overrides(
            _MdcrParameters(**asdict(spec.mdcr_blocks)), overrides
        )

    def fit_model(features: Sequence[Any], labels: LabelArray) -> Scorer:
        model = Mdcr(features, labels.tolist(), parameters.ridge)
        if single_block:
            return lambda probes: model.compute_residuals(probes)[:, 0]
        return model.compute_scores

    extract_features = partial(
        block_features, layout=layout, orientations=orientations, single_block=single_block
    )
    comparator = _RangeImageComparator(name, extract_features, fit_model)
    return _create_dictionary_method(comparator, asdict(parameters))


def create_src_method(name: str, spec: TraitSpec, overrides: Overrides) -> Method:
    """Return the SRC baseline."""
    from ridgelight_recognition.baselines import sparse_coding  # scikit-learn is slow to import.

    parameters = apply_overrides(sparse_coding.SRC_PARAMETERS, overrides)
    create_classifier = partial(sparse_coding.SrcClassifier, parameters=parameters)
    comparator = _RangeImageComparator(
        name,
        partial(sparse_coding.compute_local_pca_features, parameters=parameters),
        lambda features, labels: create_classifier(features, labels).compute_scores,
    )
    return _create_dictionary_method(comparator, asdict(parameters))


def create_lc_ksvd_method(name: str, spec: TraitSpec, overrides: Overrides) -> Method:
    """Return the LC-KSVD baseline."""
    from ridgelight_recognition.baselines import sparse_coding  # scikit-learn is slow to import.

    patch_size = spec.mdcr_blocks.patch_size
    parameters = apply_overrides(sparse_coding.LC_KSVD_PARAMETERS, overrides)
    create_classifier = partial(sparse_coding.LcKsvdClassifier, parameters=parameters)
    comparator = _RangeImageComparator(
        name,
        partial(lh_st, patch_size=patch_size),
        lambda features, labels: create_classifier(features, labels).compute_scores,
    )
    return _create_dictionary_method(comparator, {"patch_size": patch_size} | asdict(parameters))


@dataclass(frozen=True)
class _RangeImageComparator:
    """A `DictionaryComparator` on features of the range image."""

    name: str
    extract_features: Callable[[Float32Array], Any]
    fit: Callable[[Sequence[Any], LabelArray], Scorer]

    def extract_template(self, roi: Roi) -> Any:
        return self.extract_features(_get_height(roi))


def _create_dictionary_method(
    comparator: _RangeImageComparator, parameters: dict[str, Any]
) -> Method:
    return replace(adapt_dictionary_comparator(comparator), parameters=parameters)


def _fit_nearest_neighbor(
    compare: Callable[[Any, Any], NDArray[Any]], templates: Sequence[Any], labels: LabelArray
) -> Scorer:
    """Return a scorer that gives each identity the minimum score of its references."""
    start_indices = np.unique(labels, return_index=True)[1]
    return lambda probes: np.minimum.reduceat(compare(probes, templates), start_indices, axis=1)


def _get_height(roi: Roi) -> Float32Array:
    """Return the range image of the papers, in pixel units; larger is nearer."""
    # The published features are zero-padded, so a database's offset affects them and is retained.
    # A camera distance would dominate them as a step edge, so it is subtracted.
    offset = roi.depth.mean()
    depth = roi.depth - offset if abs(offset) > _MAX_DEPTH_OFFSET_MM else roi.depth
    return depth / np.float32(-roi.pixel_mm)
