"""Batched comparison of every probe with the gallery, by several methods at once.

Each source is read once. Only the reference templates and the scores stay in memory.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ridgelight.evaluation.datasets import Sample
from ridgelight.evaluation.protocols import EvaluationProtocol, Split, compute_open_set_size
from ridgelight.evaluation.roi_loading import AcquisitionFailure, AcquisitionResult, RoiLoader
from ridgelight.executor import map_jobs
from ridgelight_core.errors import InputError
from ridgelight_core.parallel import map_in_parallel
from ridgelight_core.progress import Progress
from ridgelight_recognition.methods.method import Method
from ridgelight_recognition.metrics import IndexArray, ScoreArray
from ridgelight_recognition.protocols import Scorer
from ridgelight_recognition.roi import Roi, Translucency

# Batch sizes are fixed because the rounding of a matrix product depends on its shape, and a
# cluster must reproduce the local scores exactly.
_ROI_BATCH_SIZE = 128
_SCAN_BATCH_SIZE = 16

_fit_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class ScoreMatrices:
    """One method's (probe_count, identity_count) distances, and the time that they took.

    `closed_set` is against the whole gallery, and `open_set` against the reduced one. `attacks`
    has a row for each acquired attack, against the whole gallery.
    """

    closed_set: ScoreArray
    open_set: ScoreArray
    duration_s: float
    attacks: ScoreArray = field(default_factory=lambda: np.empty((0, 0), np.float32))


@dataclass(eq=False, repr=False)
class ScoredSplit:
    """The acquired samples of a split, and their scores.

    Attributes
    ----------
    references, probes, attacks : list of Sample
        The samples that passed the checks.
    failures, attack_failures : list of AcquisitionFailure
        All other bona fide samples, and all other attacks.
    translucencies : dict of str to Translucency or None
        That of each acquired sample, by its name.
    duplicate_probes : list of Sample
        Probes whose ROI equals that of a reference.
    matrices : dict of str to ScoreMatrices
        Scores by method name.
    """

    references: list[Sample] = field(default_factory=list)
    probes: list[Sample] = field(default_factory=list)
    failures: list[AcquisitionFailure] = field(default_factory=list)
    attacks: list[Sample] = field(default_factory=list)
    attack_failures: list[AcquisitionFailure] = field(default_factory=list)
    translucencies: dict[str, Translucency | None] = field(default_factory=dict)
    duplicate_probes: list[Sample] = field(default_factory=list)
    matrices: dict[str, ScoreMatrices] = field(default_factory=dict)

    @property
    def identities(self) -> list[str]:
        """The enrolled identities, one per score column."""
        return list(dict.fromkeys(sample.identity for sample in self.references))

    @property
    def mated_probes(self) -> list[Sample]:
        """The probes whose identity is enrolled."""
        identities = set(self.identities)
        return [probe for probe in self.probes if probe.identity in identities]

    def get_mated_columns(self, samples: Sequence[Sample]) -> IndexArray:
        """Return the score column of each sample's identity, or -1 if it is not enrolled."""
        columns = {identity: column for column, identity in enumerate(self.identities)}
        return np.array([columns.get(sample.identity, -1) for sample in samples], np.int64)


def score_split(
    split: Split,
    protocol: EvaluationProtocol,
    methods: Sequence[Method],
    loader: RoiLoader,
    scheduler: str | None,
    progress: Progress,
) -> ScoredSplit:
    """Enroll the references of `split` and compare each probe with each identity.

    Raises
    ------
    InputError
        If a source is unreadable, or too few samples are acquired to measure an error rate.
    """
    scored = ScoredSplit()
    reference_digests: set[str] = set()
    templates: dict[str, list[Any]] = defaultdict(list)
    extract_templates = partial(_extract_templates, loader, methods)
    for acquisition, batch_templates in _map_batches(
        extract_templates, split.references, scheduler, progress, "Enrolling"
    ):
        scored.references += acquisition.samples
        scored.failures += acquisition.failures
        scored.translucencies |= acquisition.translucencies
        reference_digests.update(acquisition.digests)
        for method in methods:
            templates[method.name] += [each[method.name] for each in batch_templates]
    identities = scored.identities
    if len(identities) < 2:
        raise _create_acquisition_error("fewer than two subjects are enrolled", scored.failures[0])

    unenrolled_count = len({sample.identity for sample in split.probes}.difference(identities))
    open_set_size = compute_open_set_size(len(identities), unenrolled_count, protocol)
    labels = scored.get_mated_columns(scored.references)
    scorer = _BatchScorer(loader, methods, templates, labels, frozenset(identities[:open_set_size]))
    batches_by_method: dict[str, list[ScoreMatrices]] = defaultdict(list)
    for acquisition, batch_matrices in _map_batches(
        scorer, split.probes, scheduler, progress, "Searching"
    ):
        scored.probes += acquisition.samples
        scored.failures += acquisition.failures
        scored.translucencies |= acquisition.translucencies
        for probe, digest in zip(acquisition.samples, acquisition.digests, strict=True):
            if digest in reference_digests:
                scored.duplicate_probes.append(probe)
        for name, matrices in batch_matrices.items():
            batches_by_method[name].append(matrices)
    if not scored.mated_probes:
        raise _create_acquisition_error("no mated probe was acquired", scored.failures[-1])

    attack_rows: dict[str, list[ScoreArray]] = defaultdict(list)
    for acquisition, batch_matrices in _map_batches(
        scorer, split.attacks, scheduler, progress, "Scoring attacks"
    ):
        scored.attacks += acquisition.samples
        scored.attack_failures += acquisition.failures
        scored.translucencies |= acquisition.translucencies
        for name, matrices in batch_matrices.items():
            attack_rows[name].extend(matrices.closed_set)

    for method in methods:
        batches = batches_by_method.pop(method.name)
        closed_set = np.concatenate([batch.closed_set for batch in batches])
        open_set = closed_set[:, :open_set_size]
        if _depends_on_gallery(method):
            open_set = np.concatenate([batch.open_set for batch in batches])
        duration_s = sum(batch.duration_s for batch in batches)
        attacks = np.array(attack_rows[method.name], np.float32).reshape(-1, len(identities))
        scored.matrices[method.name] = ScoreMatrices(closed_set, open_set, duration_s, attacks)
    return scored


