"""Checks on output paths, made before the work whose result is written there."""

import os
from pathlib import Path

from ridgelight_core.errors import InputError

PARTIAL_PREFIX = ".partial-"
"""Name prefix of a file or directory that an atomic write has not finished."""


def validate_empty_directory(path: Path) -> None:
    """Raise `InputError` unless `path` is, or can be created as, an empty writable directory."""
    if path.exists() and not (
        path.is_dir() and all(entry.name.startswith(PARTIAL_PREFIX) for entry in path.iterdir())
    ):
        raise InputError(f"{path} already exists", hint="choose a new or empty directory")
    validate_writable_directory(path)


def validate_writable_directory(path: Path) -> None:
    """Raise `InputError` unless the directory `path` is writable or can be created."""
    ancestor = next((parent for parent in (path, *path.parents) if parent.exists()), path)
    if not ancestor.is_dir():
        raise InputError(f"{ancestor} is not a directory")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise InputError(f"{ancestor}: directory is not writable")


def validate_output_file(path: Path) -> None:
    """Raise `InputError` unless the file `path` can be created or replaced."""
    if path.is_dir():
        raise InputError(f"{path} is a directory, expected a file name")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such directory")
    validate_writable_directory(path.parent)
