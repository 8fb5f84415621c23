"""Evaluate every method on every available dataset, and rewrite the tables of docs/results.md.

Run ``python -m benchmarks.results``. The palm relief dataset requires ``RIDGELIGHT_DATA``.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ridgelight.evaluation.datasets import Dataset, Sample
from ridgelight.evaluation.protocols import PROTOCOLS
from ridgelight.evaluation.results import MethodResult
from ridgelight.evaluation.roi_loading import RoiLoader
from ridgelight.evaluation.runner import Evaluation, evaluate_samples
from ridgelight.executor import map_jobs
from ridgelight.pipeline.sample_processing import process_sample
from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Light, Rig
from ridgelight_recognition.methods.registry import list_methods
from ridgelight_recognition.roi import Roi
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan
from tests.support.ears import simulate_degraded_ear
from tests.support.palm_relief import load_palm_depths

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "results.md"
TABLE_DELIMITER = "<!-- python -m benchmarks.results -->"
SUBJECT_COUNT, PROBES_PER_SUBJECT = 60, 3
METHODS = list_methods("ear")
# Published rankings, as (better method, worse method).
SND_RANKINGS = [
    ("snd", "surface_code"),
    ("snd", "binary_feature"),
    ("snd", "cr_l2"),
    ("snd", "snd_12"),
    ("snd_12", "snd_1"),
    ("snd_12", "snd_2"),
]
MDCR_RANKINGS = [
    ("crc_stcc", "cr_l2"),
    ("mdcr_st", "cr_l2"),
    *(("mdcr", method) for method in ("crc_stcc", "mdcr_st", "st", "mci", "gci", "lc")),
    *(("mdcr", method) for method in ("lc_ksvd", "src", "icp")),
]


class Column(NamedTuple):
    """One dataset's results. `attempt_count` includes the failures to acquire."""

    heading: str
    evaluation: Evaluation
    attempt_count: int


def build_alternative_rig(rig: Rig) -> Rig:
    """Scale the focal length and distance by 1.5, and use 5 LEDs on a smaller, rotated ring."""
    assert rig.camera
    assert rig.working_distance_mm
    x_mm, y_mm, z_mm = rig.get_light_positions()[0]
    radius_mm = 0.9 * np.hypot(x_mm, y_mm)
    lights = tuple(
        Light(
            position_mm=(radius_mm * np.cos(azimuth), radius_mm * np.sin(azimuth), z_mm),
            beam_exponent=rig.lights[0].beam_exponent,
        )
        for azimuth in 0.3 + 2 * np.pi * np.arange(5) / 5
    )
    camera = rig.camera.model_copy(update={"fx": 1.5 * rig.camera.fx, "fy": 1.5 * rig.camera.fy})
    return Rig(working_distance_mm=1.5 * rig.working_distance_mm, camera=camera, lights=lights)


def simulate_hand_roi(trait: str, rig: Rig, subject: int, pose_seed: int) -> Roi | None:
    """Simulate an unguided presentation, with tilt, defocus, underexposure and skin stretch."""
    rng = np.random.default_rng([subject, pose_seed])
    presentation = Presentation(
        subject,
        pose_seed,
        trait,
        tilt_deg=rng.uniform(0, 20),
        defocus_px=rng.uniform(0, 0.7),
        exposure=rng.uniform(0.5, 1),
        stretch=3.5,
    )
    return process_sample(render_scan(rig, presentation), Settings(trait=trait)).roi


def generate_session(
    create_roi: Callable[[int, int], Roi | None],
    session_index: int,
    samples_per_subject: int,
    subject_count: int,
) -> list[Sample]:
    """Return the samples of one capture session, without the failures to acquire."""
    jobs = [
        (subject, 10 * session_index + sample_index)
        for subject in range(subject_count)
        for sample_index in range(samples_per_subject)
    ]
    results = zip(jobs, map_jobs(lambda job: create_roi(*job), jobs), strict=True)
    return [Sample(str(job[0]), str(session_index), str(job), roi) for job, roi in results if roi]


