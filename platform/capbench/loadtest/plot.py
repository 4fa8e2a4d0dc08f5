"""The measurements against the fit, a panel for each arm."""

import io
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from capbench.loadtest.fitting import POOR_FIT, Arm
from capbench.loadtest.text import printable
from capbench_tracking.plots.style import house_style, plain_text

MOST_PANELS = 72
_DATA, _FIT, _POOR = "#0072B2", "#E69F00", "#B2182B"


@house_style()
def plot_fits(arms: Sequence[Arm], plays_name: str, reward_name: str) -> Figure:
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
    figure.supxlabel(_label(plays_name, 50) + " (log scale)" * logarithmic)
    figure.supylabel(_label(reward_name, 30 * rows))
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=3,
        title=f"The {len(shown)} worst fits of {len(arms):,}" if len(shown) < len(arms) else None,
    )
    return figure


@house_style()
def png_of(figure: Figure) -> bytes:
    """The figure as a file's content."""
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110, metadata={"Software": None})
    return file.getvalue()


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
        f"{_label(arm.name, 36)}\ncapacity {arm.capacity:,}{goodness}",
        color=_POOR if arm.r_squared is not None and arm.r_squared < POOR_FIT else "black",
    )
