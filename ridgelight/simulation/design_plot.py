"""The illustration of a rig design: its geometry, a simulated frame and the normal error."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from ridgelight.live.preview import render_preview
from ridgelight.simulation.design_assessment import RELATIVE_DISTANCES, DesignAssessment

_VIEW_COLOR, _WHITE_LED_COLOR, _RED_LED_COLOR = "#0072B2", "#F0E442", "#D55E00"
_MAX_PLOTTED_ERROR_DEG = 10
_PREVIEW_WIDTH_PX = 640


def plot_design(assessment: DesignAssessment) -> Figure:
    """Plot the side view, the front view, and the frame and normal error of one hand."""
    figure = Figure((11, 9), layout="constrained")
    (side, front), (frame, error_map) = figure.subplots(2, 2)
    _plot_side_view(side, assessment)
    _plot_front_view(front, assessment)
    trials = assessment.trials
    measured_trials = (trial for trial in trials if trial.normal_errors_deg is not None)
    trial = next(measured_trials, trials[0])
    preview = render_preview(trial.preview, assessment.rig, max_width_px=_PREVIEW_WIDTH_PX)
    frame.imshow(preview, cmap="gray", vmin=0, vmax=255)
    frame.set_title("Simulated frame under light 0")
    if trial.normal_errors_deg is None:
        error_map.set_title("No ROI was found")
    else:
        image = error_map.imshow(trial.normal_errors_deg, vmin=0, vmax=_MAX_PLOTTED_ERROR_DEG)
        figure.colorbar(image, label="degrees", extend="max", shrink=0.8)
        error_map.set_title("Normal error in its ROI")
    frame.set_axis_off()
    error_map.set_axis_off()
    return figure


def _plot_side_view(axes: Axes, assessment: DesignAssessment) -> None:
    design = assessment.design
    working_range_mm = design.distance_mm * np.array(
        [min(RELATIVE_DISTANCES), max(RELATIVE_DISTANCES)]
    )
    max_depth_mm = 1.25 * working_range_mm[1]
    slope = design.field_of_view_mm[0] / 2 / design.distance_mm
    for depths_mm, alpha, label in (
        (np.array([0, max_depth_mm]), 0.1, "view"),
        (np.minimum(design.depth_of_field_mm, max_depth_mm), 0.3, "depth of field"),
    ):
        half_widths_mm = slope * depths_mm
        style = {"color": _VIEW_COLOR, "alpha": alpha, "linewidth": 0, "label": label}
        axes.fill_betweenx(depths_mm, -half_widths_mm, half_widths_mm, **style)  # type: ignore[arg-type]
    half_widths_mm = slope * working_range_mm
    axes.hlines(
        working_range_mm, -half_widths_mm, half_widths_mm, "black", "dashed", label="working range"
    )
    ring_x = np.array([-0.5, 0, 0.5]) * design.ring_diameter_mm
    ring_y = design.ring_offset_mm, design.distance_mm, design.ring_offset_mm
    axes.plot(ring_x, ring_y, ":", color="gray")
    axes.scatter(ring_x[::2], ring_y[::2], 70, _WHITE_LED_COLOR, edgecolors="black", label="LEDs")
    axes.plot(0, 0, "sk", label="lens")
    axes.set(title="Side view", xlabel="x (mm)", ylabel="distance from the lens (mm)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False)


def _plot_front_view(axes: Axes, assessment: DesignAssessment) -> None:
    design, rig = assessment.design, assessment.rig
    width_mm, height_mm = design.field_of_view_mm
    corner = -width_mm / 2, -height_mm / 2
    axes.add_patch(Rectangle(corner, width_mm, height_mm, color=_VIEW_COLOR, alpha=0.2))
    axes.add_patch(Circle((0, 0), design.ring_diameter_mm / 2, fill=False, color="gray"))
    for index, (x, y, _) in enumerate(rig.get_light_positions()):
        color = _RED_LED_COLOR if index in rig.secondary_indices else _WHITE_LED_COLOR
        axes.scatter(x, y, 190, color, edgecolors="black", zorder=2)
        axes.text(x, y, str(index), ha="center", va="center_baseline", fontsize=8)
    axes.set(title="Channels and field of view, from the camera", xlabel="x (mm)", ylabel="y (mm)")
    axes.set_aspect("equal", adjustable="datalim")
