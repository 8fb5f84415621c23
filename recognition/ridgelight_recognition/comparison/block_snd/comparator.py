"""The default comparator: the evidence of elastically aligned SND codes, confirmed by MDCR."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ridgelight_core.array_types import Float32Array
from ridgelight_core.parallel import limit_blas_threads, run_in_parallel
from ridgelight_recognition.comparison.block_snd.alignment import Alignment
from ridgelight_recognition.comparison.block_snd.coarse_index import CoarseSndIndex
from ridgelight_recognition.comparison.block_snd.fixed_pattern import find_pattern_poses
from ridgelight_recognition.comparison.block_snd.probe import PreparedProbe
from ridgelight_recognition.comparison.block_snd.template import (
    TEMPLATE_VERSION,
    Template,
    make_template,
)
from ridgelight_recognition.comparison.mdcr import MdcrClassifier
from ridgelight_recognition.features.texture_histograms import (
    compute_block_histograms,
    warp_labels,
)
from ridgelight_recognition.parameters import BlockSndParameters, Ranking
from ridgelight_recognition.protocols import CandidateIndex, ComparisonResult, VoteRole
from ridgelight_recognition.roi import Roi

MAX_DISTANCE = 0.5
_VOTE_ROLES: dict[str, VoteRole] = {"default": "confirm", "snd": "none", "mdcr": "select"}


@dataclass(frozen=True)
class BlockSndComparator:
    """The built-in `StagedComparator`. Scores fall from 0.5 toward 0 as the evidence grows.

    Parameters
    ----------
    name : {"default", "snd", "mdcr"}
        The method. All share one template format and one score. ``snd`` omits MDCR's vote, and
        ``mdcr`` lets the vote select the identity.
    parameters : BlockSndParameters, optional
        For an evaluation only; by default, those of the trait.
    """

    name: str = "default"
    parameters: BlockSndParameters | None = None
    template_version = TEMPLATE_VERSION
    max_score = MAX_DISTANCE

    @property
    def vote_role(self) -> VoteRole:
        """Role of the MDCR vote in a decision."""
        return _VOTE_ROLES[self.name]

    def extract_template(self, roi: Roi) -> Template:
        """Return the template of `roi`."""
        return make_template(roi, self.parameters)

    def serialize_template(self, template: Template) -> bytes:
        """Return the stored form of `template`."""
        return template.to_bytes()

    def deserialize_template(self, data: bytes, trait: str) -> Template:
        """Return the template that `data` stores."""
        return Template.from_bytes(trait, data)

    @limit_blas_threads()
    def compare(self, probe: Roi, references: Sequence[Template]) -> Float32Array:
        """Return the score of `probe` against each of `references`."""
        return _ProbeComparison(PreparedProbe(probe, self.parameters)).compare(references).scores

    def create_candidate_index(self, trait: str) -> CoarseSndIndex:
        """Return an empty index of coarse SND codes."""
        return CoarseSndIndex(trait, self.parameters)

    def iter_stages(self, probe: Roi) -> Iterator[_Stage]:
        """Yield a stage for each candidate search. A pair has the same score in all of them."""
        comparison = _ProbeComparison(PreparedProbe(probe, self.parameters))
        for search in comparison.probe.parameters.candidate_searches:
            yield _Stage(comparison, search)


class _PairResult(NamedTuple):
    pose: Float32Array
    score: float
    score_with_pattern: float


class _ProbeComparison:
    """The comparisons of one probe. Each reference is aligned once, whichever stage asks."""

    def __init__(self, probe: PreparedProbe) -> None:
        self.probe = probe
        self._results: dict[Template, _PairResult] = {}

    def compare(self, references: Sequence[Template]) -> ComparisonResult:
        pending = [reference for reference in references if reference not in self._results]

        def compare_chunk(start: int, stop: int) -> None:
            chunk = pending[start:stop]
            for reference, alignment in zip(chunk, self.probe.align(chunk), strict=True):
                self._results[reference] = self._score_alignment(reference, alignment)

        if pending:
            self.probe.get_pose_table(self.probe.parameters.exact_search)
        run_in_parallel(compare_chunk, len(pending), min_chunk_size=2)
        results = [self._results[reference] for reference in references]
        return ComparisonResult(
            np.array([result.score for result in results], np.float32),
            partial(self._predict_identity, references),
            min((result.score_with_pattern for result in results), default=math.inf),
        )

    def _score_alignment(self, reference: Template, alignment: Alignment) -> _PairResult:
        score = self._compute_distance(alignment)
        is_significant = alignment.evidence > self.probe.parameters.min_pattern_evidence
        if is_significant and (poses := find_pattern_poses(self.probe, reference, alignment)):
            (alignment,) = self.probe.align([reference], poses)
            return _PairResult(alignment.pose, self._compute_distance(alignment), score)
        return _PairResult(alignment.pose, score, math.inf)

    def _compute_distance(self, alignment: Alignment) -> float:
        """Map evidence to a distance whose power-law tail is the evidence's exponential tail."""
        parameters = self.probe.parameters
        excess = max(alignment.evidence - parameters.min_evidence, 0)
        return MAX_DISTANCE * math.exp(-excess / parameters.evidence_scale)

    def _predict_identity(self, references: Sequence[Template], identities: Sequence[str]) -> str:
        """Return the vote of MDCR, with the references aligned to the probe as its dictionaries."""
        features = [
            compute_block_histograms(warp_labels(each.labels, self._results[each].pose))
            for each in references
        ]
        probe_features = compute_block_histograms(self.probe.labels)
        return MdcrClassifier(features, identities).predict([probe_features])[0]


@dataclass(frozen=True)
class _Stage:
    comparison: _ProbeComparison
    search: tuple[Ranking, ...]

    def select_candidates(
        self, candidate_index: CandidateIndex[Template], exclude: Collection[int]
    ) -> Iterable[int]:
        probe = self.comparison.probe
        if isinstance(candidate_index, CoarseSndIndex):
            return candidate_index.search_prepared(probe, self.search, exclude)
        return candidate_index.search(probe.roi, exclude)

    def compare(self, references: Sequence[Template]) -> ComparisonResult:
        return self.comparison.compare(references)
