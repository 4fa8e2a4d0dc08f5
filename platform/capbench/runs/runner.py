"""A run from start to end: open a back end, play what the store lacks, publish the boards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from capbench.execution.tasks import Backend, Batch
from capbench.parsing.notation import counted
from capbench.runs.checks import NewPlugins
from capbench.runs.options import Options
from capbench.runs.plan import Plan
from capbench.runs.progress import Reporter
from capbench.runs.publishing import publish, publish_trials
from capbench.runs.revisions import Revision, check, needs_checks
from capbench.runs.watching import Estimate, batches
from capbench.runs.writer import Writer
from capbench_tracking.boards.board import Board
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
    reporter, location, writers = Reporter(), options.location, list[Writer]()
    if options.dry_run:
        print(_preview(plans, options, reporter))
        return Finished([], [], False)
    try:
        with closing(backend):
            is_new, early = location.is_new, None
            resume = not (options.force or is_new)
            # Where no stored trial can count, the trials start while the store is still opening.
            # A server may yet refuse us.
            must_check = any(needs_checks(plan, is_new=is_new) for plan in plans)
            if not (resume or must_check or location.is_server):
                tasks = [entry.task(p.request.seeds) for p in plans for entry in p.entries]
                early = batches(backend, tasks, reporter)
            store = Store(location, reporter.warn, create=True)
            experiments = [store.experiment(plan.scenario.name) for plan in plans]
            for experiment in experiments:
                check_shared(experiment)
            revisions = list(map(Revision, plans, experiments))
            if early is None:
                check(revisions, backend, reporter)
            for revision, experiment in zip(revisions, experiments, strict=True):
                writers.append(Writer(revision.plan(), experiment, resume=resume))
                writers[-1].add_request()
            play_missing(writers, backend, reporter, early)
        reporter.end()
        boards = [writer.board() for writer in writers]
        if show:
            show(boards)
        plots = publish(store, writers, boards, reporter)
        publish_trials(writers, options, reporter)
    except KeyboardInterrupt:
        for writer in writers:
            writer.experiment.connection.patience = 0
            with suppress(StoreError):
                writer.experiment.close_leftovers()
        raise
    finally:
        reporter.end()
    _report_failures(writers, boards, reporter)
    return Finished(boards, plots, any(writer.failed or writer.unmeasured for writer in writers))


def play_missing(
    writers: Sequence[Writer],
    backend: Backend,
    reporter: Reporter,
    begun: Iterator[Batch] | None = None,
) -> None:
    """Play and store the trials that are missing. If all are, they may have `begun` already."""
    every = [(w, entry, w.task(entry)) for w in writers for entry in w.plan.entries]
    todo = [(writer, entry, task) for writer, entry, task in every if len(task.seeds)]
    tasks = [task for _, _, task in todo]
    count = sum(len(task.seeds) for task in tasks)
    stored = sum(writer.plan.scenario.trials for writer in writers) - count
    if not count:
        return reporter.say(f"Nothing to simulate: all {stored:,} trials are stored.")
    running = begun or batches(backend, tasks, reporter)
    already = f" ({stored:,} more are stored)" if stored else ""
    reporter.say(f"Running {counted(count, 'trial')} on {backend.description}{already}.")
    reporter.begin("trials", count)
    estimate = Estimate(tasks)
    new = NewPlugins(proven=[entry for _, entry, task in every if task.has_succeeded])
    for batch in running:
        writer, entry, _ = todo[batch.task]
        reporter.printed(batch.printed)
        writer.add(entry, batch.outcomes, reporter)
        new.add(entry, batch.outcomes)
        reporter.advance(len(batch.outcomes), estimate.after(batch))
    new.check(backend, reporter)


def _report_failures(writers: Sequence[Writer], boards: list[Board], reporter: Reporter) -> None:
    if failed := sum(writer.failed for writer in writers):
        count = counted(failed, "trial")
        reporter.say(f"{count} failed or timed out. The same command tries them again.", "red")
    if unmeasured := sum(writer.unmeasured for writer in writers):
        kept = "Their regret and other metrics are stored. The same command tries it again."
        reporter.say(f"A metric failed on {counted(unmeasured, 'trial')}. {kept}", "red")
    if failed > sum(len(row.failures) for board in boards for row in board.rows):
        reporter.warn(
            "Some of them had succeeded before, and the leaderboard still shows those earlier "
            "results. Delete the entry in MLflow to be rid of them."
        )


def _preview(plans: Sequence[Plan], options: Options, reporter: Reporter) -> str:
    """What a run would do. It starts nothing and writes nothing."""
    store = None if options.location.is_new else Store(options.location, reporter.warn)
    lines, total, unchecked = [], 0, False
    for plan in plans:
        name, seeds, writer = plan.scenario.name, len(plan.scenario.seeds), None
        if store and name in store.scenarios():
            experiment = store.experiment(name)
            plan = Revision(plan, experiment).plan()
            writer = Writer(plan, experiment, resume=not options.force)
            unchecked |= needs_checks(plan, is_new=False)
        lines.append(name)
        for entry in plan.entries:
            missing = len(writer.task(entry).seeds) if writer else seeds
            total += missing
            counts = f"{missing:,} to run, {seeds - missing:,} stored"
            lines.append(f"  {entry.setting.name}, {entry.label}: {counts}")
    if unchecked:
        lines.append("A run would first check that your plugins still give their stored results.")
    return "\n".join([*lines, f"{total:,} trials would run."])
