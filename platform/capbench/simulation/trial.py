"""What one trial measured."""

from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np

from capbench.common.arrays import Floats, Ints
from capbench.contracts.compiled_environment import CompiledEnvironment
from capbench.contracts.environment import Environment
from capbench.simulation.bandit import Bandit
from capbench.worlds.instance import Instance

Columns = dict[str, np.ndarray[Any, np.dtype[Any]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    """The result of one policy on one instance with one seed. None stands for empty.

    Attributes:
        regret: the sum over rounds of the best value less the action's value, without noise.
        converged: whether the bounds meet at the capacity on every arm at the horizon.
        convergence_time: the first round, from 1, after which that holds and goes on holding.
        optimal_from: the first round from which every action has the best value.
        wrong_capacities: the number of arms whose final bounds exclude their capacity.
        recovery_time: after a change of arms, the rounds up to the next one whose value is below
            99% of the best; the mean over changes.
        best_value: the value of the best action in one round; the mean over rounds.
        seconds: the running time, without compilation.
        diagnostics: what the policy's ``diagnostics()`` returned.
        actions: with ``trace=True``, the plays by round and arm.
        rewards: with ``trace=True``, the rewards by round and arm.
    """

    regret: float
    converged: bool | None
    convergence_time: int | None
    optimal_from: int | None
    wrong_capacities: int | None
    recovery_time: float | None
    best_value: float
    seconds: float
    diagnostics: dict[str, float]
    actions: Ints | None = field(repr=False)
    rewards: Floats | None = field(repr=False)
    _bandit: Bandit = field(repr=False)
    _world: Instance | Environment = field(repr=False)

    @property
    def rounds(self) -> Columns:
        """Columns ``round, regret, lower, upper`` (bounds summed over arms), NaN for empty.

        In any world but a static `Instance` there are also ``best_total, changed_at``.
        """
        names = ["round", "regret", "lower", "upper"]
        if not _is_static(self._world):
            names += ["best_total", "changed_at"]
        return {name: self._bandit.ledger.checkpoints[name].copy() for name in names}

    @property
    def arms(self) -> Columns:
        """Columns ``arm, capacity, utility, best_plays, lower, upper, convergence_time``.

        They are as they stand at the horizon.
        """
        return by_arm(self._bandit)


def by_arm(bandit: Bandit) -> Columns:
    """The table of arms as it stands, with NaN for empty."""
    ledger, world, arms = bandit.ledger, bandit.world, bandit.problem.arms

    def column(values: Any, is_known: object = True) -> Any:
        is_known = is_known and np.shape(values) == (arms,)
        return np.array(values, np.float64) if is_known else np.full(arms, np.nan)

    bounded, is_compiled = ledger.totals[0]["bounded"], isinstance(world, CompiledEnvironment)
    best: Any = getattr(world, "best_action", None) if is_compiled else None
    return {
        "arm": np.arange(arms),
        "capacity": column(ledger.capacity),
        "utility": column(getattr(world, "utility", None), is_compiled),
        "best_plays": np.array(best) if np.shape(best) == (arms,) else column(None),
        "lower": column(ledger.lower, bounded),
        "upper": column(ledger.upper, bounded),
        "convergence_time": np.where(ledger.since > 0, ledger.since, np.nan),
    }


def _is_static(world: Instance | Environment) -> TypeGuard[Instance]:
    return isinstance(world, Instance) and world._is_static


def trial_of(bandit: Bandit, world: Instance | Environment, **rest: Any) -> Trial:
    """What a bandit has measured, once it has been played to its end."""
    ledger = bandit.ledger
    totals, last = ledger.totals[0], ledger.checkpoints[-1]
    converged = convergence_time = wrong = None
    if totals["bounded"] and len(ledger.capacity):
        since = ledger.since.tolist()
        converged = min(since) > 0
        convergence_time = max(since) if converged else None
        capacity = np.minimum(ledger.capacity, bandit.problem.plays)
        wrong = int(np.count_nonzero((ledger.lower > capacity) | (ledger.upper < capacity)))
    end, last_miss, episodes = bandit.end, int(totals["last_miss"]), int(totals["episodes"])
    is_traced = len(ledger.actions) > 0
    return Trial(
        regret=float(last["regret"]),
        converged=converged,
        convergence_time=convergence_time,
        optimal_from=last_miss + 1 if last_miss < end else None,
        wrong_capacities=wrong,
        recovery_time=int(totals["recovering"]) / episodes if episodes else None,
        best_value=world.best_value if _is_static(world) else float(last["best_total"]) / end,
        actions=ledger.actions if is_traced else None,
        rewards=ledger.rewards if is_traced else None,
        _bandit=bandit,
        _world=world,
        **rest,
    )
