"""What one trial measured."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from capbench.model.arrays import Floats, Ints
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
    seconds: float
    diagnostics: dict[str, float]
    actions: Ints | None = field(repr=False)
    rewards: Floats | None = field(repr=False)
    _ledger: Ledger = field(repr=False)
    _instance: Instance = field(repr=False)

    @property
    def rounds(self) -> Columns:
        """Columns ``round, regret, lower, upper`` (bounds summed over arms), NaN for empty."""
        marks = self._ledger.marks
        return {name: marks[name].copy() for name in ("round", "regret", "lower", "upper")}

    @property
    def arms(self) -> Columns:
        """Columns ``arm, capacity, utility, best_plays, lower, upper, convergence_time``."""
        arms, instance = self._ledger.arms, self._instance
        empty = np.full(len(arms), np.nan)
        bounded, curves = bool(self._ledger.book["bounded"][0]), instance.capacity is None
        return {
            "arm": np.arange(len(arms)),
            "capacity": empty.copy() if curves else np.array(instance.capacity, np.float64),
            "utility": empty.copy() if curves else arms["utility"].copy(),
            "best_plays": arms["best"].copy(),
            "lower": np.where(bounded, arms["lower"], empty),
            "upper": np.where(bounded, arms["upper"], empty),
            "convergence_time": np.where((arms["since"] > 0) & (not curves), arms["since"], empty),
        }


def close_ledger(ledger: Ledger, instance: Instance, **rest: Any) -> Trial:
    """The trial that a finished ledger describes."""
    book, arms = ledger.book[0], ledger.arms
    horizon, regret = int(ledger.marks["round"][-1]), float(ledger.marks["regret"][-1])
    converged = convergence_time = wrong = None
    if book["bounded"] and instance.capacity is not None:
        since = arms["since"].tolist()
        converged = min(since) > 0
        convergence_time = max(since) if converged else None
        capacity = arms["capacity"]
        wrong = int(np.count_nonzero((arms["lower"] > capacity) | (arms["upper"] < capacity)))
    last_miss = int(book["last_miss"])
    return Trial(
        regret=regret,
        converged=converged,
        convergence_time=convergence_time,
        optimal_from=last_miss + 1 if last_miss < horizon else None,
        wrong_capacities=wrong,
        _ledger=ledger,
        _instance=instance,
        **rest,
    )
