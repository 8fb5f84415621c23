"""Opening of a real or simulated rig."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ridgelight.devices.device_lock import lock_devices
from ridgelight_acquisition.drivers.factory import create_drivers, get_device_settings
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import InputError

_SIMULATED_RIG = "sim"
_SIMULATED_FILE_PREFIX = "sim:"


def is_simulated_rig(rig: object) -> bool:
    """Return whether `rig` is ``"sim"`` or ``"sim:FILE"``."""
    return isinstance(rig, str) and (
        rig == _SIMULATED_RIG or rig.startswith(_SIMULATED_FILE_PREFIX)
    )


def load_rig_description(rig: str | Path, trait: str = "palm") -> Rig:
    """Load ``FILE`` or ``"sim:FILE"``; ``"sim"`` is the reference rig of `trait`."""
    if not is_simulated_rig(rig):
        return Rig.load(rig)
    if rig == _SIMULATED_RIG:
        return Rig.reference(trait)
    if not (path := str(rig).removeprefix(_SIMULATED_FILE_PREFIX)):
        raise InputError(f"{_SIMULATED_FILE_PREFIX} must be followed by the path of a rig file")
    return Rig.load(Path(path).expanduser())  # A shell does not expand "~" after the prefix.


@contextmanager
def open_rig(
    rig: str | Path,
    trait: str = "palm",
    person: int = 0,
    visit: int | None = None,
    finger: str = "forefinger",
) -> Iterator[Scanner]:
    """Yield the scanner of a rig, and release its devices on exit.

    Parameters
    ----------
    rig : str or Path
        Path of a ``rig.toml``, ``"sim"`` to simulate the reference rig, or ``"sim:FILE"`` to
        simulate that file. The other parameters apply to the simulator only.
    trait : {"palm", "knuckle"}
        Selects the reference rig and what is presented to it.
    person : int
        Seed of the simulated subject.
    visit : int, optional
        Seed of the first pose; random by default.
    finger : str
        The finger that is presented to the knuckle rig.

    Yields
    ------
    Scanner
        It connects to the devices on first use.

    Raises
    ------
    InputError
        If the file is invalid or has no ``[devices]`` table.
    DeviceError
        If another process is using the rig.
    """
    if is_simulated_rig(rig):
        from ridgelight_sim.devices import SimulatedRig  # Slow to import.

        pose_seed = secrets.randbits(31) if visit is None else visit
        simulated_rig = SimulatedRig(
            load_rig_description(rig, trait), trait=trait, finger=finger, first_visit=pose_seed
        )
        simulated_rig.present(person)
        yield simulated_rig.scanner()
        return
    description = load_live_rig(rig)
    with (
        lock_devices(rig, description),
        Scanner(*create_drivers(description), description) as scanner,
    ):
        yield scanner


def load_live_rig(path: str | Path) -> Rig:
    """Load a rig that has a ``[devices]`` table, resolving ``cti`` relative to the file."""
    rig = Rig.load(path)
    try:
        cti = get_device_settings(rig).camera.cti
    except InputError as error:
        error.add_context(path)
        raise
    if not cti:
        return rig
    producer_path = Path(path).parent / Path(cti).expanduser()
    return replace_camera_settings(rig, cti=str(producer_path.absolute()))


def replace_camera_settings(rig: Rig, **changes: object) -> Rig:
    """Return a copy of `rig` with `changes` applied to ``[devices.camera]``, unvalidated."""
    devices = get_device_settings(rig)
    camera = devices.camera.model_copy(update=changes)
    return rig.model_copy(update={"devices": devices.model_copy(update={"camera": camera})})
