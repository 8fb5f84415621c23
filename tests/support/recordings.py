"""Small recorded sessions, a fake gallery, a fake clock and a simulated read-only mount."""

import errno
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from ridgelight import Rig, Scan, Settings
from ridgelight.recording import retention, session_store
from ridgelight.recording.decision_record import DecisionRecord

DAY_S = 86_400
SMALL_SCAN = Scan(np.zeros((10, 128, 160), np.uint16), Rig.reference().binned(8))


@dataclass
class FakeGallery:
    id: str = "0123456789abcdef"
    deletions: dict = field(default_factory=dict)
    directories: list = field(default_factory=list)

    def list_deletions(self):
        return self.deletions

    def list_recording_directories(self):
        return self.directories

    def register_recording_directory(self, directory):
        if directory not in self.directories:
            self.directories.append(directory)


class FakeClock:
    """Replaces the ``time`` module in the recording package."""

    def __init__(self, monkeypatch):
        self.wall_time, self.monotonic_time = time.time(), 1000.0
        monkeypatch.setattr(retention, "time", self)
        monkeypatch.setattr(session_store, "time", self)

    def time(self):
        return self.wall_time

    def monotonic(self):
        return self.monotonic_time

    def advance(self, seconds):
        self.wall_time += seconds
        self.monotonic_time += seconds


def make_decision_record(action="identify", **fields):
    return DecisionRecord(
        action=action, version="0", settings=Settings(), gallery="0", revision=0, **fields
    )


def list_sessions(directory):
    return sorted(directory.glob("[0-9]*"))


@contextmanager
def simulate_read_only(directory):
    """Fail each write below `directory` with EROFS. Permission bits would not restrict root."""

    def reject_writes(function, is_write=lambda *args: True):
        def call_function(path, *args, **kwargs):
            if is_write(path, *args) and Path(os.fsdecode(path)).is_relative_to(directory):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))
            return function(path, *args, **kwargs)

        return call_function

    write_flags = os.O_WRONLY | os.O_RDWR
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "open", reject_writes(os.open, lambda _, flags, *__: flags & write_flags))
        patch.setattr(
            os, "mkdir", reject_writes(os.mkdir, lambda path, *_: not Path(path).exists())
        )
        patch.setattr(os, "rename", reject_writes(os.rename))
        yield
