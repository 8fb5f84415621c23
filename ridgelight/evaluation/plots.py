"""Error curves and score histograms, as Matplotlib figures."""

import textwrap
from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from scipy.special import ndtr, ndtri

from ridgelight.evaluation.results import MethodResult
from ridgelight_core.array_types import Float64Array
from ridgelight_recognition.metrics import ErrorCurve, split_scores

# The Okabe-Ito palette, which is distinguishable with color vision deficiency.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DET_TICKS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8)
_PERCENT_FORMATTER = FuncFormatter(lambda rate, _: f"{100 * rate:.4g}%")
_MAX_PLOTTED_RANK = 20
_HISTOGRAM_BIN_COUNT = 60
_MAX_LABEL_WIDTH = 34
_FMR_LABEL = "False match rate (FMR)"


def plot_error_curves(results: Sequence[MethodResult]) -> Figure:
    """Plot the ROC, DET, CMC and open-set curves of all `results`, with one legend."""
    figure = Figure((10, 8.2), layout="constrained")
    (roc, det), (cmc, open_set) = figure.subplots(2, 2, gridspec_kw={"hspace": 0.08})
    first = results[0]
    trial_counts = first.non_mated_pair_count, len(first.scores), first.non_mated_search_count
    # Each axis starts at half of the lowest nonzero rate that its trials can give.
    min_fmr, min_fnmr, min_fpir = (0.5 / max(count, 100) for count in trial_counts)
    styles = cycle(product(("-", "--", ":"), _COLORS))
    for result, (line_style, color) in zip(results, styles, strict=False):
        style: dict[str, Any] = {"color": color, "linestyle": line_style}
        fmr, fnmr = _clip_curve(result.roc, min_fmr)
        roc.plot(fmr, 1 - fnmr, label=_format_label(result), **style)
        det.plot(np.minimum(fmr, 0.99), np.clip(fnmr, min_fnmr, 0.99), **style)
        rank_rates = result.cmc[:_MAX_PLOTTED_RANK]
        cmc.plot(np.arange(1, len(rank_rates) + 1), rank_rates, marker=".", **style)
        if result.open_set:
            open_set.plot(*_clip_curve(result.open_set, min_fpir), **style)

    roc.set(xscale="log", xlim=(min_fmr, 1))
    _format_axes(roc, "ROC", _FMR_LABEL, "True match rate (1 - FNMR)")
    det.set_xscale("function", functions=(ndtri, ndtr))
    det.set_yscale("function", functions=(ndtri, ndtr))
    det.set(xticks=_DET_TICKS[::2], yticks=_DET_TICKS)
    det.set(xlim=(min_fmr, 0.8), ylim=(0.8 * min_fnmr, 0.8))
    _format_axes(det, "DET", _FMR_LABEL, "False non-match rate (FNMR)")
    _format_axes(cmc, "CMC", "Rank", "Identification rate")
    cmc.xaxis.set_major_locator(MaxNLocator(integer=True))
    cmc.xaxis.set_major_formatter("{x:g}")
    open_set.set(xscale="log", xlim=(min_fpir, 1))
    _format_axes(
        open_set,
        "Open set",
        "False positive identification rate (FPIR)",
        "False negative identification rate (FNIR)",
    )
    open_set.set_visible(first.open_set is not None)
    # Autoscaling would center a constant curve, and show rates below 0% or above 100%.
    for axes in (roc, cmc):
        y_min = max(-0.02, min(axes.get_ylim()[0], 0.99))
        axes.set_ylim(y_min, 1 + 0.03 * (1 - y_min))
    y_max = min(1.02, max(open_set.get_ylim()[1], 0.01))
    open_set.set_ylim(-0.03 * y_max, y_max)
    has_long_name = max(len(result.method.name) for result in results) > _MAX_LABEL_WIDTH / 3
    figure.legend(loc="outside upper center", ncols=3 if has_long_name else 6, frameon=False)
    return figure


def plot_score_histograms(result: MethodResult) -> Figure:
    """Plot histograms of the finite mated and non-mated scores."""
    figure = Figure((3.6, 2.5), layout="constrained")
    axes = figure.subplots()
    finite_scores = result.scores[np.isfinite(result.scores)].astype(float)
    bin_edges = np.histogram_bin_edges(finite_scores, _HISTOGRAM_BIN_COUNT)
    score_groups = split_scores(result.scores, result.mated_columns)
    for scores, label, color in zip(score_groups, ("mated", "non-mated"), _COLORS, strict=False):
        counts = np.histogram(scores, bin_edges)[0]
        axes.stairs(counts, bin_edges, fill=True, alpha=0.6, color=color, label=label)
    axes.set(title=_format_label(result), xlabel="Distance", ylabel="Pairs")
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.legend(frameon=False, fontsize="small")
    return figure


def _format_label(result: MethodResult) -> str:
    """Return the method's name, wrapped, and escaped so that it is not parsed as math."""
    return textwrap.fill(result.method.name, _MAX_LABEL_WIDTH).replace("$", r"\$")


def _clip_curve(curve: ErrorCurve, min_rate: float) -> tuple[Float64Array, Float64Array]:
    """Raise a false positive rate of 0, which logarithmic axes cannot show, to `min_rate`."""
    start = np.count_nonzero(curve.false_positive_rates == 0) - 1
    false_positive_rates = np.maximum(curve.false_positive_rates[start:], min_rate)
    return false_positive_rates, curve.false_negative_rates[start:]


def _format_axes(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_PERCENT_FORMATTER)
        axis.set_minor_locator(NullLocator())
