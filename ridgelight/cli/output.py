"""Results go to standard output; progress, warnings and errors go to standard error."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ridgelight.cli.exit_status import ExitStatus
from ridgelight_core.errors import RidgelightError

# Library parameters whose flag is not their name with hyphens.
_FLAG_BY_PARAMETER: dict[str, str] = {"gate_limits": "--limit"}


def print_result(as_json: bool, record: Mapping[str, Any], text: str) -> None:
    """Print `record` as one line of JSON if `as_json`, or else `text`."""
    line = json.dumps(record, allow_nan=False, default=str) if as_json else _escape_text(text)
    try:
        print(line, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
        sys.exit(ExitStatus.BROKEN_PIPE)


def print_message(text: str) -> None:
    """Print `text` on standard error."""
    print(_escape_text(text), file=sys.stderr, flush=True)


def print_warning(text: str) -> None:
    """Print `text` on standard error, as a warning."""
    print_message(f"warning: {text}")


def print_error(error: object) -> None:
    """Print `error` on standard error, in one line."""
    print_message("error: " + " ".join(format_error(error).splitlines()))


def format_error(error: object) -> str:
    """Return the message of `error`, with a parameter spelled as its flag."""
    return error.format_message(format_flag) if isinstance(error, RidgelightError) else str(error)


def format_flag(parameter: str) -> str:
    """Return the flag that sets the library parameter `parameter`."""
    return _FLAG_BY_PARAMETER.get(parameter) or "--" + parameter.replace("_", "-")


def track_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Yield `items`, with a progress bar if standard error is a terminal."""
    return _iterate_with_progress_bar(items, label, total) if sys.stderr.isatty() else items


def _iterate_with_progress_bar[T](items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # Rich redirects standard output to its console, which would take results out of a pipe.
    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, total, description=escape(label))


def _escape_text(text: str) -> str:
    """Escape control characters, so that a name or path cannot inject terminal sequences."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() or character == "\n" else ascii(character)[1:-1]
        for character in text
    )
