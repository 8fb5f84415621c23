"""The ``design`` command."""

import io
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_result, print_warning, track_progress
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.path_validation import validate_output_file


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("design", rich_help_panel="Set up")(design_rig)


def design_rig(
    context: Context,
    output_path: Annotated[
        Path, Argument(metavar="OUT.toml", help="The rig file. OUT.png illustrates it.")
    ],
    trait: options.ScannedTrait = "palm",
    led_count: Annotated[
        int | None, Option("--leds", metavar="N", help="Number of LEDs, including red ones.")
    ] = None,
    red_leds: Annotated[
        bool, Option("--red/--no-red", help="Make two of 8 or more LEDs red, to detect casts.")
    ] = True,
    ring_diameter_mm: Annotated[float | None, Option(help="Diameter of the ring.")] = None,
    ring_offset_mm: Annotated[
        float | None, Option(help="Distance of the ring in front of the lens.")
    ] = None,
    distance_mm: Annotated[float | None, Option(help="From the lens to the hand.")] = None,
    sensor: Annotated[
        str | None, Option(metavar="WIDTHxHEIGHT", help="Frame size in pixels.")
    ] = None,
    pixel_um: Annotated[float | None, Option(help="Pixel pitch of the sensor.")] = None,
    full_well_electrons: Annotated[float | None, Option(help="Capacity of a pixel.")] = None,
    focal_length_mm: Annotated[float | None, Option(help="Focal length of the lens.")] = None,
    f_number: Annotated[float | None, Option(help="Aperture, such as 2.8.")] = None,
    led_w_per_sr: Annotated[float | None, Option(help="Radiant intensity of one LED.")] = None,
    mains_hz: Annotated[int | None, Option(metavar="50|60", help="Mains frequency.")] = None,
    force: Annotated[bool, Option("--force", help="Replace existing files.")] = False,
    as_json: options.Json = False,
) -> None:
    """Design a rig, and estimate its accuracy. Omitted values are the reference rig's."""
    from ridgelight.calibration.board_export import validate_overwrite
    from ridgelight.simulation.design_assessment import assess_design
    from ridgelight.simulation.design_plot import plot_design
    from ridgelight.simulation.rig_design import RigDesign

    if output_path.suffix.lower() != ".toml":
        raise InputError(f"{output_path}: expected the suffix .toml")
    image_path = output_path.with_suffix(".png")
    for path in (output_path, image_path):
        validate_overwrite(path, force)
        validate_output_file(path)
    values = {name: context.params.get(name) for name in RigDesign.model_fields}
    values = options.select_specified(**values) | _parse_sensor(sensor)
    try:
        design = RigDesign.parse(values, "options")
    except InputError as error:
        raise InputError(_replace_fields_with_flags(str(error), context)) from None
    assessment = assess_design(design, track_progress)
    image = io.BytesIO()
    plot_design(assessment).savefig(image, format="png")
    write_bytes_atomically(image_path, image.getvalue())
    write_bytes_atomically(output_path, assessment.rig.to_toml().encode())
    summary = assessment.build_summary()
    text = f"{_format_summary(summary)}\nwrote {output_path} and {image_path}"
    print_result(as_json, {"rig": output_path, "image": image_path, **summary}, text)
    for warning in summary["warnings"]:
        print_warning(warning)


def _parse_sensor(text: str | None) -> dict[str, Any]:
    if text is None:
        return {}
    if not (match := re.fullmatch(r"(?P<width_px>\d+)x(?P<height_px>\d+)", text.lower())):
        raise InputError(f"--sensor takes a size such as 1440x1080, not {text!r}")
    return match.groupdict()


def _replace_fields_with_flags(message: str, context: Context) -> str:
    flags = {parameter.name: parameter.opts[0] for parameter in context.command.params}
    flags |= {"width_px": "--sensor width", "height_px": "--sensor height"}
    return re.sub(r"\w+_\w+", lambda match: flags.get(match[0], match[0]), message)


def _format_summary(summary: dict[str, Any]) -> str:
    (width_mm, height_mm), (near_mm, far_mm) = (
        summary[key] for key in ("field_of_view_mm", "depth_of_field_mm")
    )
    templates = {
        "LEDs": "{lights}, of which {red_lights} red",
        "field of view": f"{width_mm:.0f} x {height_mm:.0f} mm; " + "{pixel_mm:.2g} mm per pixel",
        "depth of field": f"{near_mm:.0f} mm to " + (f"{far_mm:.0f} mm" if far_mm else "infinity"),
        "exposure": "{exposure_us:.0f} us at {gain_db:g} dB",
        "board": "calibrate with --square-mm {board_square_mm:g}",
        "simulated hands": "{hands}; retakes: " + (", ".join(summary["retakes"]) or "none"),
        "normal error": "not measurable",
        "distance error": "not measurable",
    }
    if summary["normal_error_deg"] is not None:
        templates["normal error"] = (
            "{normal_error_deg:.1f} degrees; {worst_normal_error_deg:.1f} on the worst hand"
        )
    if summary["distances_measured"]:
        templates["distance error"] = (
            "{distance_error_mm:.1f} mm RMS; measured on {distances_measured} hands"
        )
    return "\n".join(f"{label:17}{text.format_map(summary)}" for label, text in templates.items())
