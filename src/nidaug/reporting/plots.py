"""Matplotlib plots. Each public function returns a PNG image as bytes."""

import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import zip_longest
from math import ceil
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullLocator

from nidaug.datasets.flows import Flows
from nidaug.encoding.scaling import apply_arcsinh, estimate_arcsinh_unit, invert_arcsinh
from nidaug.evaluation.predictions import TARGET_FPR, Curves
from nidaug.evaluation.projection import MAX_PLOTTED_CLASSES, Projections
from nidaug.reporting.metric_tables import METRIC_LABELS

_RC_PARAMS: Any = {
    "text.parse_math": False,  # a class may be named $x$
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "figure.dpi": 110,
}
_BLUE, _ORANGE, _GRAY = "#2563a8", "#e07b1a", "#c8c8c8"
_MAX_PLOTTED_COLUMNS = 4
_MAX_ANNOTATED_CLASSES = 16
_MAX_TITLE_WIDTH = 26


def _render_png(create_figure: Callable[..., Figure]) -> Callable[..., bytes]:
    @wraps(create_figure)
    def render(*args: Any) -> bytes:
        buffer = io.BytesIO()
        # The font may lack a glyph of a class name. The tables still show the name.
        with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore"):
            create_figure(*args).savefig(buffer, format="png")
        return buffer.getvalue()

    return render


def _create_grid(
    row_count: int, column_count: int, width: float, height: float, **options: Any
) -> tuple[Figure, Any]:
    """Create a figure and its 2D array of axes, each `width` by `height` inches."""
    figure = Figure((column_count * width, row_count * height), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False, **options)


@_render_png
def plot_confusion_matrix(classes: Sequence[Any], counts: Sequence[Sequence[int]]) -> Figure:
    """Plot `counts`, shaped [true class, predicted class], with row-normalized colors."""
    matrix = np.array(counts)
    fractions = matrix / matrix.sum(axis=1, keepdims=True).clip(1)
    size = min(2.4 + 0.5 * len(classes), 12)
    figure, ((axes,),) = _create_grid(1, 1, size, size)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(classes)), map(str, classes), rotation=35, ha="right")
    axes.set_yticks(range(len(classes)), map(str, classes))
    axes.set(xlabel="Predicted", ylabel="True (colors normalized by row)")
    for (row, column), count in np.ndenumerate(matrix):
        if count and len(classes) <= _MAX_ANNOTATED_CLASSES:
            color = "white" if fractions[row, column] > 0.5 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=color, size=8)
    return figure


@_render_png
def plot_precision_recall(curves: Curves) -> Figure:
    """Plot the `(recall, precision)` curve of each class."""
    return _plot_curves(curves, xlabel="Recall", ylabel="Precision", xlim=(0, 1.01))


@_render_png
def plot_roc(curves: Curves) -> Figure:
    """Plot `(FPR, TPR)` curves on a log axis, since only low false positive rates are usable."""
    figure = _plot_curves(curves, xlabel="False positive rate (FPR)", ylabel="Recall", xscale="log")
    figure.axes[0].xaxis.set(
        major_formatter=lambda rate, _: f"{100 * rate:g}%", minor_locator=NullLocator()
    )
    return figure


def _plot_curves(curves: Curves, **axes_properties: Any) -> Figure:
    figure, ((axes,),) = _create_grid(1, 1, 6.5, 4)
    axes.set_prop_cycle(cycler(linestyle=["-", "--", ":"]) * matplotlib.rcParams["axes.prop_cycle"])
    lines = [axes.plot(*curve)[0] for curve in curves.values()]
    axes.set(ylim=(0, 1.02), **axes_properties)
    figure.legend(lines, map(str, curves), loc="outside right upper")
    return figure


