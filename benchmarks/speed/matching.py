"""The default comparator, SND and MDCR, each compared with another implementation."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from llvmlite.binding import get_host_cpu_features

from benchmarks.baseline.exact_scores import PROBE_COUNT, iter_pair_times
from benchmarks.measurement import (
    BASELINE_NAME,
    Row,
    iter_baseline_results,
    measure_peak_mb,
    measure_time,
    unpack_baseline,
)
from ridgelight.executor import map_jobs
from ridgelight_core.parallel import run_in_parallel
from ridgelight_recognition.baselines import snd
from ridgelight_recognition.baselines.local_histograms import block_features
from ridgelight_recognition.baselines.mdcr import Mdcr
from ridgelight_recognition.comparison.block_snd.template import Template, make_template
from ridgelight_recognition.comparison.mdcr import DEFAULT_RIDGE
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR
from ridgelight_recognition.decision.recognition import decide
from ridgelight_recognition.decision.threshold_fitting import fit_thresholds
from ridgelight_recognition.features.snd import snd_codes
from ridgelight_recognition.search.index import Index
from ridgelight_sim.synthetic_roi import cut_depth
from tests.support.palms import create_palm_roi
from tests.support.real_sets import load_subjects

SND_SEARCH = snd.SndSearch((112, 112), (6, 6))
AVX2_ENVIRONMENT = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+popcnt,+bmi2"}


def measure_rows() -> Iterator[Row]:
    yield from measure_exact_scores()
    yield from measure_snd()
    yield from measure_mdcr()
    yield from measure_decision_and_fit()


def measure_exact_scores() -> Iterator[Row]:
    """Time every pair. Only the baseline's time is independent of the palms."""
    rois_by_origin = {"simulated": ()}
    if data_directory := os.environ.get("RIDGELIGHT_DATA"):
        for name in ("palms", "iitd_palms"):
            subjects = load_subjects(Path(data_directory), name, slice(None))
            probes = [subject.probes[0] for subject in subjects[:PROBE_COUNT]]
            rois_by_origin[name] = probes, [subject.reference for subject in subjects]
    with unpack_baseline() as source_directory:
        series = [
            iter_pair_times(DEFAULT_COMPARATOR.compare, *rois) for rois in rois_by_origin.values()
        ]
        if source_directory:
            series.append(iter_baseline_results(source_directory, "exact_scores"))
        medians_s = np.median([[next(each) for each in series] for _ in range(7)], 0).tolist()
    baseline_s = medians_s.pop() if source_directory else None
    for origin, duration_s in zip(rois_by_origin, medians_s, strict=True):
        workload = "Exact score of a pair of palms, processor time"
        yield Row(workload, duration_s, BASELINE_NAME, baseline_s, target_speedup=5, note=origin)


def compute_numpy_score(probe: np.ndarray, reference: np.ndarray) -> float:
    """Return the minimum of equation 19 over 169 shifts of a 112 px window of int8 codes."""
    window, min_score = reference[8:120, 8:120], 1.0
    for y in range(2, 15):
        for x in range(2, 15):
            difference = np.abs(probe[y : y + 112, x : x + 112] - window)
            mismatch_count = np.count_nonzero(difference == 2)
            match_count = np.count_nonzero(difference == 0)
            min_score = min(min_score, mismatch_count / (mismatch_count + match_count))
    return min_score


@cache
def measure_numpy_pair_time() -> float:
    codes = [snd_codes(create_palm_roi(subject).normals) for subject in range(20)]
    duration_s = measure_time(lambda: [compute_numpy_score(probe, codes[0]) for probe in codes])
    return duration_s / len(codes)


def measure_snd_pair_time(subject_count: int = 400) -> float:
    """Return the seconds per pair from codes, the baseline's input, including bit packing."""
    normal_maps = [create_palm_roi(subject).normals for subject in range(subject_count)]
    codes = [snd.encode_rotations(normals) for normals in normal_maps]

    def compute_scores() -> np.ndarray:
        references = [snd.pack_window(rotations[0], SND_SEARCH) for rotations in codes]
        return snd.compute_min_scores(codes, references, SND_SEARCH)

    reference = snd_codes(normal_maps[9])
    expected = [compute_numpy_score(snd_codes(normals), reference) for normals in normal_maps[:20]]
    np.testing.assert_allclose(compute_scores()[:20, 9], expected, atol=1e-6)
    return measure_time(compute_scores, 3) / subject_count**2


def measure_snd() -> Iterator[Row]:
    workload, baseline = "SND for a pair, 169 shifts of a 112 px window", "NumPy on int8 codes"
    yield Row(
        workload,
        measure_snd_pair_time(),
        baseline,
        measure_numpy_pair_time(),
        target_speedup=400 if get_host_cpu_features().get("avx512vpopcntdq") else None,
        note="400 x 400 palms",
    )
    script = f"from {__name__} import measure_snd_pair_time; print(measure_snd_pair_time(160))"
    stdout = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | AVX2_ENVIRONMENT
    )
    note = "compiled for AVX2 only"
    yield Row(workload, float(stdout), baseline, measure_numpy_pair_time(), note=note)


