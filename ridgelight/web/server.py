"""Start-up and shutdown of a live station and its web server."""

# String annotations let `inspect.signature(serve)` work although the simulator is not imported.
from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from socket import socket
from typing import TYPE_CHECKING

import uvicorn
from fastapi import APIRouter
from platformdirs import user_data_path

from ridgelight.devices.factory import is_simulated_rig, load_rig_description, open_rig
from ridgelight.door.osdp_settings import OsdpSettings
from ridgelight.gallery.attribution import resolve_station_name
from ridgelight.gallery.repository import Gallery
from ridgelight.live.capture_source import CaptureSource, StationCaptureSource
from ridgelight.live.controller import LiveController
from ridgelight.live.models import Mode
from ridgelight.live.policy import Policy
from ridgelight.recording.retention import Retention
from ridgelight.settings import Settings
from ridgelight.station.facade import Station
from ridgelight.web.address import Address
from ridgelight.web.app import StationApp
from ridgelight.web.authentication import TokenAuthenticator
from ridgelight.web.client_directory import ClientDirectory
from ridgelight.web.dependencies import AppContext
from ridgelight.web.metrics import StationMetrics
from ridgelight.web.tokens import Tokens, get_tokens_path, load_or_create_tokens
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import InputError
from ridgelight_core.path_validation import validate_writable_directory

if TYPE_CHECKING:
    from ridgelight_sim.devices import SimulatedRig

_SHUTDOWN_TIMEOUT_S = 5
_WAIT_POLL_INTERVAL_S = 0.5


@dataclass(frozen=True)
class Server:
    """A running station, as `serve` yields it."""

    url: str
    tokens: Tokens
    tokens_path: Path
    controller: LiveController
    app: StationApp
    osdp_key_path: Path | None
    _thread: threading.Thread

    def wait(self) -> None:
        """Block until the process is interrupted."""
        # An interrupted `join` would mark the thread as stopped and so skip its graceful shutdown.
        while self._thread.is_alive():
            time.sleep(_WAIT_POLL_INTERVAL_S)


