"""The promises that boards keep after any history. Each function yields the faults that it sees."""

from dataclasses import dataclass
from enum import StrEnum

from histories.files import (
    POLICIES,
    SCENARIOS,
    best_value_by_hand,
    metric_by_hand,
    value_by_hand,
)
from histories.model import last_known_positions, possibly_last


class Promise(StrEnum):
    SUCCEEDS = "succeeds"  # no command fails
    RIGHT = "right"  # a run shows the values that are worked out by hand
    AS_FRESH = "as-fresh"  # and the board of an empty store and an empty cache
    REUSED = "reused"  # it plays no trial that is stored with the same code and inputs
    UNMIXED = "unmixed"  # a row's trials are all of one code and one set of inputs
    CURRENT = "current"  # and of the last ones, unless it is marked as old
    KEPT = "kept"  # no trial is lost
    ONCE = "once"  # none counts twice
    MERGED = "merged"  # a whole store merges with status 0
    FORGOTTEN = "forgotten"  # `forget` takes a row off the board


@dataclass(frozen=True)
class Fault:
    promise: Promise
    evidence: str


def _has_values(row, positions):
    return all(
        trial.value == value_by_hand(positions, row.scenario, row.label, trial.seed)
        for trial in row.trials
    )


def _has_best_values(row, positions):
    horizon = SCENARIOS[row.scenario].horizon
    for trial in row.trials:
        best = best_value_by_hand(positions, row.scenario, trial.seed)
        if trial.best_value != best or trial.regret != horizon * best - trial.value:
            return False
    return True


def _has_metrics(row, positions):
    """A metric may be empty, as it is for trials from before an edit to it."""
    return all(
        trial.metric in (None, metric_by_hand(positions, trial.value)) for trial in row.trials
    )


def _fits(check, row, candidates):
    return any(check(row, positions) for positions in candidates)


def check_run(run, labels, rows):
    """The rows of a run's own policies are whole, unmarked, and of its code and inputs."""
    if sorted(row.label for row in rows) != sorted(labels):
        yield Fault(Promise.RIGHT, f"the run of {labels} has the rows {rows}")
    for row in rows:
        is_whole = tuple(trial.seed for trial in row.trials) == run.seeds
        checks = (_has_values, _has_best_values, _has_metrics)
        is_right = all(check(row, run.positions) for check in checks)
        if row.outdated or not (is_whole and is_right):
            values = [value_by_hand(run.positions, run.scenario, row.label, s) for s in run.seeds]
            yield Fault(Promise.RIGHT, f"at {run.positions} the values are {values}, not {row}")


def check_all_rows(model, rows):
    """With `--all` and every seed, each trial that is owed shows, and no row mixes or repeats."""
    shown = set()
    candidates = [holding.run.positions for holding in model.holdings]
    for row in rows:
        if len({trial.seed for trial in row.trials}) < len(row.trials):
            yield Fault(Promise.ONCE, f"a seed is twice in {row}")
        checks = (_has_values, _has_best_values, _has_metrics)
        if not all(_fits(check, row, candidates) for check in checks):
            yield Fault(Promise.UNMIXED, f"no one run gives {row}")
        shown |= {(row.scenario, row.label, t.seed, t.value, t.best_value) for t in row.trials}
    for holding in model.owed():
        run = holding.run
        for seed in run.seeds:
            value = value_by_hand(run.positions, run.scenario, holding.label, seed)
            best_value = best_value_by_hand(run.positions, run.scenario, seed)
            if (run.scenario, holding.label, seed, value, best_value) not in shown:
                yield Fault(Promise.KEPT, f"seed {seed} of {holding.label} is lost, from {run}")


def _board_holdings(model, scenario, viewer):
    """Return the holdings whose last run a board follows: the viewer's, or else anyone's."""
    holdings = [holding for holding in model.holdings if holding.run.scenario == scenario]
    viewers = [holding for holding in holdings if holding.run.owner == viewer]
    if any(holding.is_owed for holding in viewers):
        return viewers
    # Where all the viewer's own may be hidden, any run could be the one.
    return holdings if not viewers else []


def _policy_positions(model, row, board_owners):
    """Return the positions at which a row's policy was last run, in any scenario.

    That is by the row's owner, or by either that owner or the board's.
    """
    plugin = POLICIES[row.label].plugin
    holdings = [holding for holding in model.holdings if POLICIES[holding.label].plugin is plugin]
    candidates = []
    for board_owner in {row.owner, *board_owners}:
        owners = (row.owner, board_owner)
        candidates += last_known_positions([h for h in holdings if h.run.owner in owners])
    return candidates


def check_default_rows(model, viewer, rows):
    """Rows are of the world and the metric of the last run, and unless marked, of the last code."""
    for row in rows:
        holdings = _board_holdings(model, row.scenario, viewer)
        if not holdings:
            continue
        positions = last_known_positions(holdings)
        if not (_fits(_has_best_values, row, positions) and _fits(_has_metrics, row, positions)):
            evidence = f"{viewer} last ran {row.scenario} at {positions[-1]}, but sees {row}"
            yield Fault(Promise.CURRENT, evidence)
        board_owners = {run.owner for run in possibly_last(holdings)}
        positions = _policy_positions(model, row, board_owners)
        if not (row.outdated or _fits(_has_values, row, positions)):
            evidence = f"its policy was last run at {positions[-1]}, but {viewer} sees {row}"
            yield Fault(Promise.CURRENT, evidence)
