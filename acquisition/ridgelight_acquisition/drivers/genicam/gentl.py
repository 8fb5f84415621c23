"""Camera discovery through harvesters, with its process-wide side effects contained."""

import ctypes
import logging
import os
import platform
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from types import ModuleType
from typing import Any

from ridgelight_core.errors import DeviceError, InputError

SEARCH_PATH_VARIABLE = "GENICAM_GENTL64_PATH"
_MAX_CAUSE_LENGTH = 200
_LAST_GENICAM_PYTHON = (3, 14)

# Without a logger of its own, harvesters prints tracebacks of errors that are handled here.
_logger = logging.getLogger("ridgelight.harvesters")
_logger.addHandler(logging.NullHandler())

# A process can load a producer only once, and enumerating its cameras again invalidates the open
# ones. Each producer therefore has one shared Harvester, stored with its reference count.
_loaded_producers: dict[Path, tuple[Any, int]] = {}
_lock = threading.RLock()


@dataclass(frozen=True)
class DiscoveredCamera:
    """A camera enumerated by a producer. It is valid while the producer is loaded."""

    producer_path: Path
    vendor: str
    model: str
    serial: str
    harvester: Any
    device_info: Any

    def __str__(self) -> str:
        return f"{self.vendor} {self.model} (serial {self.serial})"


@cache
def import_harvesters() -> ModuleType:
    """Return ``harvesters.core``, or raise `DeviceError` if it is not installed."""
    try:
        with warnings.catch_warnings():  # The import modifies the warning filters.
            warnings.simplefilter("ignore")
            from harvesters import core
    except ImportError as error:
        python_version = sys.version_info[:2]
        if python_version > _LAST_GENICAM_PYTHON:
            cause = "which has no build for Python {}.{}".format(*python_version)
            hint = "install Ridgelight under Python {}.{}".format(*_LAST_GENICAM_PYTHON)
        else:
            cause = f"which cannot be imported on {sys.platform} {platform.machine()} ({error})"
            hint = (
                "install genicam and harvesters; there are builds for Linux (x86-64, aarch64), "
                "Windows (x86-64) and macOS (arm64)"
            )
        raise DeviceError(f"a live camera requires genicam, {cause}", hint=hint) from None
    return core


def get_error_types() -> tuple[type[Exception], ...]:
    """Return the exception types of GenApi and GenTL, which have no common base class."""
    harvesters = import_harvesters()
    return harvesters.GenApi_GenericException, harvesters.GenTL_GenericException


@contextmanager
def translate_errors(message: str, hint: str | None = None) -> Iterator[None]:
    """Convert GenApi and GenTL exceptions to a `DeviceError` that starts with `message`."""
    # The bindings raise UnicodeError for a string from the device that is not UTF-8.
    error_types: tuple[type[Exception], ...] = (*get_error_types(), UnicodeError)
    try:
        yield
    except error_types as error:
        raise DeviceError(f"{message} ({_format_cause(error)})", hint=hint) from None


def find_producers(cti: str | Path | None) -> list[Path]:
    """Return only `cti` if it is given, else every producer on the GenTL search path."""
    if cti:
        if not (path := Path(cti).expanduser()).is_file():
            raise InputError(f"{cti}: no such GenTL producer (.cti file)")
        return [path.resolve()]
    directories = map(Path, filter(None, os.getenv(SEARCH_PATH_VARIABLE, "").split(os.pathsep)))
    paths = {path.resolve() for directory in directories for path in directory.glob("*.cti")}
    if not paths:
        raise DeviceError(
            f"no GenTL producer is on {SEARCH_PATH_VARIABLE}",
            hint="install the camera vendor's SDK, and set cti to its .cti file, "
            "in [devices.camera] or as an option of doctor",
        )
    return sorted(paths)


@contextmanager
def enumerate_cameras(producer_path: Path) -> Iterator[list[DiscoveredCamera]]:
    """Keep one producer loaded, and yield its cameras."""
    with _lock:
        if producer_path not in _loaded_producers:
            _loaded_producers[producer_path] = _load_producer(producer_path), 0
        harvester, reference_count = _loaded_producers[producer_path]
        _loaded_producers[producer_path] = harvester, reference_count + 1
    try:
        yield [
            _create_camera_record(producer_path, harvester, device_info)
            for device_info in harvester.device_info_list
        ]
    finally:
        with _lock:
            reference_count = _loaded_producers.pop(producer_path)[1] - 1
            if reference_count:
                _loaded_producers[producer_path] = harvester, reference_count
            else:
                with suppress(*get_error_types()):
                    harvester.reset()


