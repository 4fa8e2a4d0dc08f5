"""What follows the last trial: the boards, their plots, and what MLflow's pages show."""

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
    """Publish each writer's board with its plots, and return the file of each one's first plot."""
    first_plots = []
    reporter.begin("leaderboards and plots", len(boards))
    for writer, board in zip(writers, boards, strict=True):
        board_pages.publish_board(store, board)
        run_pages.publish_entries(board)
        pictures = run_pages.publish_request(writer.run, board)
        first_plots += _save_plots(board, pictures, store.location, reporter)[:1]
        reporter.advance(1)
    return first_plots


def publish_trials(writers: Sequence[Writer], options: Options, reporter: Reporter) -> None:
    """Give each trial a run in MLflow. This comes last, since no leaderboard needs those runs."""
    wanting = [w for w in writers if options.wants_trial_runs(len(w.plan.scenario.seeds))]
    reporter.begin("trial runs in MLflow", sum(writer.plan.scenario.trials for writer in wanting))
    for writer in wanting:
        plan = writer.plan
        for entry in plan.entries:
            setting, policy = plan.records(entry)
            requested = trial_runs.RequestedEntry(
                stored=writer.stored(entry), request=plan.request, setting=setting, policy=policy
            )
            trial_runs.publish_trials(writer.experiment, requested, reporter.advance)
    for writer in writers:
        writer.experiment.close_leftovers()
        writer.experiment.check_kept(writer.plan.request)


def plots_folder(scenario: str, location: Location) -> Path:
    """Return the folder of a scenario's figures, which is made if there is none."""
    folder = location.folder / "plots"
    if location.project:
        folder /= file_name(location.project)
    folder /= file_name(scenario)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _save_plots(
    board: Board, pictures: dict[str, bytes], location: Location, reporter: Reporter
) -> list[Path]:
    """Write a board's figures in place of its earlier ones, and leave the user's files alone."""
    try:
        folder = plots_folder(board.request.scenario, location)
        drawn_by_us = ever_drawn(board.experiment)
        for old in folder.glob("*.png"):
            if old.stem not in pictures and (old.stem, checksum(old.read_bytes())) in drawn_by_us:
                old.unlink(missing_ok=True)
        for name, png in pictures.items():
            (folder / f"{name}.png").write_bytes(png)
    except OSError as error:
        reporter.warn(f"The plots are in MLflow, but not in {location.folder}: {error.strerror}")
        return []
    return [folder / f"{name}.png" for name in pictures]
