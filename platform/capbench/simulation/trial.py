"""What one trial measured."""

from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np

from capbench.model.arrays import Floats, Ints
from capbench.model.environment import Environment
from capbench.model.instance import Instance
from capbench.simulation.ledger import Ledger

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
    _ledger: Ledger = field(repr=False)
    _world: Instance | Environment = field(repr=False)

    @property
    def rounds(self) -> Columns:
        """Columns ``round, regret, lower, upper`` (bounds summed over arms), NaN for empty.

        In any world but a static `Instance` there are also ``best_total, changed_at``.
        """
        names = ["round", "regret", "lower", "upper"]
        if not _is_static(self._world):
            names += ["best_total", "changed_at"]
        return {name: self._ledger.marks[name].copy() for name in names}

    @property
    def arms(self) -> Columns:
        """Columns ``arm, capacity, utility, best_plays, lower, upper, convergence_time``.

        They are as they stand at the horizon.
        """
        arms, ours = self._ledger.arms, isinstance(self._world, Instance)
        bounded, sized = bool(self._ledger.book["bounded"][0]), self._world.capacity is not None
        return {
            "arm": np.arange(len(arms)),
            "capacity": np.where(sized, arms["size"], np.nan),
            "utility": np.where(sized and ours, arms["utility"], np.nan),
            "best_plays": arms["best"].copy() if ours else np.full(len(arms), np.nan),
            "lower": np.where(bounded, arms["lower"], np.nan),
            "upper": np.where(bounded, arms["upper"], np.nan),
            "convergence_time": np.where((arms["since"] > 0) & sized, arms["since"], np.nan),
        }


def _is_static(world: Instance | Environment) -> TypeGuard[Instance]:
    return isinstance(world, Instance) and world._is_static


def close_ledger(ledger: Ledger, world: Instance | Environment, **rest: Any) -> Trial:
    """The trial that a finished ledger describes."""
    book, arms, last = ledger.book[0], ledger.arms, ledger.marks[-1]
    converged = convergence_time = wrong = None
    if book["bounded"] and world.capacity is not None:
        since = arms["since"].tolist()
        converged = min(since) > 0
        convergence_time = max(since) if converged else None
        capacity = arms["capacity"]
        wrong = int(np.count_nonzero((arms["lower"] > capacity) | (arms["upper"] < capacity)))
    horizon, last_miss = int(last["round"]), int(book["last_miss"])
    return Trial(
        regret=float(last["regret"]),
        converged=converged,
        convergence_time=convergence_time,
        optimal_from=last_miss + 1 if last_miss < horizon else None,
        wrong_capacities=wrong,
        recovery_time=float(book["recovering"] / book["episodes"]) if book["episodes"] else None,
        best_value=world.best_value if _is_static(world) else float(last["best_total"]) / horizon,
        _ledger=ledger,
        _world=world,
        **rest,
    )
