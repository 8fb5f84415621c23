"""The ``simulate`` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_result, track_progress


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("simulate", rich_help_panel="Try it")(simulate_dataset)


def simulate_dataset(
    output_directory: Annotated[Path, Argument(metavar="OUT", help="A new directory.")],
    subject_count: Annotated[
        int, Option("--people", min=1, metavar="N", help="The number of subjects.")
    ] = 4,
    visit_count: Annotated[
        int, Option("--visits", min=1, metavar="N", help="Visits per subject.")
    ] = 2,
    sample_count: Annotated[
        int, Option("--samples", min=1, metavar="N", help="Scans per visit.")
    ] = 3,
    trait: options.Trait = "palm",
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of the first subject.")] = 0,
    rig_path: Annotated[
        Path | None,
        Option("--rig", metavar="FILE", help="Render this rig instead of the reference rig."),
    ] = None,
    binning: Annotated[
        int, Option(min=1, max=8, metavar="N", help="Bin N x N pixels, for smaller frames.")
    ] = 1,
    photograph_directory: Annotated[
        Path | None,
        Option(
            "--photographs", metavar="DIR", help="Render these IDENTITY_VISIT.jpg palms instead."
        ),
    ] = None,
    background_kind: Annotated[
        str | None,
        Option("--background", metavar="KIND", help="wall, patches, clutter or torso."),
    ] = None,
    attacks: Annotated[
        list[str] | None,
        Option(
            "--attack",
            metavar="KIND",
            help="Add labeled attacks. Repeat for several: print, curved_print, screen, replay, "
            "cast, or MATERIAL_cast such as silicone_cast.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Record simulated people as OUT/IDENTITY/VISIT/SESSION, ready for evaluate."""
    from ridgelight.devices.factory import load_rig_description
    from ridgelight.simulation.dataset_generation import simulate
    from ridgelight_sim.environment import Background

    rig = None
    if trait != "ear":
        rig = load_rig_description(str(rig_path or "sim"), trait).binned(binning)
    background = None
    if background_kind is not None:
        background = Background.parse({"kind": background_kind}, "--background")
    sources = simulate(
        output_directory,
        subject_count,
        visit_count,
        sample_count,
        trait=trait,
        first_person=seed,
        rig=rig,
        photograph_directory=photograph_directory,
        background=background,
        attacks=attacks or (),
        progress=track_progress,
    )
    subject_count = len({source.parents[1] for source in sources})
    attack_count = sum(source.parent.name.startswith("attack-") for source in sources)
    visit_count = len(
        {path.parent.name for path in sources if path.parent.name.startswith("visit-")}
    )
    record = {
        "out": output_directory,
        "people": subject_count,
        "visits": visit_count,
        "sources": len(sources),
        "attacks": attack_count,
    }
    text = f"wrote {len(sources) - attack_count} simulated {trait}s of {subject_count} people"
    text += f" and {attack_count} attacks" if attack_count else ""
    print_result(as_json, record, f"{text} to {output_directory}")
