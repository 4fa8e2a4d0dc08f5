"""Figures over the trials or settings of each entry: its mean, and shares that rise in steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from capbench_tracking.boards.board import Board, SettingBoard
from capbench_tracking.boards.overall import ratios_by_setting
from capbench_tracking.boards.ranked_by import captions_of, directions_of
from capbench_tracking.boards.standings import standings
from capbench_tracking.boards.statistics import Floats
from capbench_tracking.plots.panels import MOST_PANELS, Canvas
from capbench_tracking.plots.scales import log_scale
from capbench_tracking.plots.style import plain_text


def _steps(axes: Axes, samples: Mapping[str, Floats], end: float, canvas: Canvas) -> dict[str, Any]:
    """For each sample, its share that is at most x, from 1 to `end`. NaN is never reached."""
    for name, sample in samples.items():
        values = np.sort(sample)
        # With more points than steps, so that a marker can stand anywhere on any scale.
        x = np.unique([*np.geomspace(1, end), *np.linspace(1, end), *values[values <= end]])
        share = np.searchsorted(values, x, "right") / len(values)
        canvas.line(axes, x, share, name, drawstyle="steps-post")
    log_scale(axes, "x", [1, end])
    axes.set_ylim(-0.04, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return {name: Line2D([], [], **canvas.styles[name]) for name in samples}


def converged_by_round(board: Board, canvas: Canvas) -> Figure | None:
    """The share of trials that have converged for good."""

    def times(setting: SettingBoard) -> dict[str, Floats]:
        rows = (s.row for s in standings(setting) if s.stats["converged"] is not None)
        return {r.title: r.column("convergence_time") for r in rows if r.title in canvas.styles}

    shown = {setting: found for setting in board.settings if (found := times(setting))}
    if not shown:
        return None
    titles = list(map(canvas.title, shown))
    heading = f"{board.request.scenario}: share of trials converged"
    figure, found_axes = canvas.panels(heading, titles, canvas.name("round"), "trials converged")
    handles: dict[str, Any] = {}
    for axes, (setting, samples) in zip(found_axes, shown.items(), strict=False):
        handles |= _steps(axes, samples, max(setting.setting.horizon, 2), canvas)
    canvas.legend(figure, handles)
    return figure


def profile(boards: Sequence[Board], canvas: Canvas) -> Figure | None:
    """The performance profile of Dolan and Moré, by mean regret."""
    ratios = ratios_by_setting(boards)
    samples = {name: ratios[name].to_numpy() for name in ratios if name in canvas.styles}
    if len(ratios) < 2 or not samples:
        return None
    heading = f"Performance profile over {len(ratios):,} settings"
    x_label = "mean regret, as a multiple of the least on that setting"
    figure, (axes,) = canvas.panels(heading, [""], x_label, "settings within that multiple")
    every = np.concatenate(list(samples.values()))
    end = 1.5 * every[np.isfinite(every)].max(initial=1)
    canvas.legend(figure, _steps(axes, samples, end, canvas))
    return figure


def metric_by_policy(board: Board, canvas: Canvas) -> Figure | None:
    """The best entries from the top down. A mean that holds a "never" is drawn hollow."""
    shown = [setting for setting in board.settings if setting.ranked]
    if not shown:
        return None
    measure = shown[0].measure
    what = f"mean {captions_of(shown)} with its 95% interval ({directions_of(shown)})"
    heading = f"{board.request.scenario}: {what}"
    if measure.may_be_never:
        heading += "; hollow where some trials never got there"
    titles = list(map(canvas.title, shown))
    figure, found = canvas.panels(
        heading, titles, canvas.name(measure.title, captions_of(shown)), ""
    )
    for axes, setting in zip(found, shown[:MOST_PANELS], strict=True):
        means = {s.row.title: s.measured for s in standings(setting) if s.measured}
        best = [(name, means[name]) for name in canvas.in_order(means) if name in canvas.styles]
        for place, (name, measured) in enumerate(best):
            style = {**canvas.styles[name], "linestyle": "", "markersize": 7}
            axes.plot(
                measured.mean, place, **style, markerfacecolor="none" if measured.never else None
            )
            if measured.low is not None and measured.high is not None:
                axes.hlines(place, measured.low, measured.high, color=style["color"], lw=1.2)
        names = [
            canvas.name(name, name if len(name) <= 28 else name[:27] + "…") for name, _ in best
        ]
        axes.set_yticks(range(len(best)), list(map(plain_text, names)))
        axes.set_ylim(len(best) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
    return figure
