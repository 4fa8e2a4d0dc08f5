"""Every figure of a board, by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from matplotlib.figure import Figure

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.standings import shortlist
from capbench_tracking.errors import check_known
from capbench_tracking.formats.print_names import name_of, row_names, setting_names
from capbench_tracking.formats.printed import Printed, short
from capbench_tracking.measures import REGRET
from capbench_tracking.plots.distributions import converged_by_round, metric_by_policy, profile
from capbench_tracking.plots.line_styles import line_styles
from capbench_tracking.plots.over_sweep import against
from capbench_tracking.plots.over_time import (
    bounds_over_time,
    regret_over_time,
    share_over_time,
    value_over_time,
)
from capbench_tracking.plots.panels import Canvas, Look
from capbench_tracking.plots.scales import rescale
from capbench_tracking.plots.style import house_style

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
    styles = line_styles(curves for _, curves in distinct.values())
    canvas = replace(canvas, styles=styles, entries=0)
    heading = f"{board.request.scenario}: the arms"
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
        for key in board.request.swept_keys:
            makers[f"metric-by-{short(key)}"] = partial(against, board, key, "metric")
    makers |= {"regret": partial(regret_over_time, board), "share": partial(share_over_time, board)}
    makers["value"] = partial(value_over_time, board)
    for key in board.request.swept_keys:
        makers[f"regret-by-{short(key)}"] = partial(against, board, key, "regret")
        makers[f"convergence-by-{short(key)}"] = partial(against, board, key, "convergence_time")
    return {
        **makers,
        "converged": partial(converged_by_round, board),
        "profile": partial(profile, [board]),
        "bounds": partial(bounds_over_time, board),
        "arms": partial(_arm_curves, board),
    }


def _ranked(boards: Sequence[Board]) -> set[str]:
    return {row.title for board in boards for s in board.settings for row in s.ranked}


def _shortlist(boards: Sequence[Board]) -> list[str]:
    return sorted(shortlist(boards, _MOST_LINES, _MOST_OF_LATEST, _ranked(boards)))


def _canvas(drawn: Sequence[Board], among: Sequence[Board], look: Look) -> Canvas:
    """A row has one style in the figures of all the boards that it is `among`."""
    ranked, rows = _ranked(drawn), {row.title: row for board in among for row in board.rows}
    for title in look.policies:
        check_known("no ranked entry has the label", title, ranked)
    for title in look.styles:
        check_known("no entry has the label", title, rows)
    shown = look.policies or _shortlist(drawn)
    given = {
        t: {**row.policy.item.get("style", {}), **look.styles.get(t, {})} for t, row in rows.items()
    }
    groups = [shown, _shortlist(among), *(_shortlist([board]) for board in among)]
    styles = line_styles(groups, {title: style for title, style in given.items() if style})

    board, labels = drawn[0], {word: Printed(name) for word, name in look.labels.items()}
    words = {"round", "regret", "value", "convergence_time", board.settings[0].measure.title}
    words |= set(map(short, board.request.swept_keys))
    for word in labels:
        check_known("no row, swept key or axis is named", word, {*rows, *words})
    board = replace(
        board, request=replace(board.request, printed={**board.request.printed, **labels})
    )
    names = {word: name_of(board, word) for word in board.request.printed}
    names |= setting_names(board) | row_names(among) | labels
    return Canvas({t: styles[t] for t in shown}, 0 if look.policies else len(ranked), look, names)


def _made(make: Callable[[Canvas], Figure | None], canvas: Canvas) -> Figure | None:
    look = canvas.look
    with house_style(look.paper_font):
        figure = make(canvas)
        for which, scale in (("x", look.xscale), ("y", look.yscale)):
            if figure is not None and scale:
                for axes in [look.ax] if look.ax else figure.axes:
                    rescale(axes, which, scale)
    return figure


def figures_of(
    board: Board, among: Sequence[Board] = (), only: str | None = None, look: Look | None = None
) -> dict[str, Figure]:
    """The figures that have something to show."""
    canvas, makers = _canvas([board], among or [board], look or Look()), _makers(board)
    made = {name: _made(make, canvas) for name, make in makers.items() if only in (None, name)}
    return {name: figure for name, figure in made.items() if figure is not None}


def profile_of(
    boards: Sequence[Board], among: Sequence[Board] = (), look: Look | None = None
) -> dict[str, Figure]:
    """The one figure that spans scenarios, if there are two settings or more."""
    figure = _made(partial(profile, boards), _canvas(boards, among or boards, look or Look()))
    return {} if figure is None else {"profile": figure}