def load_palm_relief_samples(data_directory: Path) -> list[Sample]:
    references, probes = load_palm_depths(data_directory, 1, 1), load_palm_depths(data_directory, 2)
    return generate_session(
        lambda subject, _: Roi.from_depth(references[subject, 0]), 0, 1, len(references)
    ) + generate_session(
        lambda subject, seed: Roi.from_depth(probes[subject, seed - 10]), 1, 10, len(probes)
    )


def iter_datasets() -> Iterator[tuple[str, str, list[Sample], int]]:
    """Yield the heading, trait, samples and attempt count of each column."""
    samples = load_palm_relief_samples(Path(os.environ["RIDGELIGHT_DATA"]))
    yield "Palm relief", "palm", samples, len(samples)
    for trait in ("palm", "knuckle"):
        rig, heading = Rig.reference(trait).binned(2), f"{trait.title()}s"
        references = generate_session(partial(simulate_hand_roi, trait, rig), 0, 2, SUBJECT_COUNT)
        attempt_count = SUBJECT_COUNT * (2 + PROBES_PER_SUBJECT)
        for suffix, probe_rig in (("", rig), (", other rig", build_alternative_rig(rig))):
            create_probe = partial(simulate_hand_roi, trait, probe_rig)
            probes = generate_session(create_probe, 1, PROBES_PER_SUBJECT, SUBJECT_COUNT)
            yield heading + suffix, trait, references + probes, attempt_count
    samples = generate_session(simulate_degraded_ear, 0, 6, SUBJECT_COUNT)
    samples += generate_session(simulate_degraded_ear, 1, PROBES_PER_SUBJECT, SUBJECT_COUNT)
    yield "Ears", "ear", samples, len(samples)


def format_markdown_table(rows: list[list[str]], alignment: str) -> str:
    delimiter_row = ["---", *[alignment] * (len(rows[0]) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], delimiter_row, *rows[1:]))


def format_rate_table(columns: list[Column]) -> str:
    def format_rates(result: MethodResult) -> str:
        return f"{100 * result.rank1.value:.2f} / {100 * result.eer.value:.2f}"

    rows = [["Method", *(column.heading for column in columns)]]
    for method in METHODS:
        results = (column.evaluation.results[method] for column in columns)
        rows.append([f"`{method}`", *map(format_rates, results)])
    size_row, failure_row = ["People, probes"], ["Not acquired"]
    for _, evaluation, attempt_count in columns:
        split = evaluation.scored_split
        size_row.append(f"{len(split.identities)}, {len(evaluation.first_result.scores)}")
        failure_row.append(f"{1 - len(split.references + split.probes) / attempt_count:.1%}")
    return format_markdown_table([*rows, size_row, failure_row], "---:")


def format_reversal_table(columns: list[Column]) -> str:
    """List the datasets that reverse each published ranking; bold if the intervals are disjoint."""
    rows = [["The paper finds", "By", "Not so on"]]
    for rankings, metric, label, sign in (
        (SND_RANKINGS, "eer", "EER", 1),
        (MDCR_RANKINGS, "rank1", "rank-1", -1),
    ):
        for ranking in rankings:
            headings = []
            for heading, evaluation, _ in columns:
                first, second = (getattr(evaluation.results[method], metric) for method in ranking)
                if sign * (first.value - second.value) > 0:
                    is_disjoint = first.low > second.high or second.low > first.high
                    headings.append(f"**{heading.lower()}**" if is_disjoint else heading.lower())
            rows.append(["`{}` ahead of `{}`".format(*ranking), label, "; ".join(headings) or "-"])
    return format_markdown_table(rows, "---")


def main() -> None:
    columns = []
    for heading, trait, samples, attempt_count in iter_datasets():
        print(heading, file=sys.stderr)
        dataset, loader = Dataset(Path(), samples), RoiLoader(Settings(trait=trait))
        evaluation = evaluate_samples(dataset, PROTOCOLS["visits"], METHODS, loader)
        columns.append(Column(heading, evaluation, attempt_count))
    sections = OUTPUT_PATH.read_text(encoding="utf-8").split(TABLE_DELIMITER)
    sections[1::2] = f"\n{format_rate_table(columns)}\n", f"\n{format_reversal_table(columns)}\n"
    OUTPUT_PATH.write_text(TABLE_DELIMITER.join(sections), encoding="utf-8")
    print(*sections[1::2])


if __name__ == "__main__":
    main()