@_render_png
def plot_losses(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """Plot each stage's training losses, and its validation loss as a dashed line."""
    figure, (row,) = _create_grid(1, len(curves), 3.4, 3.3)
    for axes, (stage, table) in zip(row, curves.items(), strict=True):
        for name, values in table.set_index("step").filter(regex="^train/|^val/loss").items():
            values, style = values.dropna(), "--" if name == "val/loss" else "-"
            marker = "." if len(values) < 10 else ""
            axes.plot(values, style, label=name.removeprefix("train/"), linewidth=1, marker=marker)
        axes.set(title=stage, xlabel="Step")
        axes.legend(fontsize=7, loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=3)
    return figure


@_render_png
def plot_distributions(real: Flows, synthetic: Flows) -> Figure:
    """Plot, for each class, the empirical CDFs of the columns with the most unique values."""
    classes = pd.unique(synthetic.labels)[:MAX_PLOTTED_CLASSES]
    # Fixed margins, since a constrained layout of this many axes takes longer than drawing them.
    figure = Figure((2.5 * _MAX_PLOTTED_COLUMNS, height := 2 * len(classes) + 0.4))
    margins = {"left": 0.07, "right": 0.97, "top": 1 - 0.6 / height, "bottom": 0.3 / height}
    spacing = margins | {"wspace": 0.4, "hspace": 0.45}
    grid = figure.subplots(
        len(classes), _MAX_PLOTTED_COLUMNS, squeeze=False, sharey=True, gridspec_kw=spacing
    )
    levels = np.linspace(0, 1, 101)
    for name, row in zip(classes, grid, strict=True):
        frames = [flows.take(flows.labels == name).features for flows in (real, synthetic)]
        columns = frames[0].select_dtypes("number").nunique().nlargest(_MAX_PLOTTED_COLUMNS).index
        for axes, column in zip(row, columns, strict=False):
            samples = [
                np.nan_to_num(frame[column].to_numpy(float), posinf=0, neginf=0) for frame in frames
            ]
            unit = estimate_arcsinh_unit(samples[0])
            for values, color in zip(samples, (_BLUE, _ORANGE), strict=True):
                quantiles = np.quantile(values, levels, method="inverted_cdf")
                axes.step(apply_arcsinh(quantiles, unit), levels, color=color, where="post")
            ticks = np.linspace(axes.dataLim.x0, axes.dataLim.x1, 3)
            axes.set_xticks(ticks, [f"{tick:.3g}" for tick in invert_arcsinh(ticks, unit).round(9)])
            axes.set_title(str(column), y=1)
        row[0].set(ylabel=str(name), yticks=[0, 0.5, 1])
    figure.legend(grid[0, 0].lines, ["Real", "Synthetic"], loc="upper center", ncols=2)
    return figure


@_render_png
def plot_projections(projections: Projections) -> Figure:
    """Plot the result of `project_rows` as one scatter plot per class."""
    column_count = min(len(projections), 3)
    figure, grid = _create_grid(ceil(len(projections) / column_count), column_count, 3.4, 3.2)
    styles = {"Other classes": (_GRAY, 2), "Synthetic": (_ORANGE, 3), "Real": (_BLUE, 3)}
    for axes, name in zip_longest(grid.flat, projections):
        axes.set(visible=name is not None, title=str(name), xticks=[], yticks=[])
        for points, (color, size) in zip(projections.get(name, ()), styles.values(), strict=False):
            axes.plot(*points.T, "o", color=color, markersize=size, markeredgewidth=0, alpha=0.7)
    figure.legend(grid[0, 0].lines, styles, loc="outside upper center", ncols=3, markerscale=2)
    return figure


@_render_png
def plot_comparison(metrics: pd.DataFrame) -> Figure:
    """Plot each variant's mean and standard deviation for each metric, with baselines in gray."""
    variants = metrics["variant"].unique().tolist()
    height = 1 + 0.25 * len(variants)
    figure, (axes_row,) = _create_grid(1, metrics["metric"].nunique(), 2.4, height, sharey=True)
    for axes, (metric, group) in zip(axes_row, metrics.groupby("metric", sort=False), strict=True):
        for row in group.itertuples():
            color = "gray" if row.variant == row.baseline else _BLUE
            y = variants.index(row.variant)
            axes.errorbar(100 * row.mean, y, xerr=100 * row.std, fmt="o", color=color, capsize=3)
        axes.set_yticks(range(len(variants)), variants)
        title = textwrap.fill(f"{METRIC_LABELS[metric]}, %", _MAX_TITLE_WIDTH)
        axes.set(title=title, ylim=(len(variants) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
    return figure


@_render_png
def plot_learning_curves(curves: pd.DataFrame) -> Figure:
    """Plot the miss rate against the label count: one subplot per setting, one line per method."""
    settings, methods = curves["setting"].unique(), curves["method"].unique().tolist()
    column_count = min(len(settings), 2)
    figure, grid = _create_grid(ceil(len(settings) / column_count), column_count, 4.6, 2.6)
    for axes, setting in zip_longest(grid.flat, settings):
        axes.set(visible=setting is not None, title=setting, xlabel="Label count")
        axes.set_ylabel(f"Miss rate at {TARGET_FPR:.1%} FPR, %")
        for method, curve in curves[curves["setting"] == setting].groupby("method"):
            color = f"C{methods.index(method)}"
            axes.plot(curve["label_count"], 100 * curve["miss_rate"], "o-", color=color)
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    lines = [Line2D([], [], color=f"C{index}", marker="o") for index in range(len(methods))]
    figure.legend(lines, methods, loc="outside upper center", ncols=3)
    return figure
