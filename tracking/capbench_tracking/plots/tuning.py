"""The figure of a search: its candidates' results against each parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capbench_tracking.boards.statistics import Floats
from capbench_tracking.plots.panels import Canvas, Handles
from capbench_tracking.plots.scales import log_scale
from capbench_tracking.plots.style import house_style, plain_text
from capbench_tracking.records import Candidate

Range = Mapping[str, Sequence[Any]]
"""What is searched for one parameter, as a scenario gives it, such as `{uniform: [0, 1]}`."""


@dataclass(frozen=True)
class Heights:
    """What the vertical axis shows.

    Attributes:
        name: the axis's label.
        values: one for each candidate, or None for a candidate that lost.
        winner: the index of the best candidate.
    """

    name: str
    values: Sequence[float | None]
    winner: int


@house_style()
def candidates_by_parameter(
    label: str, ranges: Mapping[str, Range], candidates: Sequence[Candidate], heights: Heights
) -> Figure:
    """Draw a panel for each of `ranges`. The first candidate has the defaults."""
    canvas = Canvas({})
    heading = f"{label}: {len(candidates):,} candidates on the tuning seeds"
    figure, panels = canvas.panels(heading, [""] * len(ranges), "", heights.name)
    handles: Handles = {}
    for axes, (name, written) in zip(panels, ranges.items(), strict=False):
        ((kind, values),) = written.items()
        positions = [candidate.params[name] for candidate in candidates[1:]]
        if kind == "choice":
            positions = [values.index(value) for value in positions]
            labels = [plain_text(str(value)[:16]) for value in values]
            axes.set_xticks(range(len(values)), labels)
        elif kind == "loguniform":
            log_scale(axes, "x", values)
        axes.set_xlabel(plain_text(name))
        handles |= _draw_candidates(axes, np.array(positions), heights)
    canvas.legend(figure, handles)
    return figure


def _draw_candidates(axes: Axes, x: Floats, heights: Heights) -> Handles:
    """Draw the defaults as a line and the others at `x`. Return the legend's entries."""
    defaults = heights.values[0]
    y = np.array(heights.values[1:], float)
    lost = np.isnan(y)
    handles: Handles = {}
    handles["a candidate"] = axes.plot(x[~lost], y[~lost], "o", c="#0072B2", alpha=0.7)[0]
    if defaults is not None:
        handles["the defaults"] = axes.axhline(defaults, color="#666666", ls="--", lw=1)
    if heights.winner:
        winner = heights.winner - 1
        handles["the winner"] = axes.plot(x[winner], y[winner], "*", c="#D55E00", ms=13)[0]
    if lost.any():
        at_the_top = axes.get_xaxis_transform()
        crosses = axes.plot(x[lost], np.ones(lost.sum()), "kx", transform=at_the_top, clip_on=False)
        handles["failed"] = crosses[0]
    values = [value for value in heights.values if value is not None]
    positive = [value for value in values if value > 0]
    if positive and min(values) >= 0 and max(positive) > 10 * min(positive):
        log_scale(axes, "y", values)
    return handles
