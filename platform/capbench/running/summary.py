"""How a run ends: its leaderboards, its plots on disk, and the way to browse it."""

import re
from pathlib import Path

from rich.console import Console

from capbench.running.commands import store_flags
from capbench.running.progress import Reporter
from capbench.running.runner import Finished
from capbench_tracking.formats.sheets import leaderboard_sheets
from capbench_tracking.formats.terminal import print_sheets
from capbench_tracking.store.location import Location


def save_plots(finished: Finished, location: Location, reporter: Reporter) -> list[Path]:
    """Write each board's figures in place of its earlier ones. Gives each board's first."""
    from capbench_tracking.plots.figures import NAME_PATTERN, file_name

    firsts = []
    for board, pictures in zip(finished.boards, finished.pictures, strict=True):
        names = filter(None, [location.project, board.request.scenario])
        folder = location.folder.joinpath("plots", *map(file_name, names))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for old in folder.glob("*.png"):
                if re.fullmatch(NAME_PATTERN, old.stem) and old.stem not in pictures:
                    old.unlink(missing_ok=True)
            for name, png in pictures.items():
                (folder / f"{name}.png").write_bytes(png)
        except OSError as error:
            reporter.warn(f"The plots are in MLflow, but not in {folder}: {error.strerror}")
        else:
            firsts += [folder / f"{name}.png" for name in pictures][:1]
    return firsts


def print_summary(finished: Finished, location: Location, reporter: Reporter) -> None:
    """The end of `capbench run`."""
    plots = save_plots(finished, location, reporter)
    report_failures(finished, reporter)
    print_sheets(leaderboard_sheets(finished.boards), Console(highlight=False))
    print()
    for plot in plots:
        print(f"Plot: {plot.relative_to(Path.cwd()) if plot.is_relative_to(Path.cwd()) else plot}")
    print(f"Browse: capbench ui{store_flags(location)}")


def report_failures(finished: Finished, reporter: Reporter) -> None:
    """Say how many trials failed, if any did."""
    if finished.failed:
        count = f"{finished.failed:,} trial{'s' * (finished.failed > 1)}"
        reporter.say(f"{count} failed or timed out. The same command tries them again.", "red")
    rows = (row for board in finished.boards for s in board.settings for row in s.rows)
    if finished.failed > sum(
        row.trials["status"].isin(["failed", "timeout"]).sum() for row in rows
    ):
        reporter.warn(
            "Some of them had succeeded before, and the leaderboard still shows those earlier "
            "results. Delete the entry in MLflow to be rid of them."
        )
