"""The figure of arms that a scenario gives as curves: mean reward against plays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from matplotlib.figure import Figure

from capbench_tracking.boards.board import Board
from capbench_tracking.plots.line_styles import line_styles
from capbench_tracking.plots.panels import Canvas, Handles

_MARKERS = 8  # about how many are on a curve


class _Panel(NamedTuple):
    """The first setting that has some curves, and by each arm's name its mean reward by plays."""

    setting: str
    curves: Mapping[str, Mapping[str, float]]


def arm_curves(board: Board, canvas: Canvas) -> Figure | None:
    """Draw a panel for each distinct set of curves."""
    distinct: dict[str, _Panel] = {}
    for setting in board.settings:
        curves = setting.setting.instance.get("curves")
        if curves:
            distinct.setdefault(repr(curves), _Panel(setting.setting.name, curves))
    panels = list(distinct.values())
    if not panels:
        return None

    titles = [panel.setting for panel in panels] if len(panels) > 1 else [""]
    styles = line_styles(panel.curves for panel in panels)
    canvas = replace(canvas, styles=styles, entries=0)
    heading = f"{board.request.scenario}: the arms"
    figure, all_axes = canvas.panels(heading, titles, "plays", "mean reward")
    handles: Handles = {}
    for axes, panel in zip(all_axes, panels, strict=False):
        for name, points in panel.curves.items():
            plays = [0, *map(int, points)]
            means = [0, *points.values()]
            marker_step = max(1, len(plays) // _MARKERS)
            handles[name] = axes.plot(plays, means, markevery=marker_step, **styles[name])[0]
    canvas.legend(figure, handles)
    return figure
