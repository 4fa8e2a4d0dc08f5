"""A request's figures. They are drawn only if no recent request has stored the same ones."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from capbench_tracking.boards.board import Board
from capbench_tracking.pages.fingerprint import fingerprint
from capbench_tracking.pages.sections import Picture, Size, embedded
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.parts import checksum
from capbench_tracking.store.runs import Run

# On a request's run, as JSON: {fingerprint: {figure's name: [checksum, width, height]}}.
TAG = "capbench.pictures"
_RECENT_REQUESTS = 3


@dataclass(frozen=True)
class Drawing:
    """A figure as a PNG file, with its size on a page."""

    png: bytes
    size: Size

    @property
    def picture(self) -> Picture:
        """The figure as a page embeds it."""
        return Picture(embedded(self.png), self.size)


@dataclass(frozen=True)
class Drawings:
    """A board's figures by name, with the fingerprint of the board that they show."""

    fingerprint: str
    by_name: dict[str, Drawing]

    @property
    def tag(self) -> dict[str, dict[str, list[str | int]]]:
        """The value of `TAG` by which they are found again."""
        figures: dict[str, list[str | int]] = {}
        for name, drawing in self.by_name.items():
            figures[name] = [checksum(drawing.png), *drawing.size]
        return {self.fingerprint: figures}


class DrawnFigure(NamedTuple):
    """A figure's name, and the checksum of its PNG file."""

    name: str
    checksum: str


def ever_drawn(experiment: Experiment) -> set[DrawnFigure]:
    """Return each figure that a request has stored."""
    drawn = set()
    for run, _ in experiment.known_events():
        with suppress(KeyError, ValueError):
            for figures in json.loads(run.tags[TAG]).values():
                for name, (png_checksum, _width, _height) in figures.items():
                    drawn.add(DrawnFigure(name, png_checksum))
    return drawn


def drawings_of(board: Board) -> Drawings:
    """Return a board's figures, from a recent request if that has them, and else newly drawn."""
    key = fingerprint(board)
    for run, _ in board.experiment.known_events()[:_RECENT_REQUESTS]:
        stored = _stored(run, key)
        if stored is not None:
            return Drawings(key, stored)
    return Drawings(key, _draw(board))


def _stored(run: Run, key: str) -> dict[str, Drawing] | None:
    """Return the figures that a run has for a fingerprint, unless it lacks or has damaged any."""
    drawings = {}
    try:
        for name, (png_checksum, width, height) in json.loads(run.tags[TAG])[key].items():
            png = run.get(f"plots/{name}.png")
            if checksum(png) != png_checksum:
                return None
            drawings[name] = Drawing(png, Size(width, height))
    except (KeyError, ValueError):
        return None
    return drawings


def _draw(board: Board) -> dict[str, Drawing]:
    # Matplotlib is slow to import, and a run that finds its figures stored has no need of it.
    from capbench_tracking.plots.figures import figures_of
    from capbench_tracking.plots.rendering import rendered

    drawings = {}
    for name, figure in figures_of(board).items():
        png = rendered(figure, "png")
        drawings[name] = Drawing(png, Size.of(figure))
    return drawings
