"""An encrypted gallery of a million palms: searching it, opening it, and following its changes.

It needs 12 GB in the temporary directory. ``RIDGELIGHT_BENCH_PALMS`` sets another size.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.fillers import FillerPool, create_large_gallery
from benchmarks.galleries import create_sample_batch, create_scratch_directory
from benchmarks.measurement import Row, measure_command, measure_time
from ridgelight import Gallery, Index, Roi, make_template
from ridgelight.gallery.person_directory import PersonDirectory
from ridgelight.station.reference_cache import ReferenceCache
from ridgelight_recognition.comparison.single_stage import ExhaustiveIndex
from ridgelight_recognition.decision.thresholds import DEFAULT_FALSE_MATCH_RATE
from tests.support.palms import create_palm_roi, get_matched_identity
from tests.support.real_sets import Subject, load_subjects

PALM_COUNT = int(os.environ.get("RIDGELIGHT_BENCH_PALMS", 1_000_000))
TARGET_TEMPLATE_S = 0.05e-6
SIMULATED_SUBJECT_COUNT, CHANGE_COUNT, STRANGER_COUNT = 100, 25, 3
FIRST_STRANGER, FIRST_NEW_SUBJECT = 200, 300
# Constant time, within the noise of a measurement of a few milliseconds.
MIN_CONSTANT_RATIO = 0.8


def measure_rows() -> Iterator[Row]:
    subjects, origin = load_enrolled_subjects()
    references, pool = {name: each.reference for name, each in subjects.items()}, FillerPool()
    with (
        create_scratch_directory() as directory,
        create_large_gallery(directory / "large.db", PALM_COUNT, pool, references) as gallery,
        create_large_gallery(directory / "small.db", PALM_COUNT // 100, pool, {}) as small_gallery,
    ):
        cache = ReferenceCache(gallery)
        search_row, matched_probe = measure_search(cache, subjects, origin)
        yield search_row
        yield measure_stranger(cache, search_row.duration_s)
        yield measure_opening(gallery, matched_probe, directory, search_row.duration_s)
        yield from measure_changes(cache, ReferenceCache(small_gallery))
        yield from measure_directory(gallery, small_gallery)
        assert not cache.quarantined_samples


def load_enrolled_subjects() -> tuple[dict[str, Subject], str]:
    """Return the subjects to hide among the fillers, with one probe each, and their origin."""
    if data_directory := os.environ.get("RIDGELIGHT_DATA"):
        return {
            f"{set_name}-{index}": Subject(reference, [probes[index % len(probes)]])
            for set_name in ("palms", "iitd_palms")
            for index, (reference, probes) in enumerate(
                load_subjects(Path(data_directory), set_name, slice(None))
            )
        }, "relief derived from photographs"
    return {
        f"person-{subject}": Subject(create_palm_roi(subject), [create_palm_roi(subject, 1)])
        for subject in range(SIMULATED_SUBJECT_COUNT)
    }, "simulated"


def measure_search(
    cache: ReferenceCache, subjects: Mapping[str, Subject], origin: str
) -> tuple[Row, Roi]:
    """Time one probe of each subject. Also return a probe that matches in the median time.

    Exact scores of all fillers would take minutes for each probe. The exhaustive decision is
    therefore made among the subjects, at the whole gallery's threshold: a filler that matches
    counts as a difference, and one that no search selects is assumed not to match.
    """
    gallery, exhaustive_index = cache.gallery, Index("palm", candidate_index=ExhaustiveIndex())
    exhaustive_index.add(
        (index, gallery.get_person_id(name), make_template(subject.reference))
        for index, (name, subject) in enumerate(subjects.items())
    )
    rate = DEFAULT_FALSE_MATCH_RATE * len(subjects) / PALM_COUNT
    probes = [subject.probes[0] for subject in subjects.values()]
    get_matched_identity(cache.get_snapshot("palm"), probes[0])
    durations_s, equal_count, correct_count = [], 0, 0
    for index, probe in enumerate(probes):
        start_s = time.perf_counter()
        identity = get_matched_identity(cache.get_snapshot("palm"), probe)
        durations_s.append(time.perf_counter() - start_s)
        equal_count += identity == get_matched_identity(
            exhaustive_index, probe, false_match_rate=rate
        )
        correct_count += identity == exhaustive_index.get_identity(index)
    duration_s = median(durations_s)
    row = Row(
        f"Search among {PALM_COUNT:,} palms, enrolled probe: median",
        duration_s,
        f"{TARGET_TEMPLATE_S * 1e6:g} us a template",
        TARGET_TEMPLATE_S * PALM_COUNT,
        target_speedup=1,
        peak_mb=psutil.Process().memory_info().rss / 1e6,
        note=(
            f"{duration_s / PALM_COUNT * 1e6:.3f} us a template; 90th percentile "
            f"{np.quantile(durations_s, 0.9) * 1e3:.0f} ms; {origin}; of {len(probes)} probes, "
            f"{correct_count} match and {equal_count} have the exhaustive decision"
        ),
    )
    return row, probes[np.argsort(durations_s)[len(probes) // 2]]


def measure_stranger(cache: ReferenceCache, search_s: float) -> Row:
    probes = map(create_palm_roi, range(FIRST_STRANGER, FIRST_STRANGER + STRANGER_COUNT + 1))
    duration_s = measure_time(
        lambda: get_matched_identity(cache.get_snapshot("palm"), next(probes)), STRANGER_COUNT
    )
    return Row("The same, simulated stranger", duration_s, "an enrolled probe", search_s)


def measure_opening(gallery: Gallery, probe: Roi, directory: Path, search_s: float) -> Row:
    np.save(probe_path := directory / "probe.npy", probe.depth)
    cost = measure_command("identify", probe_path, "--gallery", gallery.location, repeat_count=3)
    return Row(
        "`identify` in that gallery, from the start of the process",
        cost.duration_s,
        "100 searches",
        100 * search_s,
        target_speedup=1,
        peak_mb=cost.peak_mb,
    )


def measure_changes(*caches: ReferenceCache) -> Iterator[Row]:
    """Time the update of a large and a small index after a change through another connection."""
    durations_s: dict[str, tuple[list[float], ...]] = {"enrollment": ([], []), "deletion": ([], [])}
    for subject in range(FIRST_NEW_SUBJECT, FIRST_NEW_SUBJECT + CHANGE_COUNT):
        batch = create_sample_batch("new person", [create_palm_roi(subject)])
        for position, cache in enumerate(caches):
            sample_count = len(cache.get_snapshot("palm"))
            with closing(Gallery.open(cache.gallery.location)) as other:
                other.references.add_samples([batch], other.get_version())
                duration_s, index = measure_once(partial(cache.get_snapshot, "palm"))
                durations_s["enrollment"][position].append(duration_s)
                assert len(index) == sample_count + 1
                other.delete_person(batch.person_id)
                duration_s, index = measure_once(partial(cache.get_snapshot, "palm"))
                durations_s["deletion"][position].append(duration_s)
                assert len(index) == sample_count
    for change, (large_s, small_s) in durations_s.items():
        workload = f"Seeing another station's {change}"
        yield Row(workload, median(large_s), "a hundredth", median(small_s), MIN_CONSTANT_RATIO)


def measure_directory(*galleries: Gallery) -> Iterator[Row]:
    """Time the console's list of people in a large and a small gallery."""
    durations_s = []
    for gallery in galleries:
        search = partial(PersonDirectory().search, gallery, offset=0, limit=50)
        durations_s.append(
            [
                measure_once(partial(search, ""))[0],
                measure_time(partial(search, "")),
                measure_time(partial(search, "ler-123")),
            ]
        )
    workloads = "The first list of people", "A later page of it", "A search by name"
    for workload, large_s, small_s in zip(workloads, *durations_s, strict=True):
        yield Row(workload, large_s, "a hundredth", small_s)


def measure_once[T](function: Callable[[], T]) -> tuple[float, T]:
    start_s = time.perf_counter()
    result = function()
    return time.perf_counter() - start_s, result
