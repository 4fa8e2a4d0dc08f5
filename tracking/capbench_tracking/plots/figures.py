"""Every figure of a board, by name."""

import io
from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.standings import shortlist
from capbench_tracking.measures import REGRET
from capbench_tracking.plots.distributions import converged_by_round, metric_by_policy, profile
from capbench_tracking.plots.over_sweep import against, short, swept_keys
from capbench_tracking.plots.over_time import (
    bounds_over_time,
    regret_over_time,
    share_over_time,
    value_over_time,
)
from capbench_tracking.plots.panels import Canvas
from capbench_tracking.plots.style import house_style, line_styles

_MOST_LINES, _MOST_OF_LATEST = 12, 16


def _arm_curves(board: Board, canvas: Canvas) -> Figure | None:
    """The arms that are given as curves, by name."""
    distinct: dict[str, tuple[str, dict[str, dict[str, float]]]] = {}
    for setting in board.settings:
        if curves := setting.setting.instance.get("curves"):
            distinct.setdefault(repr(curves), (setting.setting.name, curves))
    if not distinct:
        return None
    titles = [name if len(distinct) > 1 else "" for name, _ in distinct.values()]
    styles = line_styles(name for _, curves in distinct.values() for name in curves)
    canvas, heading = Canvas(styles, ax=canvas.ax), f"{board.request.scenario}: the arms"
    figure, found = canvas.panels(heading, titles, "plays", "mean reward")
    handles = {}
    for axes, (_, curves) in zip(found, distinct.values(), strict=False):
        for name, points in curves.items():
            plays, means = [0, *map(int, points)], [0, *points.values()]
            every = max(1, len(plays) // 8)
            handles[name] = axes.plot(plays, means, markevery=every, **styles[name])[0]
    canvas.legend(figure, handles)
    return figure


def _makers(board: Board) -> dict[str, Callable[..., Figure | None]]:
    """Each takes a canvas."""
    makers: dict[str, Callable[..., Figure | None]] = {}
    if board.settings[0].measure is not REGRET:
        makers["metric"] = partial(metric_by_policy, board)
        for key in swept_keys(board):
            makers[f"metric-by-{short(key)}"] = partial(against, board, key, "metric")
    makers |= {"regret": partial(regret_over_time, board), "share": partial(share_over_time, board)}
    makers["value"] = partial(value_over_time, board)
    for key in swept_keys(board):
        makers[f"regret-by-{short(key)}"] = partial(against, board, key, "regret")
        makers[f"convergence-by-{short(key)}"] = partial(against, board, key, "convergence_time")
    return {
        **makers,
        "converged": partial(converged_by_round, board),
        "profile": partial(profile, [board]),
        "bounds": partial(bounds_over_time, board),
        "arms": partial(_arm_curves, board),
    }


def _canvas(boards: Sequence[Board], ax: Axes | None) -> Canvas:
    ranked = {row.title for board in boards for s in board.settings for row in s.ranked}
    shown = shortlist(boards, _MOST_LINES, _MOST_OF_LATEST, ranked)
    return Canvas(line_styles(shown), len(ranked), ax)


def figures_of(board: Board, only: str | None = None, ax: Axes | None = None) -> dict[str, Figure]:
    """The figures that have something to show."""
    canvas = _canvas([board], ax)
    with house_style():
        made = {name: make(canvas) for name, make in _makers(board).items() if only in (None, name)}
    return {name: figure for name, figure in made.items() if figure is not None}


def profile_of(boards: Sequence[Board], ax: Axes | None = None) -> dict[str, Figure]:
    """The one figure that spans scenarios, if there are two settings or more."""
    with house_style():
        figure = profile(boards, _canvas(boards, ax))
    return {} if figure is None else {"profile": figure}


def rendered(figure: Figure, form: str) -> bytes:
    """A figure as ``png`` or ``pdf``, the same on every call."""
    content = io.BytesIO()
    with house_style():
        figure.savefig(
            content, format=form, metadata={"CreationDate": None} if form == "pdf" else {}
        )
    return content.getvalue()
