"""Discovery of the samples of a labeled dataset. No sample is read here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ridgelight.sources.discovery import is_source, list_visible_entries
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import LimitCheck
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import FINGERS

_ATTACK_VISIT_PATTERN = re.compile(r"attacks?(?:[-_ ](?P<kind>.+))?", re.IGNORECASE)
_POLYU_FILE_PATTERN = re.compile(r"Sub3D_(?P<visit>II?)_(?P<identity>\d+)_\d+\.dat", re.IGNORECASE)
# A side or a finger, as a word of a file or directory name. Each is a separate biometric instance.
_INSTANCE_PATTERN = re.compile(
    r"(?<![a-z])(left|right|[lr]h?|thumb|index|fore|middle|ring|little)"
    r"(?:[\W_]?(?:hand|palm|finger|ear))?(?![a-z])"
)
_PARTITION_PATTERN = re.compile(
    r"(?:session|visit|day|train|test|val|gallery|probe|enroll?|left|right)[\W_]*\d*", re.IGNORECASE
)


@dataclass(frozen=True)
class Sample:
    """A labeled source. `name` is its path relative to the dataset directory.

    `source` is a failed check if an export recorded one. `attack` is empty for a bona fide sample,
    or else the kind of presentation attack on `identity`.
    """

    identity: str
    visit: str
    name: str
    source: Path | Roi | LimitCheck
    attack: str = ""


@dataclass
class Dataset:
    """Samples in natural order. `protocol_name` is set if the layout is a known database's."""

    directory: Path
    samples: list[Sample] = field(default_factory=list)
    ignored_names: list[str] = field(default_factory=list)
    protocol_name: str | None = None

    def add_entries(self, identity: str, visit: str, paths: Iterable[Path]) -> None:
        """Add each source among `paths` as a sample, and list the other paths as ignored."""
        match = _ATTACK_VISIT_PATTERN.fullmatch(visit)
        attack = (match["kind"] or "unspecified").lower() if match else ""
        for path in paths:
            if is_source(path):
                self.samples.append(Sample(identity, visit, self._get_name(path), path, attack))
            else:
                self.ignore_entries([path])

    def ignore_entries(self, paths: Iterable[Path]) -> None:
        """List `paths` as ignored."""
        self.ignored_names += map(self._get_name, paths)

    def _get_name(self, path: Path) -> str:
        """Return `path` relative to the directory; `Path.relative_to` is ten times slower."""
        return "/".join(path.parts[len(self.directory.parts) :])


def discover_dataset(directory: Path, finger: str = "forefinger") -> Dataset:
    """List the samples under `directory`.

    The layout is ``IDENTITY/VISIT/SOURCE``, ``IDENTITY/SOURCE``, or that of the PolyU 3D palmprint
    or HKPolyU 3D knuckle database. `finger` applies to the knuckle database. If the paths of a
    subject name several sides or fingers, each is an identity, such as ``007/left``.

    Raises
    ------
    InputError
        If there is no sample, the top directories are not identities, or a directory is a symbolic
        link loop.
    """
    if not directory.is_dir():
        cause = "not a directory" if directory.exists() else "no such directory"
        raise InputError(f"{directory}: {cause}")
    root = directory.resolve()
    dataset = (
        _discover_polyu_palms(root)
        or _discover_hkpolyu_knuckles(root, finger)
        or _discover_identity_directories(root)
    )
    if not dataset.samples:
        raise _create_empty_dataset_error(directory)
    return dataset


