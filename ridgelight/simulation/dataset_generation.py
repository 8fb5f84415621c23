"""Generation of labeled datasets of simulated subjects."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ridgelight.executor import map_jobs
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.session_io import save_session
from ridgelight_core.atomic_write import create_directory_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_recognition.traits import get_trait
from ridgelight_sim.environment import Background
from ridgelight_sim.presentation import ATTACKS, CAST_MATERIALS, Presentation
from ridgelight_sim.staging import render_scan
from ridgelight_sim.synthetic_roi import cut_depth

# Also the stride of the pose seeds between visits, so changing it changes the datasets.
MAX_SAMPLE_COUNT = 1000
_PRESENTATION_FIELDS_BY_ATTACK: dict[str, dict[str, Any]] = {
    **{kind: {"kind": kind} for kind in (*ATTACKS, "cast")},
    **{f"{name}_cast": {"kind": "cast", "material": name} for name in CAST_MATERIALS},
}
_PHOTOGRAPH_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def simulate(
    output_directory: str | Path,
    people: int = 4,
    visit_count: int = 2,
    sample_count: int = 3,
    *,
    trait: str = "palm",
    first_person: int = 0,
    rig: Rig | None = None,
    photograph_directory: str | Path | None = None,
    background: Background | None = None,
    attacks: str | Sequence[str] = (),
    progress: Progress = ignore_progress,
) -> list[Path]:
    """Write a simulated dataset as ``person-N/visit-V/sample-S``.

    Samples are sessions, or ``.npy`` range images for ears. Equal arguments give equal frames.

    Parameters
    ----------
    output_directory : str or Path
        The directory to create.
    people : int
        Number of subjects.
    visit_count, sample_count : int
        Number of visits per subject, and of samples per visit.
    trait : {"palm", "knuckle", "ear"}
        The simulated trait.
    first_person : int
        Seed of the first subject; the others follow consecutively.
    rig : Rig, optional
        By default, the reference rig of `trait`. Ignored for ears.
    photograph_directory : str or Path, optional
        Palm photographs named ``IDENTITY_VISIT``, such as ``anna_1.jpg``. They replace `people`
        and `visit_count`, and give ``IDENTITY/visit-V/sample-S``.
    background : Background, optional
        By default, a black backdrop.
    attacks : str or sequence of str
        Kinds of presentation attack: ``print``, ``curved_print``, ``screen``, ``replay``, ``cast``
        (of resin) or ``MATERIAL_cast``. Each gives `sample_count` attacks on every subject, as
        ``IDENTITY/attack-KIND/sample-S``.
    progress : Progress
        Progress callback.

    Returns
    -------
    list of Path
        The path of each sample.

    Raises
    ------
    InputError
        If `trait` or an attack is unknown, a count is out of range, or a photograph is unusable.
    """
    get_trait(trait)  # Validates the name.
    if min(people, visit_count, sample_count) < 1 or sample_count > MAX_SAMPLE_COUNT:
        raise InputError(
            f"a dataset requires at least 1 person, at least 1 visit and 1 to {MAX_SAMPLE_COUNT} "
            f"samples, not {people}, {visit_count} and {sample_count}"
        )
    attack_kinds = _parse_attack_kinds(attacks, trait)
    rig = None if trait == "ear" else rig or Rig.reference(trait)
    if photograph_directory is None:
        photographs_by_identity: dict[str, Sequence[Path | None]] = {
            f"person-{first_person + index}": [None] * visit_count for index in range(people)
        }
    elif trait != "palm":
        raise InputError(f"photographs give palms, not {trait}s")
    else:
        photographs_by_identity = {**group_photographs(Path(photograph_directory))}
    jobs = [
        (person, identity, visit_index, attack, sample_index)
        for person, identity in enumerate(photographs_by_identity, first_person)
        for visit_index, attack in (
            *((index, None) for index in range(len(photographs_by_identity[identity]))),
            *((0, kind) for kind in attack_kinds),
        )
        for sample_index in range(sample_count)
    ]
    with create_directory_atomically(Path(output_directory)) as staging_directory:

        def write_sample(job: tuple[int, str, int, str | None, int]) -> Path:
            person, identity, visit_index, attack, sample_index = job
            visit_name, pose_seed = (
                f"visit-{visit_index + 1}",
                visit_index * MAX_SAMPLE_COUNT + sample_index,
            )
            if attack:  # A negative seed repeats the pose of no bona fide sample.
                visit_name, pose_seed = f"attack-{attack}", -1 - sample_index
            relative_path = Path(identity, visit_name, f"sample-{sample_index + 1}")
            if rig is None:
                relative_path = relative_path.with_suffix(".npy")
                (staging_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
                np.save(staging_directory / relative_path, cut_depth(trait, person, pose_seed))
            else:
                photograph = photographs_by_identity[identity][visit_index]
                fields = _PRESENTATION_FIELDS_BY_ATTACK[attack] if attack else {}
                presentation = Presentation(
                    person, pose_seed, trait, photograph=photograph, background=background, **fields
                )
                scan = render_scan(rig, presentation)
                save_session(scan, staging_directory / relative_path)
            return output_directory / relative_path

        return list(progress(map_jobs(write_sample, jobs), "Simulating", len(jobs)))


def _parse_attack_kinds(attacks: str | Sequence[str], trait: str) -> list[str]:
    entries = [attacks] if isinstance(attacks, str) else attacks
    kinds = list(dict.fromkeys(kind.strip() for entry in entries for kind in entry.split(",")))
    for kind in kinds:
        if kind not in _PRESENTATION_FIELDS_BY_ATTACK:
            raise InputError(
                f"unknown attack {kind!r}: choose {', '.join(_PRESENTATION_FIELDS_BY_ATTACK)}"
            )
    if kinds and trait == "ear":
        raise InputError("attacks need scans, but ears are simulated as range images")
    return kinds


def group_photographs(directory: Path) -> dict[str, list[Path]]:
    """Return the images in `directory` by the part of their name before the last underscore."""
    paths_by_identity: dict[str, list[Path]] = {}
    for path in sorted(directory.glob("[!.]*")):
        if path.suffix.lower() in _PHOTOGRAPH_SUFFIXES:
            paths_by_identity.setdefault(path.stem.rpartition("_")[0] or path.stem, []).append(path)
    if not paths_by_identity:
        raise InputError(f"{directory} is not a directory of photographs")
    return paths_by_identity
