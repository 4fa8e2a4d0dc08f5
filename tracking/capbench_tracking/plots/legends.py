"""A legend below a figure's panels, in as few rows as fit."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path

from capbench_tracking.boards.statistics import Floats
from capbench_tracking.plots.style import plain_text

_MOST_LEGEND_ENTRIES = 40
_POINTS_PER_INCH = 72


def set_labels(legend: Legend, labels: Iterable[str]) -> None:
    """Label a legend that was made without labels.

    Some versions of Matplotlib drop a label that starts with `_` if they get it at the start.
    """
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def add_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Put a legend below the panels, and make the figure taller by as much. Sizes are in inches."""
    width, height = figure.get_size_inches()
    em = rcParams["font.size"] / _POINTS_PER_INCH
    handle_width = (rcParams["legend.handlelength"] + 1) * em
    most_characters = int((width - handle_width) / (0.6 * em))
    labels = [plain_text(name, most_characters) for name in names[:_MOST_LEGEND_ENTRIES]]
    entry_widths = np.array([handle_width + _label_width(label) for label in labels])
    columns = _columns_that_fit(entry_widths, width, em)

    unnamed = len(names) - len(labels)
    legend = figure.legend(
        handles[: len(labels)],
        [""] * len(labels),
        loc="outside lower center",
        ncols=columns,
        title=f"{unnamed} more are drawn but not named here" if unnamed else None,
    )
    set_labels(legend, labels)
    lines = math.ceil(len(labels) / columns) + sum(label.count("\n") for label in labels)
    figure.set_size_inches(width, height + lines * em * (1.1 + rcParams["legend.labelspacing"]))


def _label_width(label: str) -> float:
    """Return the inches of a label's longest line."""
    widths = []
    for line in label.split("\n"):
        is_math = is_math_text(line)
        points, _, _ = text_to_path.get_text_width_height_descent(line, FontProperties(), is_math)
        widths.append(points / _POINTS_PER_INCH)
    return max(widths)


def _columns_that_fit(entry_widths: Floats, figure_width: float, em: float) -> int:
    """Return the columns of a legend that has as few rows as fit, and is no wider than it needs."""
    count = len(entry_widths)
    gap = rcParams["legend.columnspacing"] * em
    fitting = [1]
    for columns in range(2, count + 1):
        width = sum(column.max() + gap for column in np.array_split(entry_widths, columns))
        if width < figure_width + gap - em:
            fitting.append(columns)
    rows = math.ceil(count / max(fitting))
    columns_needed = math.ceil(count / rows)
    return max(columns for columns in fitting if columns <= columns_needed)
