"""The arguments that ``enroll``, ``verify`` and ``identify`` share, and the station they define."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ridgelight.cli.options import build_retention, parse_gate_limits
from ridgelight.cli.output import print_warning
from ridgelight_core.errors import InputError

if TYPE_CHECKING:
    from ridgelight.station.facade import Station

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The person's name.")]
SourcesArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="SOURCE", help="Sessions, directories of images, or precomputed ROIs."),
]


@contextmanager
def open_station(parameters: Mapping[str, Any], default_pose_seed: int) -> Iterator[Station]:
    """Yield the station for a command's `parameters`, and print its warnings after closing it."""
    # A station limits BLAS to one thread, and the others would spin while NumPy and OpenCV load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from ridgelight.settings import Settings
    from ridgelight.station.facade import Station
    from ridgelight_core.kernel_cache import defer_compiler_setup

    defer_compiler_setup()
    setting_values = {key: parameters[key] for key in Settings.model_fields if key in parameters}
    setting_values["gate_limits"] = parse_gate_limits(parameters["gate_limits"])
    settings = Settings.parse(setting_values, "options")
    retention = build_retention(parameters["keep_days"], parameters["keep_count"])
    rig, person_seed, pose_seed = parameters["rig"], parameters["person"], parameters["visit"]
    if parameters["sources"] and rig:
        raise InputError("give either sources or --rig, not both")
    if person_seed or pose_seed is not None:
        from ridgelight.devices.factory import is_simulated_rig

        if not is_simulated_rig(rig):
            raise InputError("--person and --visit select a simulated person: add --rig sim")
    if not parameters["sources"] and not rig:
        raise InputError("give a SOURCE, or a rig to capture from (--rig FILE or --rig sim)")
    with ExitStack() as stack:
        scanner = None
        if rig:
            from ridgelight.devices.factory import open_rig

            pose_seed = default_pose_seed if pose_seed is None else pose_seed
            scanner = stack.enter_context(
                open_rig(rig, settings.trait, person_seed, pose_seed, settings.finger)
            )
        station = Station(parameters["gallery"], scanner, settings, parameters["record"], retention)
        yield stack.enter_context(station)
    _print_warnings(station)


def _print_warnings(station: Station) -> None:
    for cause, count in station.unrecorded_counts.items():
        print_warning(f"{count} not recorded: {cause}")
    if station.recording_error and not station.unrecorded_counts:
        print_warning(f"expired or deleted recordings may remain: {station.recording_error}")
    if station.recording_warning:
        print_warning(f"{station.recording_warning}")
    if sample_ids := station.quarantined_samples:
        print_warning(f"ignored corrupt samples with IDs: {', '.join(map(str, sample_ids))}")
