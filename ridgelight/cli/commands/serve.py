"""The ``serve`` command."""

import gc
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_result
from ridgelight_core.errors import InputError

if TYPE_CHECKING:
    from ridgelight.web.server import Server


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("serve", rich_help_panel="Run")(run_server)


def _define_osdp_option(suffix: str, metavar: str, description: str) -> Any:
    return Option(f"--osdp{suffix}", metavar=metavar, help=description, rich_help_panel="OSDP")


def run_server(
    rig: options.Rig = None,
    gallery: Annotated[
        str | None,
        Option(
            metavar="G",
            envvar="RIDGELIGHT_GALLERY",
            help="A file or a PostgreSQL URL; by default a file in the user's data directory.",
        ),
    ] = None,
    trait: options.ScannedTrait = "palm",
    finger: options.Finger = "forefinger",
    method: options.Method = "default",
    gate_limits: options.GateLimits = None,
    false_match_rate: options.FalseMatchRate = None,
    recording_directory: options.Record = None,
    keep_days: options.KeepDays = None,
    keep_count: options.KeepCount = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any address except loopback needs TLS.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="0 selects a free port.")] = 8420,
    tls_cert: Annotated[Path | None, Option(metavar="PEM", help="The certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="PEM", help="Its private key.")] = None,
    name: Annotated[
        str | None,
        Option(
            "--name",
            metavar="NAME",
            envvar="RIDGELIGHT_STATION",
            help="The station's name in decisions and the audit log; by default the host name.",
        ),
    ] = None,
    mode: Annotated[
        Literal["identify", "verify"], Option(help="verify decides only after a claim.")
    ] = "identify",
    osdp_port: Annotated[
        str | None, _define_osdp_option("", "PORT", "Be a reader on this serial port.")
    ] = None,
    osdp_address: Annotated[
        int | None, _define_osdp_option("-address", "N", "0 (default) to 126.")
    ] = None,
    osdp_baud_rate: Annotated[
        int | None, _define_osdp_option("-baud", "N", "9600 (default) to 230400.")
    ] = None,
    osdp_key_path: Annotated[
        Path | None,
        _define_osdp_option("-key", "FILE", "The secure channel key; generated if it is missing."),
    ] = None,
    osdp_security: Annotated[
        str | None,
        _define_osdp_option(
            "-security", "NAME", "required (default), install (the controller sets the key), none."
        ),
    ] = None,
    osdp_card_format: Annotated[
        str | None,
        _define_osdp_option(
            "-format", "NAME", "raw32 (default), raw56, raw64, wiegand26, wiegand34, wiegand37."
        ),
    ] = None,
    osdp_allow_simulated: Annotated[
        bool, _define_osdp_option("-simulated", "", "Report matches of the simulated rig.")
    ] = False,
    show_tokens: Annotated[
        bool, Option("--show-tokens", help="Print the tokens even if the output is not a terminal.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Run a station: live decisions, the web console and the HTTP API."""
    if rig is None:
        raise InputError("no rig is specified: give --rig FILE, or --rig sim")
    from ridgelight.door.osdp_settings import OsdpSettings
    from ridgelight.settings import Settings
    from ridgelight.web.address import Address
    from ridgelight.web.server import serve

    settings = Settings.parse(
        {"trait": trait, "finger": finger, "method": method, "false_match_rate": false_match_rate}
        | {"gate_limits": options.parse_gate_limits(gate_limits)},
        "options",
    )
    osdp_options: dict[str, Any] = options.select_specified(
        address=osdp_address,
        baud_rate=osdp_baud_rate,
        key_path=osdp_key_path,
        security=osdp_security,
        card_format=osdp_card_format,
        allow_simulated=osdp_allow_simulated or None,
    )
    if osdp_options and osdp_port is None:
        raise InputError("the --osdp-* options need --osdp PORT")
    server_context = serve(
        rig,
        gallery,
        name=name,
        mode=mode,
        osdp=None if osdp_port is None else OsdpSettings(osdp_port, **osdp_options),
        settings=settings,
        record=recording_directory,
        retention=options.build_retention(keep_days, keep_count),
        address=Address(host, port, tls_cert, tls_key),
        after_warm_up=_freeze_heap,
    )
    logging.basicConfig(format="%(asctime)s %(message)s")
    for logger_name in ("ridgelight.live", "ridgelight.door"):
        logging.getLogger(logger_name).setLevel(logging.INFO)
    # A service manager's SIGTERM gets the same graceful shutdown as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), server_context as server:
        # Redirected output usually goes to a log, which must not contain tokens.
        _print_links(server, show_tokens or sys.stdout.isatty(), as_json)
        server.wait()


def _freeze_heap() -> None:
    """Exclude Numba's compiler objects from garbage collection, which would delay decisions."""
    gc.collect()
    gc.freeze()


def _print_links(server: Server, include_tokens: bool, as_json: bool) -> None:
    from ridgelight.gallery.client_tokens import list_clients

    gallery = server.controller.station.gallery
    links = {"console": f"{server.url}/", "kiosk": f"{server.url}/kiosk"}
    valid_names = {client.name for client in list_clients(gallery) if not client.revoked}
    for label, role in (("console", "operator"), ("kiosk", "kiosk")):
        if include_tokens and role in valid_names:
            links[label] += f"#token={getattr(server.tokens, role)}"
    links |= {
        "api": f"{server.url}/api",
        "station": server.controller.station_name,
        "gallery": gallery.location,
        "tokens": str(server.tokens_path),
    }
    if server.osdp_key_path:
        links["osdp_key"] = str(server.osdp_key_path)
    lines = [f"{label:8} {link}" for label, link in links.items()]
    if not include_tokens:
        lines.append("The pages will ask for a token. --show-tokens adds them to the links.")
    print_result(as_json, {"url": server.url, **links}, "\n".join(lines))
