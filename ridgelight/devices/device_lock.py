"""An inter-process lock on the devices of a rig."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ridgelight_acquisition.drivers.factory import get_device_settings
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import DeviceError


@contextmanager
def lock_devices(rig_name: str | Path, rig: Rig) -> Iterator[None]:
    """Lock the devices of `rig`, or raise a `DeviceError` that names `rig_name`.

    Unlike the serial port's own lock, this one is held while the devices are unplugged.
    """
    ring = get_device_settings(rig).ring
    port_identity = repr((ring.port, ring.usb_id, ring.usb_serial, ring.usb_location))
    digest = hashlib.sha256(port_identity.encode()).hexdigest()[:16]
    with ExitStack() as stack:
        try:
            _acquire_lock(Path(tempfile.gettempdir()) / f"ridgelight-rig-{digest}.lock", stack)
        except Timeout, BlockingIOError:
            raise DeviceError(
                f"{rig_name}: another process is using this rig", hint="stop it first"
            ) from None
        yield


def _acquire_lock(path: Path, stack: ExitStack) -> None:
    """Lock `path` until `stack` closes, whichever account owns the file."""
    if sys.platform == "win32":
        stack.enter_context(FileLock(path, blocking=False))
        return
    import fcntl

    # In a sticky directory, filelock rejects another account's file and Linux rejects O_CREAT on
    # it. A read-only descriptor suffices for flock, and the file is never written or removed.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)  # Overrides the umask.
    except FileExistsError:
        descriptor = os.open(path, flags)
    stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
