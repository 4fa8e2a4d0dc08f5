"""Regret, bounds and the share of the best value against the round, one panel a setting."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from capbench_tracking.boards.board import Board, SettingBoard
from capbench_tracking.boards.curves import Curve, curves_of
from capbench_tracking.boards.standings import standings
from capbench_tracking.boards.statistics import log_interval
from capbench_tracking.formats.printed import Printed
from capbench_tracking.formats.sheets import seeds_counted
from capbench_tracking.plots.panels import MOST_PANELS, Canvas
from capbench_tracking.plots.scales import log_scale


def titles_of(settings: list[SettingBoard], canvas: Canvas) -> list[str]:
    """Each panel's title. It counts the seeds, in a paper only if some of them are not drawn."""
    titles: list[str] = []
    for place, setting in enumerate(settings):
        kept = len(curves_of(setting).seeds) if place < MOST_PANELS else 0
        total = len(setting.seeds)
        seeds = seeds_counted(total)
        seeds = seeds if kept == total else f"{kept:,} of {seeds}"
        if kept and (lacking := len(setting.ranked) - len(curves_of(setting).curves)):
            seeds += f"; no rounds are stored for {lacking} of the entries"
        if canvas.look.width and seeds == seeds_counted(total):
            seeds = ""
        name = canvas.title(setting)
        titles.append(Printed.of(name, f" ({seeds})") if name and seeds else name or seeds)
    return titles


def drawn(setting: SettingBoard, canvas: Canvas) -> list[Curve]:
    return [curve for curve in curves_of(setting).curves if curve.row.title in canvas.styles]


def regret_over_time(board: Board, canvas: Canvas) -> Figure | None:
    """Mean cumulative regret with its 95% band."""
    shown = [s for s in board.settings if s.ranked and standings(s)[0].stats["regret"] is not None]
    if not any(drawn(setting, canvas) for setting in shown[:MOST_PANELS]):
        return None
    heading = f"{board.request.scenario}: mean regret with its 95% band"
    figure, found = canvas.panels(
        heading,
        titles_of(shown, canvas),
        canvas.name("round"),
        canvas.name("regret", "cumulative regret"),
    )
    means = [c.regret for setting in shown[:MOST_PANELS] for c in drawn(setting, canvas)]
    values = np.concatenate(means)
    # A policy that only starts without regret needs no room for 0 on the axis.
    values = values if any(mean[-1] == 0 for mean in means) else values[values > 0]
    handles = {}
    for axes, setting in zip(found, shown, strict=False):
        for curve in drawn(setting, canvas):
            mean, name = curve.regret, curve.row.title
            handles[name] = canvas.line(axes, curve.rounds, mean, name)
            low, high = np.maximum(mean - curve.band, 0), mean + curve.band
            if canvas.look.yscale != "linear":
                low, high = log_interval(mean, curve.band)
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
    figure, found = canvas.panels(
        heading, titles_of(shown, canvas), canvas.name("round"), canvas.name("value")
    )
    handles = {}
    for axes, setting in zip(found, shown, strict=False):
        for curve in drawn(setting, canvas):
            each = np.diff(curve.value, prepend=0) / np.diff(curve.rounds, prepend=0)
            handles[curve.row.title] = canvas.line(axes, curve.rounds, each, curve.row.title)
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
    figure, found = canvas.panels(
        heading, titles_of(shown, canvas), canvas.name("round"), "capacity, summed over arms"
    )
    handles, truth = {}, {}
    for axes, setting in zip(found, shown, strict=True):
        curves = _bounded(setting, canvas)
        for curve in curves:
            for bound in (curve.lower, curve.upper):
                handles[curve.row.title] = canvas.line(axes, curve.rounds, bound, curve.row.title)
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
    figure, found = canvas.panels(
        heading, titles_of(shown, canvas), canvas.name("round"), "share of the best value"
    )
    handles: dict[str, Any] = {}
    notes: dict[str, Any] = {}
    for axes, setting in zip(found, shown, strict=True):
        curves, lows = curves_of(setting), [0.99]
        for curve in drawn(setting, canvas):
            lost, best = (np.diff(total, prepend=0) for total in (curve.regret, curve.best))
            share = 1 - lost / np.where(best > 0, best, np.nan)
            thin, name = {"linewidth": 1.2, "drawstyle": "steps-pre"}, curve.row.title
            handles[name] = canvas.line(axes, curve.rounds, share, name, **thin)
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
