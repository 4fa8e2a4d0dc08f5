"""A request's figures. They are drawn only if the request before has no such figures."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from capbench_tracking.boards.board import Board
from capbench_tracking.pages.report import Picture, embedded
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.parts import checksum

TAG = "capbench.pictures"


@cache
def _code() -> str:
    """Of all that could draw the same board otherwise."""
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("plots/*.py"), *package.glob("boards/*.py")])
    return checksum(b"".join(map(Path.read_bytes, files))) + metadata.version("matplotlib")


def fingerprint(board: Board) -> str:
    """Changes whenever the board's figures might."""
    request = board.request
    digest = hashlib.sha256(
        repr(
            (_code(), request.scenario, request.policies, request.metrics, request.printed)
        ).encode()
    )
    for setting in board.settings:
        digest.update(
            repr((setting.setting, setting.measure.title, setting.measure.better)).encode()
            + setting.seeds.tobytes()
        )
        for row in setting.rows:
            digest.update(repr((row.title, row.owner == request.owner, row.policy)).encode())
            digest.update(row.trials[["seed", "written"]].to_numpy().tobytes())
    return digest.hexdigest()[:16]


def ever_drawn(experiment: Experiment) -> set[tuple[str, str]]:
    """The name and the checksum of each figure that a request has stored."""
    found: set[tuple[str, str]] = set()
    for run, _ in experiment.known_events():
        with suppress(KeyError, ValueError):
            for figures in json.loads(run.tags[TAG]).values():
                found.update((name, about[0]) for name, about in figures.items())
    return found


def pictures_of(board: Board) -> tuple[dict[str, bytes], dict[str, Picture], object]:
    """The files, their places on a page, and the value of the tag by which they are found again."""
    key = fingerprint(board)
    for run, _ in board.experiment.known_events()[:3]:
        with suppress(KeyError, ValueError):
            stored = json.loads(run.tags[TAG])[key]
            plots = {name: run.get(f"plots/{name}.png") for name in stored}
            if all(checksum(png) == stored[name][0] for name, png in plots.items()):
                pictures = {
                    n: Picture(embedded(plots[n]), (w, h)) for n, (_, w, h) in stored.items()
                }
                break
    else:
        from capbench_tracking.plots.figures import figures_of
        from capbench_tracking.plots.rendering import rendered

        figures = figures_of(board)
        plots = {name: rendered(figure, "png") for name, figure in figures.items()}
        pictures = {name: Picture.of(figures[name], png) for name, png in plots.items()}
    return plots, pictures, {key: {n: [checksum(plots[n]), *p.size] for n, p in pictures.items()}}