@contextmanager
def select_camera(cti: str | Path | None, serial: str | None) -> Iterator[DiscoveredCamera]:
    """Yield the camera with the serial number `serial`, or the only camera if that is None."""
    with ExitStack() as stack:
        cameras_by_serial: dict[str, DiscoveredCamera] = {}
        producer_paths, producer_errors = find_producers(cti), []
        for path in producer_paths:
            try:
                for camera in stack.enter_context(enumerate_cameras(path)):
                    # Several producers may enumerate the same camera; the first is used.
                    cameras_by_serial.setdefault(camera.serial, camera)
            except DeviceError as error:
                if len(producer_paths) == 1:
                    raise
                producer_errors.append(error.message)
        camera_names = ", ".join(map(str, cameras_by_serial.values()))
        if not cameras_by_serial:
            raise DeviceError(
                "; ".join(["the camera is not connected", *producer_errors]),
                hint="check its cable, power and permissions",
            )
        if serial and serial not in cameras_by_serial:
            raise DeviceError(
                f"the camera with serial {serial} is not connected",
                hint=f"set serial to that of {camera_names}",
            )
        if not serial and len(cameras_by_serial) > 1:
            raise DeviceError(
                f"several cameras are connected: {camera_names}",
                hint="set serial, in [devices.camera] or as an option of doctor",
            )
        yield cameras_by_serial[serial or next(iter(cameras_by_serial))]


@contextmanager
def open_camera(camera: DiscoveredCamera) -> Iterator[Any]:
    """Yield the ``ImageAcquirer`` of `camera`. Teardown does not raise if it was unplugged."""
    harvesters = import_harvesters()
    config = harvesters.ParameterSet({harvesters.ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False})
    sigint_handler = signal.getsignal(signal.SIGINT)
    try:
        with _lock, _skip_local_node_maps():
            acquirer = camera.harvester.create(camera.device_info, config=config)
    except Exception as error:  # harvesters parses the producer's data without validation.
        raise DeviceError(
            f"{camera} cannot be opened ({_format_cause(error)})",
            hint="check whether another program is using it",
        ) from None
    finally:
        # create() installs a SIGINT handler that suppresses KeyboardInterrupt.
        if sigint_handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, sigint_handler)
    try:
        yield acquirer
    finally:
        _destroy_acquirer(acquirer)
        camera.harvester.image_acquirers.remove(acquirer)


def _destroy_acquirer(acquirer: Any) -> None:
    # Unlike destroy(), __exit__ also frees the acquirer. The close calls follow in case it fails.
    teardown_steps = [acquirer.stop, lambda: acquirer.__exit__(None, None, None)]
    teardown_steps += [module.close for module in (*acquirer.data_streams, acquirer.device)]
    # genicam's chunk adapter keeps itself and the node map alive until its finalizer runs.
    chunk_adapter = getattr(acquirer, "_chunk_adapter", None)
    teardown_steps.append(getattr(chunk_adapter, "_finalizer", lambda: None))
    for run_step in teardown_steps:
        with suppress(*get_error_types()):
            run_step()


def _load_producer(path: Path) -> Any:
    harvester = import_harvesters().Harvester(logger=_logger)
    # harvesters only logs the failure of a producer, a system or an interface to open.
    log = BufferingHandler(sys.maxsize)
    log.setLevel(logging.WARNING)
    _logger.addHandler(log)
    try:
        # genicam would call a null pointer in a library that lacks the GenTL functions.
        ctypes.CDLL(str(path))["GCInitLib"]
        harvester.add_file(str(path))
        with _skip_local_node_maps():
            harvester.update()
        if harvester.device_info_list or not log.buffer:
            return harvester
        message = f"{path} failed to enumerate cameras: {_format_cause(log.buffer[0].msg)}"
    except Exception as error:  # harvesters parses the producer's data without validation.
        message = f"{path} cannot be loaded as a GenTL producer: {_format_cause(error)}"
    finally:
        _logger.removeHandler(log)
    with suppress(*get_error_types()):
        harvester.reset()
    raise DeviceError(message, hint="check the vendor's SDK, and its environment variables")


@contextmanager
def _skip_local_node_maps() -> Iterator[None]:
    """Load only the camera's node map. Those of the producer are unused, and some are invalid."""
    core = import_harvesters()
    module_types = core.System, core.Interface, core.Device, core.DataStream
    for module_type in module_types:
        module_type._create_node_map = lambda *_, **__: None
    try:
        yield
    finally:
        for module_type in module_types:
            del module_type._create_node_map


def _format_cause(error: object) -> str:
    cause = " ".join(str(error).split()).removeprefix("GenTL exception: ")
    return cause[:_MAX_CAUSE_LENGTH] or type(error).__name__


def _create_camera_record(
    producer_path: Path, harvester: Any, device_info: Any
) -> DiscoveredCamera:
    properties = device_info.property_dict
    vendor, model = properties["vendor"] or "unknown", properties["model"] or "camera"
    serial = properties["serial_number"] or properties["id_"]
    return DiscoveredCamera(producer_path, vendor, model, serial, harvester, device_info)
