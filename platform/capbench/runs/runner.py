"""A run from start to end: open a back end, play what the store lacks, publish the boards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from capbench.execution.entry import Entry
from capbench.execution.tasks import Backend, Batch, Task
from capbench.parsing.notation import counted
from capbench.runs.inputs import CurrentInputs
from capbench.runs.options import Options
from capbench.runs.plan import Plan
from capbench.runs.progress import Reporter
from capbench.runs.publishing import publish, publish_trials
from capbench.runs.repeatability import Repeatability
from capbench.runs.request_inputs import as_unrepeatable
from capbench.runs.watching import Estimate, batches
from capbench.runs.writer import Writer
from capbench_tracking.boards.board import Board
from capbench_tracking.boards.old_code import Project
from capbench_tracking.errors import StoreError
from capbench_tracking.store.sharing import check_shared
from capbench_tracking.store.store import Store


class Finished(NamedTuple):
    """The boards of a run, the file of each one's first plot, and whether anything failed."""

    boards: list[Board]
    plots: list[Path]
    failed: bool


Show = Callable[[list[Board]], None]


def execute(
    plans: list[Plan], options: Options, backend: Backend, show: Show | None = None
) -> Finished:
    """Run some plans. Whatever stops it, every batch that came back is in the store.

    It closes the back end after the last trial. `show` gets the boards before any plot is drawn.
    """
    reporter = Reporter()
    inputs = CurrentInputs(backend, reporter)
    if options.dry_run:
        print(_preview(plans, options, inputs, reporter))
        return Finished([], [], False)
    writers: list[Writer] = []
    try:
        with closing(backend):
            resume = not (options.force or options.location.is_new)
            begun = _begin_early(plans, options, backend, reporter)
            store = Store(options.location, reporter.warn, create=True)
            for plan in plans:
                experiment = store.experiment(plan.scenario.name)
                check_shared(experiment)
                writers.append(Writer(plan, experiment, resume=resume))
            if begun is None:
                _look_at_inputs(writers, inputs)
            for writer in writers:
                writer.add_request()
            _play_missing(writers, inputs, backend, reporter, begun)
        reporter.end()
        project = Project(store)
        boards = [writer.board(project) for writer in writers]
        if show:
            show(boards)
        plots = publish(store, writers, boards, reporter)
        publish_trials(writers, options, reporter)
    except KeyboardInterrupt:
        _close_leftovers(writers)
        raise
    finally:
        reporter.end()
    _report_failures(writers, boards, reporter)
    return Finished(boards, plots, any(writer.failed or writer.unmeasured for writer in writers))


def _begin_early(
    plans: Sequence[Plan], options: Options, backend: Backend, reporter: Reporter
) -> Iterator[Batch] | None:
    """Start all trials while the store is still opening, if nothing in it can matter to them.

    Even with `--force`, the stored inputs of users' plugins must be looked at first. The tasks are
    in the order that `_play_missing` gives them, since a batch names its task by position.
    """
    if options.location.is_server:  # it may yet refuse us
        return None
    has_users_code = any(plugin.is_users for plan in plans for plugin in plan.scenario.plugins)
    if options.location.is_new or (options.force and not has_users_code):
        tasks = [entry.task(plan.request.seeds) for plan in plans for entry in plan.entries]
        return batches(backend, tasks, reporter)
    return None


def _look_at_inputs(writers: Sequence[Writer], inputs: CurrentInputs) -> None:
    """Find out which inputs of the stored trials are still the same."""
    inputs.look_at(wanted for writer in writers for wanted in writer.inputs.to_look_at())
    for writer in writers:
        writer.inputs.keep_unchanged(inputs)


class _Missing(NamedTuple):
    """The trials that an entry lacks, and the writer that is to store them."""

    writer: Writer
    entry: Entry
    task: Task


def _play_missing(
    writers: Sequence[Writer],
    inputs: CurrentInputs,
    backend: Backend,
    reporter: Reporter,
    begun: Iterator[Batch] | None,
) -> None:
    """Play and store the trials that are missing. If all are, they may have `begun` already."""
    missing = []
    for writer in writers:
        for entry in writer.plan.entries:
            task = writer.task(entry)
            if len(task.seeds):
                missing.append(_Missing(writer, entry, task))
    tasks = [lacking.task for lacking in missing]
    count = sum(len(task.seeds) for task in tasks)
    stored = sum(writer.plan.scenario.trials for writer in writers) - count
    if not count:
        return reporter.say(f"Nothing to simulate: all {stored:,} trials are stored.")
    running = begun or batches(backend, tasks, reporter)
    already = f" ({stored:,} more are stored)" if stored else ""
    reporter.say(f"Running {counted(count, 'trial')} on {backend.description}{already}.")
    reporter.begin("trials", count)
    estimate = Estimate(tasks)
    repeatability = Repeatability()
    for batch in running:
        writer, entry, _ = missing[batch.task]
        reporter.printed(batch.printed)
        writer.add(entry, batch.outcomes, inputs.add(entry, batch.outcomes), reporter)
        repeatability.add(entry, batch.outcomes)
        reporter.advance(len(batch.outcomes), estimate.after(batch))
    unrepeatable = repeatability.check(backend, reporter)
    for writer in writers:
        writer.add_inputs(as_unrepeatable(unrepeatable, inputs))


def _close_leftovers(writers: Sequence[Writer]) -> None:
    """After Ctrl-C, end the runs in MLflow without waiting for a store that is away."""
    for writer in writers:
        writer.experiment.connection.patience = 0
        with suppress(StoreError):
            writer.experiment.close_leftovers()


def _report_failures(writers: Sequence[Writer], boards: list[Board], reporter: Reporter) -> None:
    if failed := sum(writer.failed for writer in writers):
        count = counted(failed, "trial")
        reporter.say(f"{count} failed or timed out. The same command tries them again.", "red")
    if unmeasured := sum(writer.unmeasured for writer in writers):
        kept = "Their regret and other metrics are stored. The same command tries it again."
        reporter.say(f"A metric failed on {counted(unmeasured, 'trial')}. {kept}", "red")
    failures_on_boards = sum(len(row.failures) for board in boards for row in board.rows)
    if failed > failures_on_boards:
        reporter.warn(
            "Some of them had succeeded before, and the leaderboard still shows those earlier "
            "results. Delete the entry in MLflow to be rid of them."
        )


def _preview(
    plans: Sequence[Plan], options: Options, inputs: CurrentInputs, reporter: Reporter
) -> str:
    """Say what a run would do. It starts nothing and writes nothing."""
    store = None if options.location.is_new else Store(options.location, reporter.warn)
    lines = []
    total = 0
    for plan in plans:
        name = plan.scenario.name
        seeds = len(plan.scenario.seeds)
        writer = None
        if store and name in store.scenarios():
            writer = Writer(plan, store.experiment(name), resume=not options.force)
            _look_at_inputs([writer], inputs)
        lines.append(name)
        for entry in plan.entries:
            missing = len(writer.task(entry).seeds) if writer else seeds
            total += missing
            counts = f"{missing:,} to run, {seeds - missing:,} stored"
            lines.append(f"  {entry.setting.name}, {entry.label}: {counts}")
    return "\n".join([*lines, f"{total:,} trials would run."])
