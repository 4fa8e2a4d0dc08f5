"""For worlds that change: the share of the best value that each policy earns, round by round."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.curves import curves_of
from capbench_tracking.plots.over_time import drawn, titles_of
from capbench_tracking.plots.panels import MOST_PANELS, Canvas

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
