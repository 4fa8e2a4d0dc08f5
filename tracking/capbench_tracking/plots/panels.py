"""A figure of several panels with one legend."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capbench_tracking.plots.style import plain_text

MOST_PANELS = 24
_MOST_LEGEND_ENTRIES = 40


def panels(
    heading: str, titles: Sequence[str], x_label: str, y_label: str
) -> tuple[Figure, list[Axes]]:
    """A figure with a panel for each of the first titles."""
    if len(titles) > MOST_PANELS:
        heading += f" (the first {MOST_PANELS} of {len(titles)} panels)"
        titles = titles[:MOST_PANELS]
    count = len(titles)
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    size = (6.8, 4.0) if count == 1 else (3.4 * columns, 2.6 * rows + 0.5)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(plain_text(textwrap.fill(heading, int(size[0] * 12))), fontsize=10.5)
    found = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for place, (axes, title) in enumerate(zip(found, titles, strict=True)):
        axes.set_title(plain_text(textwrap.fill(title, 42)))
        if place >= count - columns:
            axes.set_xlabel(plain_text(x_label))
        if place % columns == 0:
            axes.set_ylabel(plain_text(y_label[:60]))
    return figure, found


def add_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Put a legend below the panels, and make the figure taller by as much."""
    if not handles:
        return
    names = list(handles)[:_MOST_LEGEND_ENTRIES]
    labels = [plain_text(textwrap.fill(name, 80)) for name in names]
    width, height = figure.get_size_inches()
    longest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(1, min(len(names), int(width / (0.85 + 0.07 * longest))))
    rows = math.ceil(len(names) / columns)
    more = len(handles) - len(names)
    legend = figure.legend(
        [handles[name] for name in names],
        [""] * len(names),
        loc="outside lower center",
        ncols=math.ceil(len(names) / rows),
        title=f"{more} more are drawn but not named here" if more else None,
    )
    # Set afterwards, because some versions of Matplotlib drop a label that starts with `_`.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    figure.set_size_inches(width, height + 0.2 * (rows + sum(s.count("\n") for s in labels)))
