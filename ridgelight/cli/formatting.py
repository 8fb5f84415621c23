"""Plain-text formatting that several commands share."""

import io
from collections.abc import Iterable, Sequence

from ridgelight_recognition.decision.result import Decision

_MAX_TABLE_WIDTH = 200


def format_decision(decision: Decision) -> str:
    """Return the outcome with its score and threshold, or with its reason if it has no score."""
    if decision.score is None or decision.decision == "retake":
        return f"{decision.decision.replace('_', ' ')}: {decision.reason}"
    outcome = f"match, {decision.identity}" if decision.identity else "no match"
    threshold = "" if decision.threshold is None else f", limit {decision.threshold:.3f}"
    return f"{outcome} (score {decision.score:.3f}{threshold})"


def format_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a borderless table. The first column is left-aligned, the others right-aligned."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(str, row))
    buffer = io.StringIO()
    Console(file=buffer, width=_MAX_TABLE_WIDTH, color_system=None, markup=False).print(table)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
