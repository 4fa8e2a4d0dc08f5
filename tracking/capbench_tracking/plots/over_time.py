"""Regret, bounds and the share of the best value against the round, one panel a setting."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from capbench_tracking.boards.board import Board, SettingBoard
from capbench_tracking.boards.curves import Curve, curves_of
from capbench_tracking.boards.standings import standings
from capbench_tracking.formats.sheets import seeds_counted
from capbench_tracking.plots.panels import MOST_PANELS, Canvas
from capbench_tracking.plots.style import log_scale


def titles_of(settings: list[SettingBoard]) -> list[str]:
    """Each panel's title, which says on how many seeds its curves rest."""
    titles = []
    for place, setting in enumerate(settings):
        kept = len(curves_of(setting).seeds) if place < MOST_PANELS else 0
        total = len(setting.seeds)
        seeds = seeds_counted(total)
        seeds = seeds if kept == total else f"{kept:,} of {seeds}"
        if kept and (lacking := len(setting.ranked) - len(curves_of(setting).curves)):
            seeds += f"; no rounds are stored for {lacking} of the entries"
        titles.append(
            seeds if setting.setting.name == "default" else f"{setting.setting.name} ({seeds})"
        )
    return titles


def drawn(setting: SettingBoard, canvas: Canvas) -> list[Curve]:
    return [curve for curve in curves_of(setting).curves if curve.row.title in canvas.styles]


def _line(axes: Axes, curve: Curve, values: Any, canvas: Canvas, place: int) -> Any:
    """Markers are staggered, so that lines which coincide can still be told apart."""
    logs = np.log(curve.rounds)
    marks = np.searchsorted(logs, logs[-1] * (np.arange(4) + (place % 6 + 0.5) / 6) / 4)
    return axes.plot(
        curve.rounds, values, markevery=marks.tolist(), **canvas.styles[curve.row.title]
    )[0]


def regret_over_time(board: Board, canvas: Canvas) -> Figure | None:
    """Mean cumulative regret with its 95% band."""
    shown = [s for s in board.settings if s.ranked and standings(s)[0].stats["regret"] is not None]
    if not any(drawn(setting, canvas) for setting in shown[:MOST_PANELS]):
        return None
    heading = f"{board.request.scenario}: mean regret with its 95% band"
    figure, found = canvas.panels(heading, titles_of(shown), "round", "cumulative regret")
    means = [c.regret for setting in shown[:MOST_PANELS] for c in drawn(setting, canvas)]
    values = np.concatenate(means)
    # A policy that only starts without regret needs no room for 0 on the axis.
    values = values if any(mean[-1] == 0 for mean in means) else values[values > 0]
    handles = {}
    for axes, setting in zip(found, shown, strict=False):
        for place, curve in enumerate(drawn(setting, canvas)):
            mean, name = curve.regret, curve.row.title
            handles[name] = _line(axes, curve, mean, canvas, place)
            low, high = np.maximum(mean - curve.band, 0), mean + curve.band
            axes.fill_between(
                curve.rounds, low, high, color=canvas.styles[name]["color"], alpha=0.2, lw=0
            )
        log_scale(axes, "x", [1, setting.setting.horizon])
        log_scale(axes, "y", values)
        if values.min() > 0:
            axes.set_ylim(values.min() / 1.5, values.max() * 2)
    canvas.legend(figure, handles)
    return figure


def value_over_time(board: Board, canvas: Canvas) -> Figure | None:
    """For worlds with no best value: the mean value of a round."""
    shown = [s for s in board.settings if s.ranked and standings(s)[0].stats["regret"] is None]
    if not shown:
        return None
    heading = f"{board.request.scenario}: mean value of a round"
    figure, found = canvas.panels(heading, titles_of(shown), "round", "value")
    handles = {}
    for axes, setting in zip(found, shown, strict=False):
        for place, curve in enumerate(drawn(setting, canvas)):
            each = np.diff(curve.value, prepend=0) / np.diff(curve.rounds, prepend=0)
            style = {**canvas.styles[curve.row.title], "markevery": (place % 6 / 30, 0.2)}
            handles[curve.row.title] = axes.plot(curve.rounds, each, **style)[0]
    canvas.legend(figure, handles)
    return figure


def _bounded(setting: SettingBoard, canvas: Canvas) -> list[Curve]:
    return [curve for curve in drawn(setting, canvas) if np.isfinite(curve.upper).any()]


def bounds_over_time(board: Board, canvas: Canvas) -> Figure | None:
    """The lower and upper bounds, summed over arms, closing on the total capacity."""
    shown = [setting for setting in board.settings[:MOST_PANELS] if _bounded(setting, canvas)]
    if not shown:
        return None
    heading = f"{board.request.scenario}: mean lower and upper bounds on capacity"
    figure, found = canvas.panels(heading, titles_of(shown), "round", "capacity, summed over arms")
    handles, truth = {}, {}
    for axes, setting in zip(found, shown, strict=True):
        curves = _bounded(setting, canvas)
        for place, curve in enumerate(curves):
            _line(axes, curve, curve.lower, canvas, place)
            handles[curve.row.title] = _line(axes, curve, curve.upper, canvas, place)
        if capacity := curves_of(setting).capacity:
            truth["true capacity"] = axes.axhline(capacity, color="black", lw=0.7, zorder=1.9)
        log_scale(axes, "x", [1, setting.setting.horizon])
        log_scale(axes, "y", np.concatenate([(curve.lower, curve.upper) for curve in curves], None))
    canvas.legend(figure, handles | truth)
    return figure


_MOST_MARKED = 50


def share_over_time(board: Board, canvas: Canvas) -> Figure | None:
    """On linear axes, since the logarithm of cumulative regret hides all but the first change."""
    shown = [
        setting
        for setting in board.settings[:MOST_PANELS]
        if any(np.isfinite(curve.best).all() for curve in drawn(setting, canvas))
    ]
    if not shown:
        return None
    heading = f"{board.request.scenario}: share of the best value"
    figure, found = canvas.panels(heading, titles_of(shown), "round", "share of the best value")
    handles: dict[str, Any] = {}
    notes: dict[str, Any] = {}
    for axes, setting in zip(found, shown, strict=True):
        curves, lows = curves_of(setting), [0.99]
        for place, curve in enumerate(drawn(setting, canvas)):
            lost, best = (np.diff(total, prepend=0) for total in (curve.regret, curve.best))
            share = 1 - lost / np.where(best > 0, best, np.nan)
            marks = np.searchsorted(
                curve.rounds, curve.rounds[-1] * (np.arange(5) + (place % 6 + 0.5) / 6) / 5
            )
            style = {
                **canvas.styles[curve.row.title],
                "linewidth": 1.2,
                "markevery": marks.tolist(),
            }
            handles[curve.row.title] = axes.plot(
                curve.rounds, share, drawstyle="steps-pre", **style
            )[0]
            # The first rounds' exploring would take up all the room.
            lows.append(np.nanmin(share[curve.rounds > curve.rounds[-1] / 20], initial=1))
        if len(curves.changes) <= _MOST_MARKED:
            for change in curves.changes:
                notes["an arm changes"] = axes.axvline(change, color="#999999", lw=0.6, zorder=1.5)
        else:
            axes.set_title(f"{axes.get_title()}\ntoo many changes to mark")
        low = max(min(lows), -1)
        axes.set_ylim(low - (1 - low) * 0.08, 1 + (1 - low) * 0.04)
        axes.set_xlim(0, setting.setting.horizon)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(False, axis="x")
    canvas.legend(figure, handles | notes)
    return figure
