"""Every figure of a board, by name."""

import hashlib
import io
import re
from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.measures import REGRET
from capbench_tracking.plots.by_policy import metric_by_policy
from capbench_tracking.plots.over_sweep import against, short, swept_keys
from capbench_tracking.plots.over_time import bounds_over_time, regret_over_time
from capbench_tracking.plots.panels import add_legend, panels
from capbench_tracking.plots.share import share_over_time
from capbench_tracking.plots.style import house_style, line_styles

NAME_PATTERN = r"regret|share|bounds|arms|(regret|convergence)-by-[\w.]+"


def file_name(text: str) -> str:
    """A user's name as one safe part of a path. Names that had to change stay distinct."""
    safe = re.sub(r"[^\w.-]+", "-", text).strip(".-")[:60]
    if re.fullmatch(r"[\w-]+(/[\w-]+)?", text) and len(text) <= 60 and "--" not in text:
        return text.replace("/", "--")
    return text if safe == text and "--" not in text else f"{safe}-{_tag(text)}".lstrip("-")


def _tag(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def _arm_curves(board: Board) -> Figure | None:
    """The arms that are given as curves, by name."""
    distinct: dict[str, tuple[str, dict[str, dict[str, float]]]] = {}
    for setting in board.settings:
        if curves := setting.setting.instance.get("curves"):
            distinct.setdefault(repr(curves), (setting.setting.name, curves))
    if not distinct:
        return None
    titles = [name if len(distinct) > 1 else "" for name, _ in distinct.values()]
    figure, found = panels(f"{board.request.scenario}: the arms", titles, "plays", "mean reward")
    styles = line_styles(name for _, curves in distinct.values() for name in curves)
    handles = {}
    for axes, (_, curves) in zip(found, distinct.values(), strict=False):
        for name, points in curves.items():
            plays, means = [0, *map(int, points)], [0, *points.values()]
            every = max(1, len(plays) // 8)
            handles[name] = axes.plot(plays, means, markevery=every, **styles[name])[0]
    add_legend(figure, handles)
    return figure


def _makers(board: Board) -> dict[str, Callable[[], Figure | None]]:
    styles = line_styles(row.title for setting in board.settings for row in setting.rows)
    makers = {"regret": partial(regret_over_time, board, styles)}
    makers["share"] = partial(share_over_time, board, styles)
    if board.settings[0].measure is not REGRET:
        by_key = {
            f"metric-by-{short(key)}": partial(against, board, key, "metric", styles)
            for key in swept_keys(board)
        }
        makers = {"metric": partial(metric_by_policy, board, styles), **by_key, **makers}
    for key in swept_keys(board):
        makers[f"regret-by-{short(key)}"] = partial(against, board, key, "regret", styles)
        makers[f"convergence-by-{short(key)}"] = partial(
            against, board, key, "convergence_time", styles
        )
    return {
        **makers,
        "bounds": partial(bounds_over_time, board, styles),
        "arms": partial(_arm_curves, board),
    }


def figures_of(board: Board, only: str | None = None) -> dict[str, Figure]:
    """The figures that have something to show."""
    with house_style():
        made = {name: make() for name, make in _makers(board).items() if only in (None, name)}
    return {name: figure for name, figure in made.items() if figure is not None}


def rendered(figure: Figure, form: str) -> bytes:
    """A figure as ``png`` or ``pdf``, the same on every call."""
    content = io.BytesIO()
    with house_style():
        figure.savefig(
            content, format=form, metadata={"CreationDate": None} if form == "pdf" else {}
        )
    return content.getvalue()
