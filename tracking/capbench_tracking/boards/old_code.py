"""Whether a row's policy has since been run with other code or inputs, on any scenario."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from capbench_tracking.boards.history import Asked
from capbench_tracking.inputs import InputKind, is_circumstance, kind_of
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.runs import Run
from capbench_tracking.store.store import Store


class _Listed(NamedTuple):
    """A request's run, whose record is read only when it is needed."""

    experiment: Experiment
    run: Run


class Project:
    """The requests of all scenarios, as they are when the first row is asked about."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _newest_first(self) -> list[_Listed]:
        experiments = map(self._store.experiment, self._store.scenarios())
        listed = []
        for experiment in experiments:
            listed += [_Listed(experiment, run) for run in experiment.request_runs()]
        return sorted(listed, key=lambda item: (item.run.started, item.run.id), reverse=True)

    def is_outdated(self, row: Asked, board_owner: str) -> bool:
        """Return whether a row's policy was last run with other code or other inputs.

        The code is that which the row's owner or the board's last ran. The inputs are those of the
        row's owner alone.
        """
        owner = row.request.owner
        newest = next(self._later_runs(row, {owner, board_owner}), [row])
        if not any(row.policy.has_code_of(later.policy) for later in newest):
            return True
        if row.inputs.policy is None:  # it is built in, or stored in format 1
            return self._was_seen_to_change(row, {owner, board_owner})
        return self._has_changed_input(row)

    def _has_changed_input(self, row: Asked) -> bool:
        """Each input is judged by the newest run that has read it, since not every trial does."""
        unjudged = _essential_inputs(row)
        for versions in self._later_runs(row, {row.request.owner}):
            later_inputs = [_essential_inputs(later) for later in versions]
            for name in list(unjudged):
                later_values = {inputs[name] for inputs in later_inputs if name in inputs}
                if later_values and unjudged.pop(name) not in later_values:
                    return True
            if not unjudged:
                break
        return False

    def _was_seen_to_change(self, row: Asked, owners: set[str]) -> bool:
        """Return whether a later request in format 1 names the policy as giving other results."""
        for versions in self._later_runs(row, owners):
            request = versions[0].request
            if request.scenario != row.request.scenario:
                continue
            asked_for = {later.policy.version for later in versions}
            if row.policy.version in asked_for:
                return False
            if not asked_for.isdisjoint(request.changed):
                return True
        return False

    def _later_runs(self, row: Asked, owners: set[str]) -> Iterator[list[Asked]]:
        """Give a policy's versions in each later request of some owners, newest first."""
        since = row.experiment.run_of(row.request).started
        for experiment, run in self._newest_first:
            if run.started <= since:
                return
            if run.tags["mlflow.user"] not in owners:
                continue
            request = experiment.request_in(run)
            if request is None:
                continue
            policies = filter(row.policy.is_one_policy_with, request.policies)
            versions = [Asked(experiment, request, policy) for policy in policies]
            if versions:
                yield versions


def _essential_inputs(asked: Asked) -> dict[str, str]:
    """Return a policy's inputs but for its circumstances.

    All that we cannot see is one input, which may differ from each run to the next.
    """
    essential = {}
    for name, fingerprint in (asked.inputs.policy or {}).items():
        if kind_of(name) is InputKind.UNSEEN:
            essential[InputKind.UNSEEN.value] = fingerprint
        elif not is_circumstance(name):
            essential[name] = fingerprint
    return essential
