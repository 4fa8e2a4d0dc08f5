"""Playing some entries' missing trials on an open back end, and storing them as they come."""

import itertools
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from capbench.execution.backend import Backend
from capbench.execution.work import Batch
from capbench.parsing.notation import counted
from capbench.runs.checks import NewPlugins
from capbench.runs.estimate import Estimate
from capbench.runs.progress import Reporter
from capbench.runs.targets import Target
from capbench.runs.watching import Watch


@dataclass
class Failures:
    """The trials that failed or timed out, and those that are `ok` but on which a metric failed."""

    trials: int = 0
    unmeasured: int = 0


class Evaluation:
    """The trials may start as soon as this is made. A back end takes any number, in turn."""

    def __init__(self, backend: Backend, targets: Sequence[Target], reporter: Reporter) -> None:
        self._backend, self._reporter = backend, reporter
        self._todo = [target for target in targets if len(target.missing)]
        self._stored = sum(len(t.plan.scenario.seeds) - len(t.missing) for t in targets)
        self._proven = {_versions(target) for target in targets if target.has_succeeded}
        watch = Watch([(t.policy.label, t.setting.horizon) for t in self._todo], reporter)
        works = [target.work() for target in self._todo]
        self._events = backend.run(works, watch) if works else None

    def store(self) -> Failures:
        """Store every batch."""
        reporter, failures = self._reporter, Failures()
        if self._events is None:
            reporter.say(f"Nothing to simulate: all {self._stored:,} trials are stored.")
            return failures
        sizes = [len(target.missing) for target in self._todo]
        already = f" ({self._stored:,} more are stored)" if self._stored else ""
        count = counted(sum(sizes), "trial")
        reporter.say(f"Running {count} on {self._backend.description}{already}.")
        reporter.begin("trials", sum(sizes))
        estimate, new = Estimate(sizes), NewPlugins()
        with closing(self._events):
            for event in self._events:
                if isinstance(event, Batch):
                    target = self._todo[event.work]
                    _store(target, event, reporter, failures)
                    if _versions(target) not in self._proven:
                        policy = target.policy
                        new.add(policy.label, target.recipe, policy.resources, event.outcomes)
                    estimate.add(event)
                    reporter.advance(len(event.outcomes), estimate.seconds_left())
                else:
                    reporter.warn(event)
        new.check(self._backend, reporter)
        return failures


def _versions(target: Target) -> tuple[str, ...]:
    return tuple(plugin.version for plugin in target.plugins)


def _store(target: Target, batch: Batch, reporter: Reporter, failures: Failures) -> None:
    outcomes = [target.explained(o) if o.error or o.metrics else o for o in batch.outcomes]
    reporter.printed(batch.printed)
    wrong = [outcome for outcome in outcomes if outcome.status != "ok" and outcome.went_wrong]
    where = target.plan.scenario.name
    where += "" if target.setting.name == "default" else f" ({target.setting.name})"
    for outcome in wrong:
        reporter.failure(target.policy.label, where, outcome.error or "")
    unmeasured = set()
    for metric, outcome in itertools.product(target.plan.scenario.metrics, outcomes):
        if outcome.metrics and (error := outcome.metrics[metric.plugin.version].error):
            reporter.failure(f"The metric {metric.label}", where, error)
            unmeasured.add(outcome.seed)
    target.add(outcomes)
    failures.trials += len(wrong)
    failures.unmeasured += len(unmeasured)
