"""Playing some entries' missing trials on an open back end, and storing them as they come."""

import itertools
from collections.abc import Sequence
from contextlib import closing

from capbench.backends.backend import Backend
from capbench.backends.work import Batch, Status
from capbench.console import Reporter
from capbench.parsing.notation import counted
from capbench.runs.estimate import Estimate
from capbench.runs.repeats import Repeats
from capbench.runs.targets import Target


class Evaluation:
    """The trials may start as soon as this is made. A back end takes any number, in turn."""

    def __init__(self, backend: Backend, targets: Sequence[Target]) -> None:
        self._backend = backend
        self._todo = [target for target in targets if len(target.missing)]
        self._stored = sum(len(t.plan.scenario.seeds) - len(t.missing) for t in targets)
        self._repeats = Repeats(targets)
        self._reporter: Reporter | None = None
        self._first_seen: dict[tuple[int, int], Status] = {}
        works = [target.work() for target in self._todo]
        self._events = backend.run(works, self._watch) if works else None

    def store(self, reporter: Reporter) -> int:
        """Store every batch. Gives the number of trials that failed."""
        if self._events is None:
            reporter.say(f"Nothing to simulate: all {self._stored:,} trials are stored.")
            return 0
        sizes = [len(target.missing) for target in self._todo]
        already = f" ({self._stored:,} more are stored)" if self._stored else ""
        count = counted(sum(sizes), "trial")
        reporter.say(f"Running {count} on {self._backend.description}{already}.")
        reporter.begin("trials", sum(sizes))
        self._reporter = reporter
        estimate, failed = Estimate(sizes), 0
        with closing(self._events):
            for event in self._events:
                if isinstance(event, Batch):
                    failed += _store(self._todo[event.work], event, reporter)
                    self._repeats.add(self._todo[event.work], event.outcomes)
                    estimate.add(event)
                    reporter.advance(len(event.outcomes), estimate.seconds_left())
                else:
                    reporter.warn(event)
        for warning in self._repeats.warnings(self._backend):
            reporter.warn(warning)
        return failed

    def _watch(self, status: Status) -> None:
        """Say how far a long trial is. Its pace is measured from when we first saw it play."""
        target = self._todo[status.work]
        if self._reporter is None or not status.round:
            return
        first = self._first_seen.setdefault((status.work, status.seed), status)
        horizon, left = target.setting.horizon, None
        if status.round > first.round:
            pace = (status.moment - first.moment) / (status.round - first.round)
            left = pace * (horizon - status.round)
        if status.moment > first.moment:
            who = f"{target.contender.label}, seed {status.seed}"
            self._reporter.long_trial(f"{who}: round {status.round:,} of {horizon:,}", left)


def _store(target: Target, batch: Batch, reporter: Reporter) -> int:
    outcomes = [target.explained(o) if o.error or o.metrics else o for o in batch.outcomes]
    reporter.printed(batch.printed)
    wrong = [outcome for outcome in outcomes if outcome.status != "ok" and outcome.went_wrong]
    where = target.plan.scenario.name
    where += "" if target.setting.name == "default" else f" ({target.setting.name})"
    for outcome in wrong:
        reporter.failure(target.contender.label, where, outcome.error or "")
    unmeasured = set()
    for metric, outcome in itertools.product(target.plan.scenario.metrics, outcomes):
        if outcome.metrics and (error := outcome.metrics[metric.plugin.version].error):
            reporter.failure(f"The metric {metric.label}", where, error)
            unmeasured.add(outcome.seed)
    target.add(outcomes)
    return len(wrong) + len(unmeasured)
