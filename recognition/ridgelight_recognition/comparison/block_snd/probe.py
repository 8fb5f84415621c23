"""A probe, prepared once for comparison with many references."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched

import numpy as np

from ridgelight_core.array_types import Float32Array, UInt8Array
from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.block_snd.alignment import Alignment, align_references
from ridgelight_recognition.comparison.block_snd.correlation import (
    correlate_quadrants,
    create_response_maps,
)
from ridgelight_recognition.comparison.block_snd.geometry import DIRECTION_COUNT, get_block_grid
from ridgelight_recognition.comparison.block_snd.pose_table import (
    PoseTable,
    create_pose_table,
    select_poses,
)
from ridgelight_recognition.comparison.block_snd.registration import RangeProbe
from ridgelight_recognition.comparison.block_snd.template import Template
from ridgelight_recognition.features.slopes import compute_detrended_slopes
from ridgelight_recognition.features.soft_snd import compute_soft_codes
from ridgelight_recognition.features.texture_histograms import compute_texture_labels
from ridgelight_recognition.parameters import BlockSndParameters, PoseSearch
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import get_trait

# References per call of the kernel. It bounds the copy of their codes.
_BATCH_SIZE = 64


class PreparedProbe:
    """The response maps of an ROI. Its methods are thread-safe."""

    def __init__(self, roi: Roi, parameters: BlockSndParameters | None = None) -> None:
        spec = get_trait(roi.trait)
        self.roi, self.parameters = roi, parameters or spec.block_snd
        self.grid = get_block_grid(spec.shape, self.parameters)
        self._slopes, self._valid_mask = compute_detrended_slopes(roi)
        (self.fine_codes, self._coarse_codes), code_mask = compute_soft_codes(
            self._slopes, self._valid_mask, self.parameters, DIRECTION_COUNT
        )
        self._fine_maps = create_response_maps(self.fine_codes, code_mask)
        self._tables: dict[object, PoseTable] = {}
        registration = self.parameters.depth_registration
        self._range_probe = RangeProbe(roi, registration) if registration else None

    @cached_property
    def labels(self) -> UInt8Array:
        """Surface type and orientation labels at half resolution."""
        return compute_texture_labels(self._slopes, self._valid_mask)

    def get_pose_table(self, search: PoseSearch) -> PoseTable:
        """Return the coarse responses under the poses of `search`."""
        lattice = search.pose_count, search.tile, search.window, search.stride
        if lattice not in self._tables:
            self._tables[lattice] = create_pose_table(self._coarse_codes, self.parameters, search)
        return self._tables[lattice]

    def correlate_quadrants(self, reference: Template, pose: Float32Array) -> Float32Array:
        """Return the (4, 16, 16) correlations of the reference's quadrants around `pose`."""
        return correlate_quadrants(self._fine_maps, self.grid, reference.code_bits, pose)

    def align(
        self, references: Sequence[Template], excluded_poses: Sequence[Float32Array] = ()
    ) -> Iterator[Alignment]:
        """Yield the alignment with the most evidence for each of `references`.

        Block displacements near one of the (2, 3) `excluded_poses` count as outliers.
        """
        if trait := next((each.trait for each in references if each.trait != self.roi.trait), None):
            raise InputError(f"a {self.roi.trait} cannot be compared with a {trait}")
        table = self.get_pose_table(self.parameters.exact_search)
        if self._range_probe:
            displacements = np.zeros(self.grid.model.centers.shape, np.int32)
            for reference in references:
                indices = select_poses(
                    table, reference.key_codes, self.parameters.pose_hypothesis_count
                )
                motion = self._range_probe.register_reference(reference.depth, table.poses[indices])
                yield Alignment(*motion, displacements, np.zeros(len(displacements), np.int16))
            return
        for batch in batched(references, _BATCH_SIZE, strict=False):
            fields = align_references(
                self._fine_maps,
                table,
                self.grid,
                np.array([reference.code_bits for reference in batch]),
                np.array([reference.key_codes for reference in batch]),
                np.array(excluded_poses, np.float32).reshape(-1, 2, 3),
            )
            yield from map(Alignment, fields[0].tolist(), *fields[1:], strict=True)
