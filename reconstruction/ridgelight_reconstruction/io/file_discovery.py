"""Classification of the files in an image directory."""

import re
import unicodedata
from collections import Counter
from pathlib import Path, PureWindowsPath

from natsort import natsorted

from ridgelight_core.errors import InputError
from ridgelight_core.image_io import IMAGE_SUFFIXES

_UNLIT_PATTERN = re.compile(
    r"(?<![a-z])(ambient|dark|black|unlit|background|(lights?|leds?|all)?off|no[\W_]?lights?|room)"
    r"[\W_]?(frame|image|img|light|level|ref)?[\W_]?\d*$"
)
_MAX_REPORTED_SERIES = 3


class DirectoryListing:
    """The non-hidden files of a directory in natural order, with case-insensitive lookup."""

    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():
            raise InputError(f"{directory}: no such directory")
        self.directory = directory
        entries = (path for path in directory.iterdir() if not path.name.startswith("."))
        self.files = natsorted(filter(Path.is_file, entries), key=_normalize_stem)
        self.images = [path for path in self.files if path.suffix.lower() in IMAGE_SUFFIXES]
        self._path_by_name = {_normalize_name(path.name): path for path in self.files}
        self._path_by_name |= {path.name: path for path in self.files}
        self._images_by_stem: dict[str, list[Path]] = {}
        for path in self.images:
            self._images_by_stem.setdefault(_normalize_stem(path), []).append(path)

    def find_file(self, name: str) -> Path | None:
        """Return the file called `name`, preferring an exact match of case."""
        return self._path_by_name.get(name) or self._path_by_name.get(_normalize_name(name))

    def find_image(self, role: str) -> Path | None:
        """Return the image whose stem is `role`, or else ends in it, as ``gray.mask.png`` does."""
        matches = self._images_by_stem.get(role) or [
            path for path in self.images if _has_role(path, role)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{self.directory}: both {matches[0].name} and {matches[1].name} "
                f"could be the {role} image",
                hint="keep only one",
            )
        return matches[0] if matches else None

    def find_unlit_image(self) -> Path | None:
        """Return the ``ambient`` image, or else the only one with a name such as ``dark.png``."""
        matches = [path for path in self.images if _UNLIT_PATTERN.search(_normalize_stem(path))]
        return self.find_image("ambient") or (matches[0] if len(matches) == 1 else None)

    def describe_series(self) -> str:
        """Return the image series with their sizes, or else the most frequent type of file."""
        series: dict[str, list[str]] = {}
        for path in self.images:
            series.setdefault(_compute_name_pattern(path), []).append(path.name)
        descriptions = [
            f"{names[0]} to {names[-1]} ({len(names)})"
            for names in sorted(series.values(), key=len, reverse=True)[:_MAX_REPORTED_SERIES]
            if len(names) > 1
        ]
        suffixes = Counter(path.suffix.lower() for path in self.files)
        for suffix, count in suffixes.most_common(1):
            if suffix not in IMAGE_SUFFIXES and count > 2:
                descriptions.append(f"{count} {suffix} files, which need conversion to PNG or TIFF")
        return " and ".join(descriptions)

    def partition_frames(self, expected_count: int | None = None) -> tuple[list[Path], list[Path]]:
        """Split the images, except mask and ambient, into frames and those outside their series."""
        images = [path for path in self.images if not _has_role(path, "mask|ambient")]
        unlit_path = self.find_unlit_image()
        images = [path for path in images if path != unlit_path]
        patterns = [_compute_name_pattern(path) for path in images]
        main_pattern, member_count = Counter(patterns).most_common(1)[0] if images else ("", 0)
        has_main_series = "0" in main_pattern and 2 * member_count > len(images)
        if not has_main_series or (len(images) == expected_count and _is_one_series(patterns)):
            return images, []
        pairs = list(zip(images, patterns, strict=True))
        frames = [path for path, pattern in pairs if pattern == main_pattern]
        return frames, [path for path, pattern in pairs if pattern != main_pattern]

    def find_listed_frame(self, listed_path: str) -> Path | None:
        """Return the image that a light file lists, possibly by its path on another machine."""
        parts = [part for part in PureWindowsPath(listed_path.strip("\"' ")).parts if part != ".."]
        name = parts[-1] if parts else listed_path
        if len(parts) > 1 and (path := _find_in_subdirectory(self.directory, parts[-2], name)):
            return path
        if path := self.find_file(name):
            return path
        converted_images = self._images_by_stem.get(_normalize_stem(Path(name)), [])
        if len(converted_images) == 1:
            return converted_images[0]
        # RTIBuilder keeps the .lp in assembly-files, and the frames in a sibling directory.
        parent = self.directory.resolve().parent
        return _find_in_subdirectory(parent, parts[-2], name) if len(parts) > 1 else None


def _find_in_subdirectory(parent: Path, directory_name: str, file_name: str) -> Path | None:
    path = parent / directory_name / file_name
    return path if not PureWindowsPath(directory_name).anchor and path.is_file() else None


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _normalize_stem(path: Path) -> str:
    return _normalize_name(path.stem)


def _compute_name_pattern(path: Path) -> str:
    return re.sub(r"\d+", "0", _normalize_stem(path))


def _has_role(path: Path, role_pattern: str) -> bool:
    return re.search(rf"(^|[\W_])({role_pattern})$", _normalize_stem(path)) is not None


def _is_one_series(patterns: list[str]) -> bool:
    """Return whether all names share a numbered prefix (led_0_left, led_1_top), without copies."""
    distinct = set(patterns)
    is_numbered = all("0" in pattern for pattern in distinct)
    has_copies = any(
        copy != original and copy.startswith(original) for original in distinct for copy in distinct
    )
    prefixes = {pattern.partition("0")[0] for pattern in distinct}
    return is_numbered and not has_copies and len(prefixes) == 1
