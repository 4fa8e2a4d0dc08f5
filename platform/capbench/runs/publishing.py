"""After the last trial: the boards, their plots, and what MLflow's pages show."""

from collections.abc import Sequence
from pathlib import Path

from capbench.runs.options import Options
from capbench.runs.progress import Reporter
from capbench.runs.writer import Writer
from capbench_tracking.boards.board import Board
from capbench_tracking.pages import board_pages, run_pages, trial_runs
from capbench_tracking.pages.pictures import ever_drawn
from capbench_tracking.plots.names import file_name
from capbench_tracking.store.location import Location
from capbench_tracking.store.parts import checksum
from capbench_tracking.store.store import Store


def publish(
    store: Store, writers: Sequence[Writer], boards: Sequence[Board], reporter: Reporter
) -> list[Path]:
    """Gives the file of each board's first plot."""
    plots = []
    reporter.begin("leaderboards and plots", len(boards))
    for writer, board in zip(writers, boards, strict=True):
        board_pages.publish_board(store, board)
        run_pages.publish_entries(board)
        pictures = run_pages.publish_request(writer.run, board)
        plots += _save_plots(board, pictures, store.location, reporter)[:1]
        reporter.advance(1)
    return plots


def publish_trials(writers: Sequence[Writer], options: Options, reporter: Reporter) -> None:
    """Nobody need wait for these to see a leaderboard."""
    nested = [each for each in writers if options.wants_trial_runs(len(each.plan.scenario.seeds))]
    reporter.begin("trial runs in MLflow", sum(each.plan.scenario.trials for each in nested))
    for each in nested:
        for entry in each.plan.entries:
            records = each.stored(entry), *each.plan.records(entry), each.plan.request
            trial_runs.publish_trials(each.experiment, *records, reporter.advance)
    for each in writers:
        each.experiment.close_leftovers()
        each.experiment.check_kept(each.plan.request)


def plots_folder(scenario: str, location: Location) -> Path:
    """The folder of a scenario's figures, made if there is none."""
    names = filter(None, [location.project, scenario])
    folder = location.folder.joinpath("plots", *map(file_name, names))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _save_plots(
    board: Board, pictures: dict[str, bytes], location: Location, reporter: Reporter
) -> list[Path]:
    """Write a board's figures in place of its earlier ones."""
    try:
        folder, drawn = plots_folder(board.request.scenario, location), ever_drawn(board.experiment)
        for old in folder.glob("*.png"):
            if old.stem not in pictures and (old.stem, checksum(old.read_bytes())) in drawn:
                old.unlink(missing_ok=True)
        for name, png in pictures.items():
            (folder / f"{name}.png").write_bytes(png)
    except OSError as error:
        reporter.warn(f"The plots are in MLflow, but not in {location.folder}: {error.strerror}")
        return []
    return [folder / f"{name}.png" for name in pictures]
