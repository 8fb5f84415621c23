"""The lock on a rig's devices, shared between accounts."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ridgelight.devices.device_lock import lock_devices
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import DeviceError

# The imports precede setuid, because the interpreter's files may be private to root.
HOLD_LOCK_PROGRAM = """
import fcntl, os, sys
from ridgelight.devices.device_lock import lock_devices
from ridgelight_acquisition.rig import Rig
rig = Rig.reference()
os.umask(0o077)
os.setuid(int(sys.argv[1]))
with lock_devices("rig", rig):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="requires root")
def test_lock_devices_successive_accounts_each_acquire_exclusively(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o1777)
        monkeypatch.setenv("TMPDIR", directory)
        monkeypatch.setattr(tempfile, "tempdir", directory)
        for user_id in ("60001", "60002"):
            command = [sys.executable, "-c", HOLD_LOCK_PROGRAM, user_id]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
                assert holder.stdout.readline() == b"locked\n"
                with (
                    pytest.raises(DeviceError, match="another process"),
                    lock_devices("rig", Rig.reference()),
                ):
                    pass
