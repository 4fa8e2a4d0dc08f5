"""A legend below a figure's panels, in as few rows as fit."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path

from capbench_tracking.plots.style import plain_text

_MOST_LEGEND_ENTRIES = 40


def set_labels(legend: Legend, labels: Iterable[str]) -> None:
    """Set afterwards, because some versions of Matplotlib drop a label that starts with `_`."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def _inches(line: str) -> float:
    is_math = is_math_text(line)
    points, _, _ = text_to_path.get_text_width_height_descent(line, FontProperties(), is_math)
    return points / 72


def add_legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Put a legend below the panels, and make the figure taller by as much."""
    (width, height), em = figure.get_size_inches(), rcParams["font.size"] / 72
    handle, gap = (rcParams["legend.handlelength"] + 1) * em, rcParams["legend.columnspacing"] * em
    room = int((width - handle) / (0.6 * em))  # characters
    labels = [plain_text(name, room) for name in names[:_MOST_LEGEND_ENTRIES]]
    widths = np.array([handle + max(map(_inches, label.split("\n"))) for label in labels])

    def fits(columns: int) -> bool:
        return bool(sum(c.max() + gap for c in np.array_split(widths, columns)) < width + gap - em)

    rows = math.ceil(len(labels) / max(filter(fits, range(1, len(labels) + 1)), default=1))
    columns = next((n for n in range(math.ceil(len(labels) / rows), 0, -1) if fits(n)), 1)
    more = len(names) - len(labels)
    legend = figure.legend(
        handles[: len(labels)],
        [""] * len(labels),
        loc="outside lower center",
        ncols=columns,
        title=f"{more} more are drawn but not named here" if more else None,
    )
    set_labels(legend, labels)
    lines = math.ceil(len(labels) / columns) + sum(label.count("\n") for label in labels)
    figure.set_size_inches(width, height + lines * em * (1.1 + rcParams["legend.labelspacing"]))
