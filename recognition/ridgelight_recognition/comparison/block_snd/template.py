"""The template of the default comparator."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.rig import BANDS
from ridgelight_core.array_types import Float64Array, UInt8Array
from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.block_snd.geometry import (
    SND_DIRECTION_COUNT,
    get_block_grid,
)
from ridgelight_recognition.comparison.block_snd.pose_table import KeyCodes, get_key_grid
from ridgelight_recognition.comparison.block_snd.registration import (
    get_reference_shape,
    sample_reference_depth,
)
from ridgelight_recognition.features.slopes import compute_detrended_slopes
from ridgelight_recognition.features.soft_snd import compute_soft_codes
from ridgelight_recognition.features.texture_histograms import compute_texture_labels
from ridgelight_recognition.parameters import BlockSndParameters
from ridgelight_recognition.roi import Roi, Translucency
from ridgelight_recognition.traits import get_trait

TEMPLATE_VERSION = 7


@dataclass(frozen=True, eq=False)
class Template:
    """The features of a reference ROI.

    Attributes
    ----------
    trait : str
        Name of the trait.
    code_bits : (2, N // 64) ndarray
        Packed SND codes in the order of `BlockGrid.words`: unambiguous, and concave.
    key_codes : (K,) ndarray
        The strongest coarse codes, strongest first, for the search over poses.
    labels : (H // 2, W // 2) ndarray
        Surface type and orientation labels, for LH_STCC and MDCR.
    image_transform : (3, 3) ndarray or None
        `Roi.image_transform`.
    depth : ndarray of float16
        From `sample_reference_depth`; empty unless the trait has a `DepthRegistration`.
    translucency : Translucency or None
        `Roi.translucency`, from which `decide` derives the limit for casts.
    """

    trait: str
    code_bits: NDArray[np.uint64]
    key_codes: KeyCodes
    labels: UInt8Array
    image_transform: Float64Array | None
    depth: NDArray[np.float16]
    translucency: Translucency | None

    def to_bytes(self) -> bytes:
        """Return the transform and the translucency (zeros if unknown), then the arrays."""
        transform = np.zeros(9) if self.image_transform is None else self.image_transform
        ratio, bands = self.translucency or (0, (BANDS[0], BANDS[0]))
        header = np.array([*transform.flat, ratio, *map(BANDS.index, bands)], "<f8")
        arrays = header, self.code_bits, self.key_codes, self.depth, self.labels
        return b"".join(array.tobytes() for array in arrays)

    @classmethod
    def from_bytes(cls, trait: str, data: bytes) -> Self:
        """Invert `to_bytes`, or raise `InputError` if `data` is malformed."""
        record_type = _get_record_type(trait)
        error = InputError(
            f"{len(data)} bytes are no {trait} template of version {TEMPLATE_VERSION}"
        )
        if len(data) != record_type.itemsize:
            raise error
        # The copy is writable, because Numba compiles again for read-only arrays.
        record = np.frombuffer(bytearray(data), record_type)[0]
        ratio, *band_indices = record["translucency"].tolist()
        if not all(index in range(len(BANDS)) for index in band_indices):
            raise error
        short_band, long_band = (BANDS[int(index)] for index in band_indices)
        return cls(
            trait,
            record["code_bits"],
            record["key_codes"],
            record["labels"],
            record["transform"] if record["transform"].any() else None,
            record["depth"],
            Translucency(ratio, (short_band, long_band)) if ratio else None,
        )


@cache
def _get_record_type(trait: str) -> np.dtype[np.void]:
    spec = get_trait(trait)
    word_count = len(get_block_grid(spec.shape, spec.block_snd).words)
    return np.dtype(
        [
            ("transform", "<f8", (3, 3)),
            ("translucency", "<f8", (3,)),
            ("code_bits", "<u8", (2, word_count // 64)),
            ("key_codes", "<u2", (spec.block_snd.exact_search.code_count,)),
            ("depth", "<f2", get_reference_shape(spec)),
            ("labels", "u1", (spec.shape[0] // 2, spec.shape[1] // 2)),
        ]
    )


def make_template(roi: Roi, parameters: BlockSndParameters | None = None) -> Template:
    """Extract the template of the default comparator.

    Parameters
    ----------
    roi : Roi
        The reference. Its codes are invariant to an offset or a tilt of its depth.
    parameters : BlockSndParameters, optional
        By default, those of the trait.

    Returns
    -------
    Template
        The value to pass to `Index.add`.
    """
    spec = get_trait(roi.trait)
    parameters = parameters or spec.block_snd
    slopes, valid_mask = compute_detrended_slopes(roi)
    (fine_codes, coarse_codes), _ = compute_soft_codes(
        slopes, valid_mask, parameters, SND_DIRECTION_COUNT
    )
    sample_indices = get_block_grid(spec.shape, parameters).sample_indices
    values = fine_codes.take(sample_indices) * (sample_indices >= 0)
    code_bits = np.packbits([abs(values) > parameters.min_code, values < 0], 1, bitorder="little")
    return Template(
        roi.trait,
        code_bits.view("<u8"),
        get_key_grid(spec.shape, parameters).select_codes(coarse_codes, parameters),
        compute_texture_labels(slopes, valid_mask),
        roi.image_transform,
        sample_reference_depth(roi),
        roi.translucency,
    )
