"""Atomic, durable creation of files and directories, readable by their owner only."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ridgelight_core.path_validation import (
    PARTIAL_PREFIX,
    validate_empty_directory,
    validate_output_file,
)


@contextmanager
def create_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` if the block succeeds."""
    validate_output_file(path)
    descriptor, name = tempfile.mkstemp(prefix=PARTIAL_PREFIX, dir=path.parent)
    os.close(descriptor)
    temporary_path = Path(name)
    try:
        with attach_error_path(path):
            yield temporary_path
            _sync_path(temporary_path)
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    _sync_path(path.parent)


def write_bytes_atomically(path: Path, content: bytes) -> None:
    """Create or replace the file `path` with `content`."""
    with create_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def create_directory_atomically(path: Path, marker_name: str = "") -> Iterator[Path]:
    """Yield a temporary directory that becomes `path` if the block succeeds.

    An existing empty directory may be a mount point or a shell's working directory, so it is
    filled instead of replaced. The entry `marker_name` is then moved last, and marks completion.
    """
    validate_empty_directory(path)
    path = path.resolve()
    parent = path if path.exists() else path.parent
    parent.mkdir(parents=True, exist_ok=True)
    temporary_path = Path(tempfile.mkdtemp(prefix=f"{PARTIAL_PREFIX}{path.name[:40]}-", dir=parent))
    try:
        with attach_error_path(path):
            yield temporary_path
            for entry in (*temporary_path.rglob("*"), temporary_path):
                _sync_path(entry)
        validate_empty_directory(path)
        if path.exists():
            entries = sorted(temporary_path.iterdir(), key=lambda entry: entry.name == marker_name)
            for entry in entries:
                entry.chmod(0o700 if entry.is_dir() else 0o600)
                entry.rename(path / entry.name)
        else:
            temporary_path.rename(path)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)
    _sync_path(parent)


@contextmanager
def attach_error_path(path: Path) -> Iterator[None]:
    """Set `path` as the file name of an `OSError` that has none, such as ENOSPC from a write."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def _sync_path(path: Path) -> None:
    if path.is_dir() and os.name == "nt":
        return  # Windows cannot open a directory.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
