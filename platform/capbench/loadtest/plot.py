"""The measurements against the fit, a panel for each arm."""

import math
import textwrap
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from capbench.loadtest.fitting import POOR_FIT, Arm, crossings, meets
from capbench.tables.text import printable
from capbench_tracking.plots.style import house_style, plain_text

MOST_PANELS = 72
_MISSES = "misses the target"
_DATA, _FIT, _POOR = "#0072B2", "#E69F00", "#B2182B"


@house_style()
def plot_fits(
    arms: Sequence[Arm], plays_name: str, reward_name: str, latency_name: str = ""
) -> Figure:
    """Of more arms than there is room for, those with the worst fits are shown."""
    worst = sorted(arms, key=lambda arm: 1 if arm.r_squared is None else arm.r_squared)
    names = {arm.name for arm in worst[:MOST_PANELS]}
    shown = [arm for arm in arms if arm.name in names]
    columns = len(shown) if len(shown) <= 3 else min(6, math.ceil(math.sqrt(len(shown))))
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(max(3.3 * columns, 5.5), 2.6 * rows + 0.9), layout="constrained")
    logarithmic = all(max(arm.curve) >= 16 * min(arm.curve) for arm in shown)
    for place, arm in enumerate(shown, 1):
        _panel(figure.add_subplot(rows, columns, place), arm, logarithmic)
    figure.supxlabel(_label(plays_name, 50) + (" (log scale)" if logarithmic else ""))
    figure.supylabel(_label(reward_name, 30 * rows))
    handles = {
        label.replace(_MISSES, _label(f"{latency_name} above {arms[0].target or 0:g}", 60)): handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        handles.values(),
        handles.keys(),
        loc="outside upper center",
        ncols=2 if len(handles) > 3 and columns < 3 else 4,
        title=f"The {len(shown)} worst fits of {len(arms):,}" if len(shown) < len(arms) else None,
    )
    return figure


def _label(text: str, width: int) -> str:
    # Wrapped at the length that is drawn, but never between a dollar and its escape.
    drawn = plain_text(printable(text)).replace("\\$", "$")
    lines = textwrap.wrap(drawn, width, max_lines=2, placeholder="…")
    return "\n".join(map(plain_text, lines))


def _panel(axes: Axes, arm: Arm, logarithmic: bool) -> None:
    plays = list(arm.curve)
    first, last = min(plays[0], arm.capacity), plays[-1]
    # A straight line between two points is bent on a logarithmic axis.
    grid = np.union1d(np.geomspace(first, last, 200), [*plays, arm.capacity])
    each = [(a, reward) for a, rewards in arm.points.items() for reward in rewards]
    axes.plot(*zip(*each, strict=True), "o", color=_DATA, ms=4, zorder=3, label="measured")
    curve = np.interp(grid, [0, *plays], [0, *arm.curve.values()])
    axes.plot(grid, curve, color=_DATA, linewidth=1, label="mean curve")
    fit = arm.utility * np.minimum(grid, arm.capacity)
    axes.plot(grid, fit, "--", color=_FIT, linewidth=2, label="capacity fit")

    limit = _shade(axes, arm, first, last)
    if failed := [point for point in each if point[0] >= (arm.failing or math.inf)]:
        axes.plot(*zip(*failed, strict=True), "x", color=_POOR, ms=8, label="too many errors")
    if logarithmic:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    if min(reward for _, reward in each) >= 0:
        axes.set_ylim(bottom=0)
    goodness = "" if arm.r_squared is None else f", R² {arm.r_squared:.3f}"
    axes.set_title(
        f"{_label(arm.name, 36)}\ncapacity {arm.capacity:,}{goodness}{limit}",
        color=_POOR if arm.r_squared is not None and arm.r_squared < POOR_FIT else "black",
    )


def _shade(axes: Axes, arm: Arm, first: int, last: int) -> str:
    """Mark the loads that miss the latency target. Gives a line for the title."""
    if arm.target is None or not arm.latency:
        return ""
    edges = [n for n in crossings(arm.latency, arm.target) if n < last]
    for start, end in pairwise([first - 0.5, *(n + 0.5 for n in edges), last + 0.5]):
        if not meets(arm.latency, arm.target, math.ceil(start)):
            span = max(start, first * 0.95), min(end, last * 1.05)
            axes.axvspan(*span, color=_POOR, alpha=0.13, linewidth=0, label=_MISSES)
    most = max((n for n, mean in arm.earned.items() if mean > 0), default=0)
    if most >= last:
        return "\nmeets the target as far as measured"
    return f"\nmeets the target up to {most:,}" if most else "\nnever meets the target"
