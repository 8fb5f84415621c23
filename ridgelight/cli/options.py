"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ridgelight_core.errors import InputError

if TYPE_CHECKING:
    from ridgelight.recording.retention import Retention

Json = Annotated[bool, Option("--json", help="Print one JSON object per line.")]
Gallery = Annotated[
    str,
    Option(
        "--gallery",
        metavar="G",
        envvar="RIDGELIGHT_GALLERY",
        help="The gallery: a file, or a PostgreSQL URL.",
    ),
]
Trait = Annotated[str, Option("--trait", metavar="NAME", help="palm, knuckle or ear.")]
ScannedTrait = Annotated[str, Option("--trait", metavar="NAME", help="palm or knuckle.")]
Finger = Annotated[
    str, Option("--finger", metavar="NAME", help="For knuckles: forefinger, middle, ring, little.")
]
Method = Annotated[
    str, Option("--method", metavar="NAME", help="The comparator: default, snd or mdcr.")
]
PixelMm = Annotated[
    float | None,
    Option("--pixel-mm", metavar="MM", help="Pixel size of precomputed ROIs; 0.5 for palms."),
]
FalseMatchRate = Annotated[
    float | None,
    Option(
        "--false-match-rate",
        "--fmr",
        metavar="RATE",
        help="Target probability that an impostor's attempt matches, such as 1e-5.",
    ),
]
GateLimits = Annotated[
    list[str] | None,
    Option("--limit", metavar="GATE=N", help="Replace a gate's limit, such as tilted=25."),
]
DatasetTrait = Annotated[
    str | None,
    Option(
        "--trait", metavar="NAME", help="palm, knuckle or ear; by default the dataset's, or palm."
    ),
]
DatasetFinger = Annotated[
    str | None, Option("--finger", metavar="NAME", help="For knuckles; by default the forefinger.")
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Count corrupt files as failures to acquire.")
]
Lights = Annotated[
    str | None, Option("--lights", metavar="0,2,...", help="Use only these lights, indexed from 0.")
]
Rig = Annotated[
    str | None,
    Option("--rig", metavar="FILE|sim", help="Capture from this rig.toml; sim:FILE simulates it."),
]
Person = Annotated[
    int, Option("--person", min=0, metavar="N", help="With --rig sim: the seed of the subject.")
]
Visit = Annotated[
    int | None, Option("--visit", min=0, metavar="N", help="With --rig sim: the seed of the pose.")
]
Response = Annotated[
    str | None,
    Option(
        "--response",
        metavar="CURVE",
        help="The images' transfer function: linear, srgb or a gamma.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Distribute the work with this Dask scheduler."),
]
Record = Annotated[
    Path | None,
    Option("--record", metavar="DIR", help="Record each scan and its decision here, for replay."),
]
KeepDays = Annotated[
    float | None,
    Option(
        "--keep-days",
        metavar="DAYS",
        help="Maximum age of a recording. Stored in the directory; initially 30.",
    ),
]
KeepCount = Annotated[
    int | None,
    Option(
        "--keep-count",
        metavar="N",
        help="Maximum number of recordings. Stored in the directory; initially 1000.",
    ),
]
Explain = Annotated[
    Path | None,
    Option("--explain", metavar="PNG", help="Write the agreement map of probe and reference."),
]


def select_specified[T](**values: T | None) -> dict[str, T]:
    """Return the options that were specified, which are those that are not None."""
    return {name: value for name, value in values.items() if value is not None}


def parse_gate_limits(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Return the values of ``--limit`` by gate name, for `Settings` to validate."""
    limits = {}
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"--limit takes GATE=VALUE, such as tilted=25, not {assignment!r}")
        limits[name] = value
    return limits


def parse_light_indices(text: str | None) -> list[int] | None:
    """Return the indices of ``--lights``, or None if it was not specified."""
    if text is None:
        return None
    try:
        return [int(token) for token in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--lights takes integers such as 0,2,4, not {text!r}") from None


def build_retention(keep_days: float | None, keep_count: int | None) -> Retention | None:
    """Return the limits that the options set, or None to use the directory's stored limits."""
    from ridgelight.recording.retention import Retention

    limits = select_specified(days=keep_days, count=keep_count)
    return Retention.parse(limits, "--keep-days or --keep-count") if limits else None
