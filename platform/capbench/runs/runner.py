"""A run from start to end: open a back end, evaluate what is missing, publish the boards."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from capbench.backends.backend import Backend
from capbench.console import Reporter
from capbench.parsing.notation import counted
from capbench.runs.evaluation import Evaluation
from capbench.runs.options import open_backend
from capbench.runs.order import Order
from capbench.runs.targets import OpenRequest, open_request, targets_of
from capbench_tracking.boards.board import Board
from capbench_tracking.errors import StoreError
from capbench_tracking.store.store import Store


@dataclass(frozen=True)
class Finished:
    """The boards of a run, the file of each one's first plot, and how many of its trials failed."""

    boards: list[Board]
    plots: list[Path]
    failed: int


Show = Callable[[Finished], None]


def carry_out(order: Order, backend: Backend | None = None, show: Show | None = None) -> Finished:
    """Run an order. Whatever stops it, every batch that came back is in the store.

    It closes the back end, also one that it is given. `show` gets the boards once they are ready.
    """
    options, reporter = order.options, Reporter()
    if options.dry_run:
        print(_preview(order, reporter))
        return Finished([], [], 0)
    targets = [list(targets_of(plan)) for plan in order.plans]
    every = [target for own in targets for target in own]
    opened: list[OpenRequest] = []
    try:
        with closing(backend or open_backend(options, order.archive)) as backend:
            # Where no stored trial can count, the trials start while the store is still opening.
            # A server may yet refuse us.
            resume = not (options.force or order.location.is_new)
            early = None if resume or order.location.is_server else Evaluation(backend, every)
            store = Store(order.location, reporter.warn, create=True)
            for plan, own in zip(order.plans, targets, strict=True):
                opened.append(open_request(store, plan, own, resume=resume))
            evaluation = early or Evaluation(backend, every)
            from capbench.runs.publishing import publish, publish_trials

            if any(len(target.missing) for target in every):  # while Ray would keep us waiting
                import capbench_tracking.plots.figures  # noqa: F401
            failed = evaluation.store(reporter)
        finished = Finished(*publish(store, opened, order, reporter), failed)
        if show:
            reporter.end()
            show(finished)
        publish_trials(opened, order, reporter)
    except KeyboardInterrupt:
        for each in opened:
            each.experiment.connection.patience = 0
            with suppress(StoreError):
                each.experiment.close_leftovers()
        raise
    finally:
        reporter.end()
    _report_failures(finished, reporter)
    return finished


def _report_failures(finished: Finished, reporter: Reporter) -> None:
    if finished.failed:
        count = counted(finished.failed, "trial")
        reporter.say(f"{count} failed or timed out. The same command tries them again.", "red")
    rows = (row for board in finished.boards for row in board.rows)
    if finished.failed > sum(len(row.failures) + row.metric_failures for row in rows):
        reporter.warn(
            "Some of them had succeeded before, and the leaderboard still shows those earlier "
            "results. Delete the entry in MLflow to be rid of them."
        )


def _preview(order: Order, reporter: Reporter) -> str:
    """What a run would do. It starts nothing and writes nothing."""
    store = None if order.location.is_new else Store(order.location, reporter.warn)
    known = store.scenarios() if store else []
    lines, total = [], 0
    for plan in order.plans:
        name, seeds = plan.scenario.name, len(plan.scenario.seeds)
        stored = store.experiment(name).entries() if store and name in known else {}
        lines.append(name)
        for target in targets_of(plan):
            target.find_in(stored, resume=not order.options.force)
            total += len(target.missing)
            lines.append(
                f"  {target.setting.name}, {target.contender.label}: "
                f"{len(target.missing):,} to run, {seeds - len(target.missing):,} stored"
            )
    return "\n".join([*lines, f"{total:,} trials would run."])