def _map_batches[T](
    process_batch: Callable[[list[Sample]], T],
    samples: list[Sample],
    scheduler: str | None,
    progress: Progress,
    label: str,
) -> Iterable[T]:
    if not samples:
        return ()
    is_precomputed = not isinstance(samples[0].source, Path) or samples[0].source.is_file()
    size = _ROI_BATCH_SIZE if is_precomputed else _SCAN_BATCH_SIZE
    batches = [samples[start : start + size] for start in range(0, len(samples), size)]
    # Local batches run sequentially, because one batch already uses all cores.
    results = (
        map_jobs(process_batch, batches, scheduler) if scheduler else map(process_batch, batches)
    )
    return progress(results, label, len(batches))


def _create_acquisition_error(cause: str, failure: AcquisitionFailure) -> InputError:
    return InputError(f"{cause}: {failure.sample.name} failed ({failure.gate}): {failure.reason}")


def _depends_on_gallery(method: Method) -> bool:
    """Return whether removing identities can change the scores of the remaining ones."""
    return method.prunes_candidates or not method.is_pairwise


def _extract_templates(
    loader: RoiLoader, methods: Sequence[Method], batch: list[Sample]
) -> tuple[AcquisitionResult, list[dict[str, Any]]]:
    return loader.load_batch(
        batch, lambda roi: {each.name: each.extract_template(roi) for each in methods}
    )


@dataclass(eq=False)
class _BatchScorer:
    """Scores batches of probes. It is pickled without its scorers, which each process fits."""

    loader: RoiLoader
    methods: Sequence[Method]
    templates: dict[str, list[Any]]
    labels: IndexArray
    open_set_identities: frozenset[str]
    _scorers: dict[str, tuple[Scorer, Scorer | None]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_scorers": {}}

    def __call__(self, batch: list[Sample]) -> tuple[AcquisitionResult, dict[str, ScoreMatrices]]:
        acquisition, rois = self.loader.load_batch(batch, lambda roi: roi)
        if not rois:
            return acquisition, {}
        non_mated_rows = [
            row
            for row, sample in enumerate(acquisition.samples)
            if sample.identity not in self.open_set_identities
        ]
        return acquisition, {
            method.name: self._score_probes(method, rois, non_mated_rows) for method in self.methods
        }

    def _score_probes(
        self, method: Method, rois: list[Roi], non_mated_rows: list[int]
    ) -> ScoreMatrices:
        score_closed_set, score_open_set = self._get_scorers(method, rois[0])
        start_time = time.perf_counter()
        probes = map_in_parallel(method.extract_probe, rois)
        # NaN becomes infinity, so that a failed comparison ranks last.
        closed_set = np.fmin(score_closed_set(probes), np.inf, dtype=np.float32)
        duration_s = time.perf_counter() - start_time
        open_set = closed_set[:, : len(self.open_set_identities)]
        # The references of an excluded subject may have displaced others from the candidate list.
        rows = non_mated_rows if method.is_pairwise else list(range(len(probes)))
        if score_open_set is not None and rows:
            open_set = open_set.copy()
            open_set[rows] = np.fmin(score_open_set([probes[row] for row in rows]), np.inf)
        return ScoreMatrices(closed_set, open_set, duration_s)

    def _get_scorers(self, method: Method, warmup_roi: Roi) -> tuple[Scorer, Scorer | None]:
        """Return the closed-set scorer, and the open-set one if its scores can differ."""
        with _fit_lock:
            if method.name not in self._scorers:
                templates = self.templates[method.name]
                score_closed_set, score_open_set = method.fit(templates, self.labels), None
                count = int(np.searchsorted(self.labels, len(self.open_set_identities)))
                if _depends_on_gallery(method) and count < len(templates):
                    score_open_set = method.fit(templates[:count], self.labels[:count])
                # Load the compiled kernels before the timed call.
                score_closed_set([method.extract_probe(warmup_roi)])
                self._scorers[method.name] = score_closed_set, score_open_set
            return self._scorers[method.name]
