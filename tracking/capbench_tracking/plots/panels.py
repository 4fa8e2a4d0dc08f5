"""A figure of several panels with one legend."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from capbench_tracking.boards.board import SettingBoard
from capbench_tracking.boards.statistics import Floats
from capbench_tracking.errors import InputError, check_known
from capbench_tracking.plots.legends import add_legend, set_labels
from capbench_tracking.plots.line_styles import Style, check_style
from capbench_tracking.plots.style import check_printed, house_style, plain_text

MOST_PANELS = 24
_LEAST_PANEL = 1.6  # inches, in a paper
_MARKS = 4  # on a line


@dataclass(frozen=True, kw_only=True)
class Look:
    """What a user chooses of a figure. `Results.plot` says what each means."""

    policies: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    styles: Mapping[str, Style] = field(default_factory=dict)
    xscale: str | None = None
    yscale: str | None = None
    width: float | None = None
    font_size: float | None = None
    ax: Axes | None = None

    def __post_init__(self) -> None:
        for scale in filter(None, (self.xscale, self.yscale)):
            check_known("there is no scale", scale, ("linear", "log"))
        if self.width is not None and not 1.5 <= self.width <= 20:
            raise InputError(f"the width must be from 1.5 to 20 inches, not {self.width}")
        if self.font_size is not None and not (self.width and 4 <= self.font_size <= 30):
            raise InputError("the font size must be from 4 to 30 points, and needs a width")
        for name, value in (*self.labels.items(), *self.styles.items()):
            try:
                if isinstance(value, Mapping):
                    check_style(value)
                else:
                    check_printed(str(value))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None

    @property
    def paper_font(self) -> float | None:
        return self.width and (self.font_size or 9)


class _Figure(Figure):
    """It is saved in the style that it was made in, so that a PDF has its fonts embedded."""

    paper_font: float | None = None

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style(self.paper_font):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows a plain figure only once pyplot has been used."""
        content = io.BytesIO()
        self.savefig(content, format="png", dpi=100)
        return content.getvalue()


class _Line(Line2D):
    """Its markers are spread evenly across the panel as it is drawn, and so on any scale."""

    offset = 0.5  # the first marker's place, as a share of the gap between two

    def draw(self, renderer: Any) -> None:
        x = self.get_transform().transform(self.get_xydata())[:, 0]
        box = cast(Axes, self.axes).bbox
        wanted = box.x0 + box.width * (np.arange(_MARKS) + self.offset) / _MARKS
        self.set_markevery(np.unique(np.searchsorted(x, wanted).clip(max=len(x) - 1)).tolist())
        super().draw(renderer)


@dataclass(frozen=True)
class Canvas:
    """Where a figure goes, and which entries it draws in which styles."""

    styles: Mapping[str, Style]
    entries: int = 0  # how many there are, with those that are not drawn
    look: Look = field(default_factory=Look)
    names: Mapping[str, str] = field(default_factory=dict)  # for print, by what they stand for

    def name(self, word: str, otherwise: str | None = None) -> str:
        """A row, a setting, a swept key or a column, as it is printed."""
        return self.names.get(word) or (word if otherwise is None else otherwise)

    def title(self, board: SettingBoard) -> str:
        return "" if board.setting.name == "default" else self.name(board.setting.name)

    def in_order(self, titles: Iterable[str]) -> list[str]:
        """In the order that the user gave, if any. What is no row comes last."""
        order = {title: place for place, title in enumerate(self.look.policies)}
        return sorted(titles, key=lambda title: order.get(title, len(order)))

    def line(self, axes: Axes, x: Floats, y: Floats, title: str, **more: Any) -> Line2D:
        """A row's line. Markers are staggered, so that lines which coincide can be told apart."""
        line = _Line(x, y, **self.styles[title], **more)
        line.offset = (list(self.styles).index(title) + 0.5) / len(self.styles)
        axes.add_line(line)
        axes.autoscale()
        return line

    def panels(
        self, heading: str, titles: Sequence[str], x_label: str, y_label: str
    ) -> tuple[Figure, list[Axes]]:
        """A figure with a panel for each of the first titles."""
        if (ax := self.look.ax) is not None:
            if len(titles) > 1:
                cause = f"that figure has {len(titles)} panels, and `ax` holds one"
                raise InputError(f"{cause}. Choose with `setting`")
            ax.set(xlabel=plain_text(x_label), ylabel=plain_text(y_label))
            ax.set_title(plain_text(titles[0]))
            return cast(Figure, ax.get_figure(root=True)), [ax]
        left_out = []
        if self.entries > len(self.styles):
            left_out.append(f"({len(self.styles)} of {self.entries:,} entries)")
        if len(titles) > MOST_PANELS:
            left_out.append(f"(the first {MOST_PANELS} of {len(titles)} panels)")
        count = len(titles := titles[:MOST_PANELS])
        columns, rows, size = self._grid(count)
        figure = _Figure(figsize=size, layout="constrained")
        figure.paper_font = self.look.paper_font
        # A paper has a caption for the heading, but must still say what is left out.
        if heading := " ".join(left_out if self.look.width else [heading, *left_out]):
            font_size = self.look.paper_font or 10.5
            figure.suptitle(plain_text(heading, int(size[0] * 12)), fontsize=font_size)
        found = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        for place, (axes, title) in enumerate(zip(found, titles, strict=True)):
            axes.set_title(plain_text(title, min(int(12.5 * size[0] / columns), 42)))
            if place >= count - columns:
                axes.set_xlabel(plain_text(x_label, int(16 * size[0] / columns)))
            if place % columns == 0:
                axes.set_ylabel(plain_text(y_label, 40))
        return figure, found

    def _grid(self, count: int) -> tuple[int, int, tuple[float, float]]:
        """The columns, the rows and the size in inches."""
        columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
        if width := self.look.width:
            columns = max(1, min(columns, int(width / _LEAST_PANEL)))
        rows = math.ceil(count / columns)
        if width:
            return columns, rows, (width, rows * max(0.62 * width / columns, 1.5))
        return columns, rows, (6.8, 4.0) if count == 1 else (3.4 * columns, 2.6 * rows + 0.5)

    def legend(self, figure: Figure, handles: Mapping[str, Any]) -> None:
        titles = self.in_order(handles)
        shown, names = [handles[title] for title in titles], list(map(self.name, titles))
        if handles and self.look.ax is None:
            add_legend(figure, shown, names)
        elif handles and self.look.ax is not None:
            set_labels(self.look.ax.legend(shown, [""] * len(shown)), map(plain_text, names))
