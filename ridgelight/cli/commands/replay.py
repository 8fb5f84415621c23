"""The ``replay`` command."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.exit_status import ExitStatus, get_exit_status
from ridgelight.cli.formatting import format_decision
from ridgelight.cli.output import (
    format_error,
    print_error,
    print_message,
    print_result,
    print_warning,
    track_progress,
)

if TYPE_CHECKING:
    from ridgelight.station.session_replay import ReplayResult


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("replay", rich_help_panel="Study")(replay_sessions)


def _create_override_option(help_text: str) -> Any:
    return Option(metavar="NAME", help=f"{help_text} Default: as recorded.")


def replay_sessions(
    directory: Annotated[Path, Argument(metavar="DIR", help="A session, or a directory of them.")],
    gallery: options.Gallery,
    trait: Annotated[str | None, _create_override_option("palm or knuckle.")] = None,
    finger: Annotated[str | None, _create_override_option("For knuckles.")] = None,
    method: Annotated[str | None, _create_override_option("default, snd or mdcr.")] = None,
    false_match_rate: options.FalseMatchRate = None,
    gate_limits: options.GateLimits = None,
    rig: Annotated[
        str | None, Option(metavar="FILE", help="Another calibration. Default: as recorded.")
    ] = None,
    lights: options.Lights = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Repeat the decisions of recorded sessions, and report which differ and why."""
    from ridgelight.devices.factory import load_rig_description
    from ridgelight.station.session_replay import replay

    overrides = options.select_specified(
        trait=trait,
        finger=finger,
        method=method,
        false_match_rate=false_match_rate,
        gate_limits=options.parse_gate_limits(gate_limits),
    )
    session_count = compared_count = other_gallery_count = 0
    transition_counts: Counter[str] = Counter()
    status = ExitStatus.SUCCESS
    for result in replay(
        directory,
        gallery,
        overrides,
        rig=load_rig_description(rig, trait or "palm") if rig else None,
        lights=options.parse_light_indices(lights),
        scheduler=scheduler,
        progress=track_progress,
    ):
        if result.error:
            print_error(result.error)
            status = max(status, get_exit_status(result.error))
        elif result.differs and result.recorded and result.decision:
            transition_counts[f"{result.recorded.decision} to {result.decision.decision}"] += 1
            status = max(status, ExitStatus.NO_MATCH)
        if as_json or not result.error:
            print_result(as_json, _build_record(result), _format_result(result))
        session_count += 1
        compared_count += result.recorded is not None
        other_gallery_count += result.other_gallery
    if other_gallery_count:
        print_warning(f"{other_gallery_count} of {session_count} recorded with another gallery")
    if compared_count or status == ExitStatus.SUCCESS:
        print_message(
            f"sessions: {session_count}, with a recorded decision: {compared_count}, "
            f"differing: {transition_counts.total()}"
        )
    for transition, count in transition_counts.most_common():
        print_message(f"  {transition.replace('_', ' ')}: {count}")
    raise Exit(status)


def _build_record(result: ReplayResult) -> dict[str, Any]:
    decision_fields = (
        asdict(result.decision)
        if result.decision
        else {
            "decision": None,
            "identity": None,
            "score": None,
            "reason": format_error(result.error),
        }
    )
    return {
        "source": result.source,
        **decision_fields,
        "recorded": result.recorded and asdict(result.recorded),
        "differs": result.differs,
        "causes": result.causes,
    }


def _format_result(result: ReplayResult) -> str:
    if result.decision is None:
        return ""
    text = f"{result.source}: {format_decision(result.decision)}"
    if result.recorded and result.causes:
        change = "DIFFERS" if result.differs else "same decision, different score"
        causes = " and ".join(result.causes)
        text += f"\n  {change}: it was {format_decision(result.recorded)}; cause: the {causes}"
    return text