def measure_mdcr(subject_count: int = 400, samples_per_subject: int = 10) -> Iterator[Row]:
    def extract_features(index: int) -> np.ndarray:
        return block_features(cut_depth("palm", *divmod(index, samples_per_subject + 1)) / -0.5)

    sample_count = subject_count * (samples_per_subject + 1)
    features = np.array(list(map_jobs(extract_features, range(sample_count))))
    features = features.reshape(subject_count, samples_per_subject + 1, *features.shape[1:])
    references, probes = np.concatenate(features[:, :-1]), features[::20, -1]
    labels = [index // samples_per_subject for index in range(len(references))]
    start_s = time.perf_counter()
    model = Mdcr(references, labels)
    fit_s = time.perf_counter() - start_s

    dictionaries = [
        block / np.linalg.norm(block, axis=1, keepdims=True) for block in references.swapaxes(0, 1)
    ]
    projections = [
        atoms @ np.linalg.inv(atoms.T @ atoms + DEFAULT_RIDGE * np.eye(atoms.shape[1]))
        for atoms in dictionaries
    ]

    def classify_with_numpy(probe: np.ndarray) -> int:
        votes = []
        for atoms, projection, block in zip(dictionaries, projections, probe, strict=True):
            unit_block = block / np.linalg.norm(block)
            coefficients = (projection @ unit_block).reshape(subject_count, 1, -1)
            reconstructions = coefficients @ atoms.reshape(subject_count, samples_per_subject, -1)
            votes.append(((unit_block - reconstructions[:, 0]) ** 2).sum(axis=1).argmin())
        return int(np.bincount(votes).argmax())

    def classify_probes() -> list[int]:
        return [model.predict(probe[None])[0] for probe in probes]

    assert classify_probes() == list(map(classify_with_numpy, probes))
    baseline_s = measure_time(lambda: list(map(classify_with_numpy, probes)), 1) / len(probes)
    yield Row(
        "MDCR for one probe, 4,000 samples x 16 dictionaries",
        measure_time(classify_probes) / len(probes),
        "NumPy with precomputed projections",
        baseline_s,
        target_speedup=8,
        note="same labels",
    )
    expected_residuals, durations_s = model.compute_residuals(probes), []
    for subject in range(0, subject_count, subject_count // 5):
        remove_start_s = time.perf_counter()
        model.remove([subject])
        add_start_s = time.perf_counter()
        model.add(features[subject, :-1], [subject] * samples_per_subject)
        durations_s.append((add_start_s - remove_start_s, time.perf_counter() - add_start_s))
    residuals = model.compute_residuals(probes)[..., np.argsort(model.classes)]
    np.testing.assert_allclose(residuals, expected_residuals, atol=1e-6)
    for operation, duration_s in zip(
        ("Deleting", "Enrolling"), np.median(durations_s, 0), strict=True
    ):
        workload = f"{operation} one person in those dictionaries"
        yield Row(workload, duration_s, "refitting", fit_s, target_speedup=20)


def add_simulated_palms(
    index: Index, subject_count: int, samples_per_subject: int = 1, first_subject: int = 0
) -> Index:
    """Fill the empty `index` with consecutive sample IDs from 0, and return it."""
    templates: list[Template | None] = [None] * (subject_count * samples_per_subject)

    def extract_templates(start: int, stop: int) -> None:
        for sample_id in range(start, stop):
            offset, sample_index = divmod(sample_id, samples_per_subject)
            roi = create_palm_roi(first_subject + offset, sample_index)
            templates[sample_id] = make_template(roi)

    run_in_parallel(extract_templates, len(templates))
    index.add(
        (sample_id, f"person-{first_subject + sample_id // samples_per_subject}", template)
        for sample_id, template in enumerate(templates)
    )
    return index


def measure_decision_and_fit(subject_count: int = 1000) -> Iterator[Row]:
    small_index = add_simulated_palms(Index("palm"), subject_count // 10, 3)
    large_index = add_simulated_palms(Index("palm"), subject_count, 3)
    probe, baseline = create_palm_roi(7, 5), "10 x the time for a tenth of the people"
    yield Row(
        f"A decision among {subject_count:,} palms x 3 samples, from the ROI",
        measure_time(lambda: decide(large_index, probe), 31),
        baseline,
        10 * measure_time(lambda: decide(small_index, probe), 31),
        peak_mb=measure_peak_mb(lambda: decide(large_index, probe)),
    )
    durations_s = []
    for index in (large_index, small_index):
        start_s = time.perf_counter()
        fit_thresholds(index, lambda sample_id: create_palm_roi(*divmod(sample_id, 3)))
        durations_s.append(time.perf_counter() - start_s)
    large_s, small_s = durations_s
    workload = f"Fitting thresholds on those {subject_count:,} palms"
    yield Row(workload, large_s, baseline, 10 * small_s)
