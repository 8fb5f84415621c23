import re
import resource
from contextlib import contextmanager

import pytest

from ridgelight_core.atomic_write import create_directory_atomically, write_bytes_atomically


@contextmanager
def limit_file_size(max_size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_write_bytes_atomically_write_failure_names_path_and_leaves_nothing(tmp_path):
    with limit_file_size(10), pytest.raises(OSError, match=re.escape(str(tmp_path / "a.key"))):
        write_bytes_atomically(tmp_path / "a.key", bytes(100))
    assert list(tmp_path.iterdir()) == []


def test_create_directory_atomically_write_failure_names_path_and_leaves_nothing(tmp_path):
    with (
        limit_file_size(10),
        pytest.raises(OSError, match="scan-1'"),
        create_directory_atomically(tmp_path / "scan-1") as directory,
    ):
        (directory / "frame").write_bytes(bytes(100))
    assert list(tmp_path.iterdir()) == []
