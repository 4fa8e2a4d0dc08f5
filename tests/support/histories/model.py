"""What a store must hold, and what it may hold, after a history."""

from dataclasses import dataclass, field

from histories.dials import DIALS, RARE_SEEDS
from histories.files import POLICIES, SCENARIOS


@dataclass(frozen=True)
class Run:
    """One `capbench run`. `step` is its place in the history, and `positions` are the dials'."""

    step: int
    scenario: str
    owner: str
    seeds: tuple[int, ...]
    positions: dict[str, int]

    def inputs_of(self, label):
        """Return the positions of all the dials that could matter to a policy in this run."""
        plugins = {POLICIES[label].plugin, *SCENARIOS[self.scenario].plugins}
        return {
            name: position
            for name, position in self.positions.items()
            if plugins.intersection(DIALS[name].plugins)
        }


@dataclass(frozen=True)
class Deletion:
    """Something that is deleted in MLflow: an experiment, or else a run."""

    step: int
    experiment_id: str = ""
    run_id: str = ""


NOT_PROMISED = Deletion(step=-1)  # stands for a merge that may have left some trials behind


@dataclass
class Holding:
    """The trials of one policy in one run. A store owes them unless a deletion may hide them."""

    run: Run
    label: str
    hidden_by: set[Deletion] = field(default_factory=set)

    @property
    def is_owed(self):
        return not self.hidden_by


@dataclass
class StoreModel:
    holdings: list[Holding] = field(default_factory=list)
    deletions: list[Deletion] = field(default_factory=list)

    def owed(self):
        return [holding for holding in self.holdings if holding.is_owed]

    def count_missing(self, run, label):
        """Count the seeds of a run that were never played with just the same code and inputs."""
        missing = set(run.seeds)
        if not all(DIALS[name].is_reused for name in run.inputs_of(label)):
            return len(missing)
        for holding in self.owed():
            is_same_row = holding.run.scenario == run.scenario and holding.label == label
            if is_same_row and holding.run.inputs_of(label) == run.inputs_of(label):
                missing -= set(holding.run.seeds)
        return len(missing)

    def delete(self, deletion, scenario, labels):
        self.deletions.append(deletion)
        for holding in self.holdings:
            if holding.run.scenario == scenario and holding.label in labels:
                holding.hidden_by.add(deletion)

    def restore(self, deletion):
        self.deletions.remove(deletion)
        for holding in self.holdings:
            holding.hidden_by.discard(deletion)

    def merge(self, source, *, is_whole):
        for holding in source.holdings:
            hidden_by = set() if is_whole and holding.is_owed else {NOT_PROMISED}
            self.holdings.append(Holding(holding.run, holding.label, hidden_by))


def possibly_last(holdings):
    """Return the runs that a store may take for the last: back to the newest that it must have."""
    owed_steps = [holding.run.step for holding in holdings if holding.is_owed]
    oldest = max(owed_steps, default=0)
    return [holding.run for holding in holdings if holding.run.step >= oldest]


def last_known_positions(holdings):
    """Return the positions that a store may take for those of the last of some holdings.

    A run without a rare seed need not learn of a rare dial, so for those an earlier run may count.
    """
    rare_steps = [
        holding.run.step
        for holding in holdings
        if holding.is_owed and not set(RARE_SEEDS).isdisjoint(holding.run.seeds)
    ]
    oldest = max(rare_steps, default=0)
    recent_runs = [holding.run for holding in holdings if holding.run.step >= oldest]
    candidates = []
    for last in possibly_last(holdings):
        for recent in recent_runs:
            rare = {name: at for name, at in recent.positions.items() if DIALS[name].is_rare}
            candidates.append(last.positions | rare)
    return candidates
