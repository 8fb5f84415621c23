"""Adapter that gives a plain `Comparator` the interface of a `StagedComparator`."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ridgelight_core.array_types import Float32Array
from ridgelight_core.errors import InputError
from ridgelight_recognition.protocols import CandidateIndex, Comparator, ComparisonResult, VoteRole
from ridgelight_recognition.roi import Roi


class ExhaustiveIndex:
    """A `CandidateIndex` that selects every reference."""

    def __init__(self) -> None:
        self._sample_ids: set[int] = set()

    def add(self, templates: Mapping[int, object]) -> None:
        """Add the sample IDs of `templates`."""
        self._sample_ids.update(templates)

    def remove(self, sample_ids: Collection[int]) -> None:
        """Remove `sample_ids`."""
        self._sample_ids.difference_update(sample_ids)

    def search(self, probe: Roi, exclude: Collection[int]) -> set[int]:
        """Return all sample IDs except those in `exclude`."""
        return self._sample_ids.difference(exclude)


class SingleStageComparator[T]:
    """A `Comparator` with one search stage, no vote and validated scores."""

    max_score = math.inf
    vote_role: VoteRole = "none"

    def __init__(self, comparator: Comparator[T]) -> None:
        self._comparator = comparator
        self.name, self.template_version = comparator.name, comparator.template_version

    def extract_template(self, roi: Roi) -> T:
        """Return the template of `roi`."""
        return self._comparator.extract_template(roi)

    def serialize_template(self, template: T) -> bytes:
        """Return the stored form of `template`."""
        return self._comparator.serialize_template(template)

    def deserialize_template(self, data: bytes, trait: str) -> T:
        """Return the template that `data` stores."""
        return self._comparator.deserialize_template(data, trait)

    def compare(self, probe: Roi, references: Sequence[T]) -> Float32Array:
        """Return one score per reference, with NaN replaced by infinity."""
        scores = np.asarray(self._comparator.compare(probe, references), np.float32)
        if scores.shape != (len(references),):
            raise InputError(
                f"comparator {self.name!r} returned scores of shape {scores.shape} "
                f"for {len(references)} references"
            )
        # A negative score is below every threshold, so a similarity would match non-mated probes.
        if (scores < 0).any():
            raise InputError(
                f"comparator {self.name!r} returned the negative score {np.nanmin(scores):g}",
                hint="return non-negative distances",
            )
        return np.fmin(scores, np.float32(np.inf))

    def create_candidate_index(self, trait: str) -> ExhaustiveIndex:
        """Return an index that selects every reference."""
        return ExhaustiveIndex()

    def iter_stages(self, probe: Roi) -> Iterator[_Stage[T]]:
        """Yield the only stage."""
        yield _Stage(self, probe)


@dataclass(frozen=True)
class _Stage[T]:
    comparator: SingleStageComparator[T]
    probe: Roi

    def select_candidates(
        self, candidate_index: CandidateIndex[T], exclude: Collection[int]
    ) -> Iterable[int]:
        return candidate_index.search(self.probe, exclude)

    def compare(self, references: Sequence[T]) -> ComparisonResult:
        return ComparisonResult(self.comparator.compare(self.probe, references))
