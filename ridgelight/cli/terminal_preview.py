"""Renders the camera preview in a terminal, for machines that are accessed over SSH."""

import cv2
from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ridgelight.diagnostics.focus_preview import PreviewFrame

_FOOTER_ROW_COUNT = 4
_MIN_IMAGE_ROW_COUNT = 4
_METER_WIDTH = 30


def render_preview(
    frame: PreviewFrame, max_focus: float, column_count: int, row_count: int
) -> Group:
    """Return the image, at two pixels per character cell, above focus and exposure meters."""
    height, width = frame.image.shape
    image_row_count = max(row_count - _FOOTER_ROW_COUNT, _MIN_IMAGE_ROW_COUNT)
    scale = min(column_count / width, 2 * image_row_count / height)
    size = max(1, int(width * scale)), 2 * max(1, int(height * scale / 2))
    thumbnail = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)
    cells = Text()
    for top_row, bottom_row in zip(thumbnail[::2], thumbnail[1::2], strict=True):
        for top, bottom in zip(top_row, bottom_row, strict=True):
            cells.append("▀", f"rgb({top},{top},{top}) on rgb({bottom},{bottom},{bottom})")
        cells.append("\n")
    cells.rstrip()
    meters = Table.grid(padding=(0, 1))
    focus_label = f"{frame.focus_score:.2f} (best {max_focus:.2f})"
    meters.add_row(
        "focus", ProgressBar(max_focus or 1, frame.focus_score, _METER_WIDTH), focus_label
    )
    exposure_label = (
        f"peak {frame.peak_level:.0%} (target 70%), {frame.clipped_fraction:.1%} clipped"
    )
    meters.add_row("exposure", ProgressBar(1, frame.peak_level, _METER_WIDTH), exposure_label)
    return Group(cells, meters, Text("Ctrl-C ends the preview"))
