"""The ``reconstruct`` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_result, track_progress


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("reconstruct", rich_help_panel="Surfaces")(reconstruct_surface)


def reconstruct_surface(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A session, a directory of images, or a normal map.")
    ],
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for the results.")
    ],
    method: Annotated[str, Option(help="default, least-squares or accurate.")] = "default",
    lights: options.Lights = None,
    integrator: Annotated[
        str,
        Option(help="auto, frankot-chellappa, masked, or bilateral to preserve discontinuities."),
    ] = "auto",
    align: Annotated[
        bool | None, Option(help="Compensate motion between frames. By default only in sessions.")
    ] = None,
    response: options.Response = None,
    rig: Annotated[
        Path | None, Option(metavar="FILE", help="A light file that overrides the source's.")
    ] = None,
    pixel_mm: Annotated[
        float | None, Option(help="Pixel size on the subject, if there is no camera model.")
    ] = None,
    distance_mm: Annotated[
        float | None, Option(help="The subject's typical depth, if there is a camera model.")
    ] = None,
    green: Annotated[
        str | None, Option(metavar="up|down", help="The direction of y in a normal map.")
    ] = None,
    red: Annotated[
        str | None, Option(metavar="right|left", help="The direction of x in a normal map.")
    ] = None,
    allow_inconsistent: Annotated[
        bool,
        Option(
            "--allow-inconsistent",
            help="Write the result even if the lights do not explain the frames, or its slopes "
            "are those of no surface.",
        ),
    ] = False,
    write_mesh: Annotated[
        bool, Option("--mesh/--no-mesh", help="Write PLY and GLB meshes.")
    ] = True,
    as_json: options.Json = False,
) -> None:
    """Reconstruct the normals, albedo, depth and mesh of any object."""
    light_indices = options.parse_light_indices(lights)

    from ridgelight.devices.factory import is_simulated_rig, load_rig_description
    from ridgelight.pipeline.surface_reconstruction import reconstruct_source
    from ridgelight_reconstruction.io.surface_writer import validate_output_directory

    validate_output_directory(output_directory, source)
    reconstruction = reconstruct_source(
        source,
        method,
        lights=light_indices,
        integrator=integrator,
        align=align,
        response=response,
        rig=load_rig_description(str(rig)) if is_simulated_rig(str(rig)) else rig,
        pixel_mm=pixel_mm,
        distance_mm=distance_mm,
        green=green,
        red=red,
        allow_inconsistent=allow_inconsistent,
        progress=track_progress,
    )
    summary = reconstruction.save(output_directory, write_mesh)
    text = _format_summary(summary, output_directory)
    print_result(as_json, summary | {"out": output_directory}, text)


def _format_summary(summary: dict[str, Any], output_directory: Path) -> str:
    origin = f"{summary['lights']} lights" if summary["lights"] else "a normal map"
    size = f"{summary['width']} x {summary['height']}"
    lines = [f"{size} from {origin}, {summary['trusted']:.0%} of it trusted", *summary["notes"]]
    if summary["depth_unit"] == "mm":
        lines.append(f"depth is in mm; a pixel is {summary['pixel_mm']:.3g} mm wide")
    else:
        lines.append("depth is in pixels, because the scale is unknown (--pixel-mm, --distance-mm)")
    if summary["distance_mm"]:
        provenance = "estimated from the frames" if summary["distance_measured"] else "assumed"
        lines.append(f"distance: {summary['distance_mm']:.1f} mm, {provenance}")
    lines.append(f"normals: {summary['normals']}")
    lines.append(f"written to {output_directory}; see {output_directory / 'contact-sheet.png'}")
    return "\n".join(lines)