def _create_empty_dataset_error(directory: Path) -> InputError:
    from ridgelight_core.image_io import IMAGE_SUFFIXES

    paths = (path for path in directory.rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if image_path := next(paths, None):
        return InputError(
            f"{directory}: no samples found; images such as {image_path.relative_to(directory)} "
            "were ignored, because a single photograph has no 3D relief",
            hint="each IDENTITY/VISIT/SOURCE must be a session, a directory with one image per "
            "light and a light file, or an .npy of depth or normals",
        )
    return InputError(
        f"{directory}: no samples found",
        hint="use IDENTITY/VISIT/SOURCE paths, where a source is a session, an image directory, "
        "or an .npy, .dat or .mat file",
    )


def validate_outside_dataset(output_path: Path, dataset_directory: Path) -> None:
    """Raise `InputError` for an output in the dataset, where it would be read as an identity."""
    if output_path.resolve().is_relative_to(dataset_directory.resolve()):
        raise InputError(
            f"{output_path} is inside the dataset {dataset_directory}",
            hint="choose a path outside it",
        )


def _discover_polyu_palms(root: Path) -> Dataset | None:
    nested_directories = (path / "Sub3D" for path in _list_subdirectories(root))
    for directory in (root, root / "Sub3D", *nested_directories):
        if directory.is_dir() and any(
            _POLYU_FILE_PATTERN.fullmatch(path.name) for path in directory.iterdir()
        ):
            dataset = Dataset(root, protocol_name="polyu-palm")
            for path in list_visible_entries(directory):
                if match := _POLYU_FILE_PATTERN.fullmatch(path.name):
                    dataset.add_entries(match["identity"], match["visit"].upper(), [path])
                else:
                    dataset.ignore_entries([path])
            dataset.samples.sort(key=lambda sample: (int(sample.identity), sample.visit))
            return dataset
    return None


def _discover_hkpolyu_knuckles(root: Path, finger: str) -> Dataset | None:
    if not any(root.glob("subject*/session*/*/set*/surfNormal.mat")):
        return None
    dataset = Dataset(root, protocol_name="hkpolyu-knuckle")
    for subject in _list_subdirectories(root):
        for session in _list_subdirectories(subject):
            for directory in _list_subdirectories(session):
                if directory.name in (finger, f"{finger}finger") and finger in FINGERS:
                    dataset.add_entries(subject.name, session.name, list_visible_entries(directory))
    if not dataset.samples:
        raise InputError(f"{root}: the knuckle database has no directory for finger {finger!r}")
    return dataset


def _discover_identity_directories(root: Path) -> Dataset:
    dataset = Dataset(root)
    for subject in _list_subdirectories(root):
        paths = _list_sample_candidates(subject, dataset)
        relative_paths = {path: Path(*path.parts[len(subject.parts) :]) for path in paths}
        instances = {path: _parse_instance(relative_paths[path]) for path in paths}
        source_instances = {instances[path] for path in paths if is_source(path)}
        has_several_instances = len(source_instances) > 1 and "" not in source_instances
        for path in sorted(paths, key=lambda path: instances[path] * has_several_instances):
            identity, visit = subject.name, "/".join(relative_paths[path].parts[:-1])
            if has_several_instances:
                identity = f"{identity}/{instances[path]}"
                visit = _INSTANCE_PATTERN.sub("", visit.lower()).strip("/_- ")
            dataset.add_entries(identity, visit, [path])
    subject_names = sorted({sample.identity.partition("/")[0] for sample in dataset.samples})
    if subject_names and all(map(_PARTITION_PATTERN.fullmatch, subject_names)):
        raise InputError(
            f"{root}: the top directories ({', '.join(subject_names[:3])}) are not identities",
            hint="use IDENTITY/VISIT/SOURCE paths",
        )
    return dataset


def _list_sample_candidates(directory: Path, dataset: Dataset, level_count: int = 2) -> list[Path]:
    """Return the entries of the visit directories, or else those of `directory` itself.

    One more level is searched if it names a side or a finger, above or below the visits.
    """
    entries = list_visible_entries(directory)
    candidates_by_directory = {}
    for path in _select_directories(entries) if level_count else ():
        if level_count == 1 and not _parse_instance(Path(directory.name, path.name)):
            continue
        children = _list_sample_candidates(path, dataset, level_count - 1)
        sources = list(filter(is_source, children))
        # The .npy files of an image directory belong to it.
        if any(map(Path.is_dir, sources)) or (sources and not is_source(path)):
            candidates_by_directory[path] = children
    if not candidates_by_directory:
        return entries
    dataset.ignore_entries(path for path in entries if path not in candidates_by_directory)
    return [path for children in candidates_by_directory.values() for path in children]


def _parse_instance(path: Path) -> str:
    """Return the side and the finger that `path` names, such as ``left-index``, or ``""``."""
    words = _INSTANCE_PATTERN.findall(path.as_posix().lower())
    sides = {"l": "left", "lh": "left", "r": "right", "rh": "right"}
    return "-".join(dict.fromkeys(sides.get(word, word) for word in words))


def _list_subdirectories(directory: Path) -> list[Path]:
    return _select_directories(list_visible_entries(directory))


def _select_directories(paths: Iterable[Path]) -> list[Path]:
    """Keep the directories. Reject a link to an ancestor, which would relabel other samples."""
    directories = [path for path in paths if path.is_dir()]
    for link in filter(Path.is_symlink, directories):
        target = link.resolve()
        if any(parent.resolve().is_relative_to(target) for parent in link.parents):
            raise InputError(f"{link}: symbolic link loop through {target}")
    return directories