@contextmanager
def serve(
    rig: str | Path | Scanner | SimulatedRig,
    gallery: str | Path | None = None,
    *,
    name: str | None = None,
    mode: Mode = "identify",
    osdp: OsdpSettings | None = None,
    settings: Settings | None = None,
    record: str | Path | None = None,
    retention: Retention | None = None,
    address: Address | None = None,
    policy: Policy | None = None,
    after_warm_up: Callable[[], object] | None = None,
    capture_source_factory: Callable[[Station], CaptureSource] = StationCaptureSource,
) -> Iterator[Server]:
    """Run the live loop, the web console and the HTTP API for the duration of a ``with`` block.

    Parameters
    ----------
    rig : str, Path, Scanner or SimulatedRig
        As for `open_rig`, or a scanner on any devices, which is closed on exit.
    gallery : path or str, optional
        A gallery file or PostgreSQL URL, which is created if it is missing. The default is a file
        in the user's data directory, and a separate one for simulated rigs.
    name : str, optional
        Names the station in decisions and the audit log. The default is ``RIDGELIGHT_STATION``, or
        else the host name.
    mode : {"identify", "verify"}
        With ``"verify"``, a hand is decided on only after a claim.
    osdp : OsdpSettings, optional
        Reports each match to a door controller, as a card read. It needs the ``osdp`` extra.
    settings : Settings, optional
        The trait, comparator and false match rate of decisions.
    record : path, optional
        Directory in which to record each scan as a session.
    retention : Retention, optional
        Limits on the age and number of recordings.
    address : Address, optional
        The listening address; by default port 8420 on loopback.
    policy : Policy, optional
        Intervals, timeouts and limits of the live loop.
    after_warm_up : callable, optional
        Called once, after the kernels are compiled and before the first preview.
    capture_source_factory : callable
        Creates the source of previews and samples; by default, the rig's scanner.

    Yields
    ------
    Server
        Provides ``url``, ``tokens`` and ``wait()``.

    Raises
    ------
    InputError
        If a parameter is invalid, or the address is unavailable.
    DeviceError
        If another process owns the rig, or the gallery or the OSDP port is unreachable.
    """
    settings, address = settings or Settings(), address or Address()
    name = resolve_station_name(name)
    if settings.trait == "ear":
        raise InputError(
            "a rig cannot capture an ear",
            hint="set {parameter} to palm or knuckle",
            parameter="trait",
        )
    recording_directory = Path(record).expanduser().absolute() if record else None
    if recording_directory:
        validate_writable_directory(recording_directory)
    if is_simulated_rig(rig):
        rig = _create_simulated_rig(str(rig), settings)
    with ExitStack() as stack:
        if isinstance(rig, str | PathLike):
            simulated_rig, scanner = None, stack.enter_context(open_rig(rig))
        elif isinstance(rig, Scanner):
            simulated_rig, scanner = None, stack.enter_context(rig)
        else:
            simulated_rig, scanner = rig, stack.enter_context(rig.scanner())
        listener = stack.enter_context(address.create_listener())
        default_filename = "simulated.db" if scanner.is_simulated else "gallery.db"
        repository = stack.enter_context(
            Gallery.open(gallery or user_data_path("ridgelight") / default_filename, create=True)
        )
        station = stack.enter_context(
            Station(repository, scanner, settings, recording_directory, retention)
        )
        tokens_path = get_tokens_path(repository.id)
        tokens = load_or_create_tokens(tokens_path)
        if recording_directory:
            recording_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        controller = LiveController(
            station,
            capture_source_factory(station),
            policy,
            station_name=name,
            mode=mode,
            is_simulated=scanner.is_simulated,
            after_warm_up=after_warm_up,
        )
        routers = [_attach_simulator(stack, simulated_rig, controller)] if simulated_rig else []
        osdp_key_path = _attach_osdp(stack, osdp, controller) if osdp else None
        metrics = StationMetrics(controller)
        stack.enter_context(
            controller.decision_durations.register_subscriber(metrics.decision_duration.observe)
        )
        clients = stack.enter_context(closing(ClientDirectory(repository, tokens, name)))
        stack.enter_context(controller)
        context = AppContext(controller, TokenAuthenticator(clients), metrics, recording_directory)
        app = StationApp(context, address.allowed_hosts, routers)
        url = address.format_url(listener.getsockname()[1])
        thread = stack.enter_context(_run_web_server(app, address, listener))
        yield Server(url, tokens, tokens_path, controller, app, osdp_key_path, thread)


def _attach_osdp(
    stack: ExitStack, settings: OsdpSettings, controller: LiveController
) -> Path | None:
    """Start the peripheral, and return the path of its key unless it uses plain text."""
    try:
        from ridgelight.door.osdp_peripheral import run_osdp_peripheral
    except ImportError:
        raise InputError(
            "OSDP needs an extra",
            hint="in Ridgelight's source directory, run pip install '.[osdp]'",
        ) from None
    gallery = controller.station.gallery
    default_path = gallery.key_path.with_name(f"{gallery.id}.{controller.station_name}.osdp")
    key_path = settings.key_path or default_path
    stack.enter_context(run_osdp_peripheral(controller, settings, key_path))
    return None if settings.security == "none" else key_path


# These two import locally, so that a station with a real rig does not depend on the simulator.
def _create_simulated_rig(rig: str, settings: Settings) -> SimulatedRig:
    from ridgelight_sim.devices import SimulatedRig

    return SimulatedRig(load_rig_description(rig, settings.trait))


def _attach_simulator(stack: ExitStack, rig: SimulatedRig, controller: LiveController) -> APIRouter:
    from ridgelight.simulation.subject_driver import SimulatedSubject
    from ridgelight.web.routes.simulator import create_simulator_router

    subject = SimulatedSubject(rig, controller)
    stack.enter_context(controller.statuses.register_subscriber(subject.handle_status))
    return create_simulator_router(subject)


@contextmanager
def _run_web_server(
    app: StationApp, address: Address, listener: socket
) -> Iterator[threading.Thread]:
    config = uvicorn.Config(
        app,
        ssl_certfile=address.tls_cert,
        ssl_keyfile=address.tls_key and str(address.tls_key),
        lifespan="off",
        ws="none",
        # A query string may contain part of a name.
        access_log=False,
        log_config=None,
        # A client must not choose the address against which its invalid tokens are counted.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        app.context.shutdown_requested.set()
        server.should_exit = True
        thread.join(2 * _SHUTDOWN_TIMEOUT_S)
