"""A run from start to end: store the requests, play what is missing, publish the boards."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace

from capbench.execution.backend import Backend
from capbench.execution.work import Batch, Events
from capbench.running import provenance
from capbench.running.options import backend_for
from capbench.running.order import Order
from capbench.running.plan import Plan
from capbench.running.progress import Estimate, Reporter
from capbench.running.writer import OpenRequest, Target, tables_of, targets_of
from capbench_tracking.boards.board import Board
from capbench_tracking.errors import StoreError
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.store import Store


@dataclass(frozen=True)
class Finished:
    """The boards of a run, each one's figures as PNG, and how many of its trials failed."""

    boards: list[Board]
    pictures: list[dict[str, bytes]]
    failed: int


def execute(order: Order, reporter: Reporter) -> Finished:
    """Run an order. Whatever stops it, every batch that came back is in the store."""
    options, plans = order.options, list(map(_with_versions, order.plans))
    opened: list[OpenRequest] = []
    try:
        with closing(backend_for(options, order.archive)) as backend:
            backend.check()
            targets = [list(targets_of(plan)) for plan in plans]
            # Where no stored trial can count, the trials start while the store is still opening.
            starts_over = options.force or order.location.is_new
            events = backend.run([t.work() for ts in targets for t in ts]) if starts_over else None
            store = Store(order.location, reporter.warn, create=True)
            experiments = [store.experiment(plan.scenario.name) for plan in plans]
            for plan, experiment, own in zip(plans, experiments, targets, strict=True):
                experiment.requests()  # refuses a newer format before anything is added
                stored = experiment.entries()
                for target in own:
                    target.find_in(stored, resume=not starts_over)
                run = experiment.add_request(plan.request, plan.files)
                opened.append(OpenRequest(plan, experiment, run, own))
            # Matplotlib loads now, while a Ray that is still starting would keep us waiting.
            from capbench.running.wrapping_up import publish

            failed = _play(opened, backend, events, reporter)
        return Finished(*publish(opened, options, reporter), failed)
    except KeyboardInterrupt:
        for each in opened:
            each.experiment.connection.patience = 0
            with suppress(StoreError):
                each.experiment.close_leftovers()
        raise
    finally:
        reporter.end()


def _with_versions(plan: Plan) -> Plan:
    facts = {**provenance.versions(), **plan.request.provenance}
    return replace(plan, request=replace(plan.request, provenance=facts))


def _play(
    opened: list[OpenRequest], backend: Backend, started: Events | None, reporter: Reporter
) -> int:
    todo = [(o.experiment, target) for o in opened for target in o.targets if len(target.missing)]
    sizes = [len(target.missing) for _, target in todo]
    stored = sum(each.plan.scenario.trials for each in opened) - sum(sizes)
    if not todo:
        reporter.say(f"Nothing to simulate: all {stored:,} trials are stored.")
        return 0
    already = f" ({stored:,} more are stored)" if stored else ""
    count = f"{sum(sizes):,} trial{'s' * (sum(sizes) > 1)}"
    reporter.say(f"Running {count} on {backend.description}{already}.")
    reporter.begin("trials", sum(sizes))
    estimate, failed = Estimate(sizes), 0
    with closing(started or backend.run([target.work() for _, target in todo])) as events:
        for event in events:
            if isinstance(event, Batch):
                failed += _store(*todo[event.work], event, reporter)
                estimate.add(event)
                reporter.advance(len(event.outcomes), estimate.seconds_left())
            else:
                reporter.warn(event)
    return failed


def _store(experiment: Experiment, target: Target, batch: Batch, reporter: Reporter) -> int:
    outcomes = [target.explained(outcome) for outcome in batch.outcomes]
    reporter.printed(batch.printed)
    wrong = [outcome for outcome in outcomes if outcome.went_wrong]
    where = target.plan.scenario.name
    where += "" if target.setting.name == "default" else f" ({target.setting.name})"
    for outcome in wrong:
        reporter.failure(target.contender.label, where, outcome.error or "")
    target.open(experiment).add(tables_of(outcomes))
    return len(wrong)


def preview(order: Order, reporter: Reporter) -> str:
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
