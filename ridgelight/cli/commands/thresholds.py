"""The command ``thresholds``."""

from typing import Annotated

import typer

from ridgelight.cli import options
from ridgelight.cli.output import print_result
from ridgelight_core.errors import InputError


def register_commands(app: typer.Typer) -> None:
    """Add ``thresholds`` to `app`."""
    app.command("thresholds", rich_help_panel="Set up")(show_thresholds)


def show_thresholds(
    gallery: options.Gallery,
    fit: Annotated[
        bool, typer.Option("--fit", help="Fit to the gallery's non-mated scores.")
    ] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Restore the default thresholds.")] = False,
    trait: options.Trait = "palm",
    method: options.Method = "default",
    false_match_rate: options.FalseMatchRate = None,
    as_json: options.Json = False,
) -> None:
    """Show the decision thresholds for a false match rate, and the data they were fitted on."""
    from ridgelight.settings import Settings
    from ridgelight.station.facade import Station
    from ridgelight_recognition.decision.thresholds import DEFAULT_FALSE_MATCH_RATE

    if fit and reset:
        raise InputError("give --fit or --reset, not both")
    setting_values = {"trait": trait, "method": method, "false_match_rate": false_match_rate}
    with Station(gallery, settings=Settings.parse(setting_values, "options")) as station:
        if fit:
            station.fit_thresholds()
        if reset:
            station.reset_thresholds()
        thresholds, enrolled_count = station.get_thresholds()
    rate = false_match_rate or DEFAULT_FALSE_MATCH_RATE
    for action, sample_count in (("verify", 1), ("identify", max(enrolled_count, 1))):
        fields = {
            "attempt": action,
            "samples": sample_count,
            "false_match_rate": rate,
            "threshold": thresholds.compute_threshold(rate, sample_count),
            "extrapolated": thresholds.is_extrapolated(rate, sample_count),
            "origin": thresholds.origin,
        }
        print_result(as_json, fields, f"{action}: {thresholds.format_summary(rate, sample_count)}")
