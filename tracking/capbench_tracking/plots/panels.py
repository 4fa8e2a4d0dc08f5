"""A figure of several panels with one legend."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from capbench_tracking.errors import InputError
from capbench_tracking.plots.style import house_style, plain_text

MOST_PANELS = 24
_MOST_LEGEND_ENTRIES = 40


class _Shown(Figure):
    """A notebook shows a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        with house_style():
            self.savefig(content, format="png", dpi=100)
        return content.getvalue()


@dataclass(frozen=True)
class Canvas:
    """Where a figure goes, and which entries it draws in which styles."""

    styles: Mapping[str, Mapping[str, Any]]
    entries: int = 0  # how many there are, with those that are not drawn
    ax: Axes | None = None  # the user's own axes, in place of a new figure

    def panels(
        self, heading: str, titles: Sequence[str], x_label: str, y_label: str
    ) -> tuple[Figure, list[Axes]]:
        """A figure with a panel for each of the first titles."""
        if self.entries > len(self.styles):
            heading += f" ({len(self.styles)} of {self.entries:,} entries)"
        if self.ax is None:
            return _panels(heading, titles, x_label, y_label)
        if len(titles) > 1:
            raise InputError(
                f"that figure has {len(titles)} panels, and `ax` holds one. Choose with `setting`"
            )
        self.ax.set(xlabel=plain_text(x_label), ylabel=plain_text(y_label))
        self.ax.set_title(plain_text(titles[0]))
        return cast(Figure, self.ax.get_figure(root=True)), [self.ax]

    def legend(self, figure: Figure, handles: Mapping[str, Any]) -> None:
        if handles and self.ax is None:
            _add_legend(figure, handles)
        elif handles and self.ax is not None:
            legend = self.ax.legend(handles.values(), [""] * len(handles))
            _name(legend, map(plain_text, handles))


def _name(legend: Legend, labels: Iterable[str]) -> None:
    """Set afterwards, because some versions of Matplotlib drop a label that starts with `_`."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def _panels(
    heading: str, titles: Sequence[str], x_label: str, y_label: str
) -> tuple[Figure, list[Axes]]:
    if len(titles) > MOST_PANELS:
        heading += f" (the first {MOST_PANELS} of {len(titles)} panels)"
        titles = titles[:MOST_PANELS]
    count = len(titles)
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    size = (6.8, 4.0) if count == 1 else (3.4 * columns, 2.6 * rows + 0.5)
    figure = _Shown(figsize=size, layout="constrained")
    figure.suptitle(plain_text(textwrap.fill(heading, int(size[0] * 12))), fontsize=10.5)
    found = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for place, (axes, title) in enumerate(zip(found, titles, strict=True)):
        axes.set_title(plain_text(textwrap.fill(title, 42)))
        if place >= count - columns:
            axes.set_xlabel(plain_text(x_label))
        if place % columns == 0:
            axes.set_ylabel(plain_text(y_label[:60]))
    return figure, found


def _add_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Put a legend below the panels, and make the figure taller by as much."""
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
    _name(legend, labels)
    figure.set_size_inches(width, height + 0.2 * (rows + sum(s.count("\n") for s in labels)))
