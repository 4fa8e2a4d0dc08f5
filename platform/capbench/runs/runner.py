"""A run from start to end: open a back end, evaluate what is missing, publish the boards."""

import itertools
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from capbench.execution.backend import Backend
from capbench.parsing.notation import counted
from capbench.runs.evaluation import Evaluation, Failures
from capbench.runs.options import open_backend
from capbench.runs.order import Order
from capbench.runs.past import Past
from capbench.runs.progress import Reporter
from capbench.runs.revisions import Revision, checked, needs_checks
from capbench.runs.targets import OpenRequest, open_request, targets_of
from capbench_tracking.boards.board import Board
from capbench_tracking.errors import StoreError
from capbench_tracking.store.sharing import check_shared
from capbench_tracking.store.store import Store


@dataclass(frozen=True)
class Finished:
    """The boards of a run, the file of each one's first plot, and whether anything failed."""

    boards: list[Board]
    plots: list[Path]
    failed: bool


Show = Callable[[Finished], None]


def execute(order: Order, backend: Backend | None = None, show: Show | None = None) -> Finished:
    """Run an order. Whatever stops it, every batch that came back is in the store.

    It closes the back end, also one that it is given. `show` gets the boards once they are ready.
    """
    options, reporter = order.options, Reporter()
    if options.dry_run:
        print(_preview(order, reporter))
        return Finished([], [], False)
    opened: list[OpenRequest] = []
    try:
        with closing(backend or open_backend(options, order.archive)) as backend:
            is_new, early = order.location.is_new, None
            resume = not (options.force or is_new)
            targets = [list(targets_of(plan)) for plan in order.plans]
            # Where no stored trial can count, the trials start while the store is still opening.
            # A server may yet refuse us.
            must_check = any(needs_checks(plan, is_new=is_new) for plan in order.plans)
            if not (resume or must_check or order.location.is_server):
                early = Evaluation(backend, [*itertools.chain(*targets)], reporter)
            store = Store(order.location, reporter.warn, create=True)
            experiments = [store.experiment(plan.scenario.name) for plan in order.plans]
            revisions = []
            for plan, experiment in zip(order.plans, experiments, strict=True):
                check_shared(experiment)
                revisions.append(Revision(plan, Past(experiment, plan.request.owner)))
            if early:
                plans = [each.plan() for each in revisions]
            else:
                plans = checked(revisions, backend, reporter)
                targets = [list(targets_of(plan)) for plan in plans]
            for experiment, plan, own in zip(experiments, plans, targets, strict=True):
                opened.append(open_request(experiment, plan, own, resume=resume))
            evaluation = early or Evaluation(backend, [*itertools.chain(*targets)], reporter)
            from capbench.runs.publishing import publish, publish_trials

            if any(
                len(target.missing) for own in targets for target in own
            ):  # while Ray would keep us waiting
                import capbench_tracking.plots.figures  # noqa: F401
            failures = evaluation.store()
        finished = Finished(*publish(store, opened, order, reporter), failures != Failures())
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
    _report_failures(failures, finished.boards, reporter)
    return finished


def _report_failures(failures: Failures, boards: list[Board], reporter: Reporter) -> None:
    if failures.trials:
        count = counted(failures.trials, "trial")
        reporter.say(f"{count} failed or timed out. The same command tries them again.", "red")
    if failures.unmeasured:
        count = counted(failures.unmeasured, "trial")
        kept = "Their regret and other metrics are stored. The same command tries it again."
        reporter.say(f"A metric failed on {count}. {kept}", "red")
    if failures.trials > sum(len(row.failures) for board in boards for row in board.rows):
        reporter.warn(
            "Some of them had succeeded before, and the leaderboard still shows those earlier "
            "results. Delete the entry in MLflow to be rid of them."
        )


def _preview(order: Order, reporter: Reporter) -> str:
    """What a run would do. It starts nothing and writes nothing."""
    store = None if order.location.is_new else Store(order.location, reporter.warn)
    known = store.scenarios() if store else []
    lines, total, unchecked = [], 0, False
    for plan in order.plans:
        name, seeds = plan.scenario.name, len(plan.scenario.seeds)
        stored = {}
        if store and name in known:
            experiment = store.experiment(name)
            stored = experiment.entries()
            plan = Revision(plan, Past(experiment, plan.request.owner)).plan()
            unchecked |= needs_checks(plan, is_new=False)
        lines.append(name)
        for target in targets_of(plan):
            target.find_in(stored, resume=not order.options.force)
            total += len(target.missing)
            lines.append(
                f"  {target.setting.name}, {target.policy.label}: "
                f"{len(target.missing):,} to run, {seeds - len(target.missing):,} stored"
            )
    if unchecked:
        lines.append("A run would first check that your plugins still give their stored results.")
    return "\n".join([*lines, f"{total:,} trials would run."])
