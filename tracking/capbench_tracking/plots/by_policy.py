"""What `--metric` ranks by: each entry's mean and interval, one panel a setting."""

from matplotlib.figure import Figure

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.standings import standings
from capbench_tracking.plots.panels import MOST_PANELS, Canvas
from capbench_tracking.plots.style import plain_text


def metric_by_policy(board: Board, canvas: Canvas) -> Figure | None:
    """The best entries from the top down. A mean that holds a "never" is drawn hollow."""
    shown = [setting for setting in board.settings if setting.ranked]
    if not shown:
        return None
    measure = shown[0].measure
    what = f"mean {measure.title} with its 95% interval ({measure.direction})"
    heading = f"{board.request.scenario}: {what}"
    if measure.may_be_never:
        heading += "; hollow where some trials never got there"
    titles = ["" if s.setting.name == "default" else s.setting.name for s in shown]
    figure, found = canvas.panels(heading, titles, measure.title, "")
    for axes, setting in zip(found, shown[:MOST_PANELS], strict=True):
        best = [(s.row.title, s.measured) for s in standings(setting) if s.measured]
        best = [(name, measured) for name, measured in best if name in canvas.styles]
        for place, (name, measured) in enumerate(best):
            style = {**canvas.styles[name], "linestyle": "", "markersize": 7}
            axes.plot(
                measured.mean, place, **style, markerfacecolor="none" if measured.never else None
            )
            if measured.low is not None and measured.high is not None:
                axes.hlines(place, measured.low, measured.high, color=style["color"], lw=1.2)
        names = [name if len(name) <= 28 else name[:27] + "…" for name, _ in best]
        axes.set_yticks(range(len(best)), list(map(plain_text, names)))
        axes.set_ylim(len(best) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
    return figure
