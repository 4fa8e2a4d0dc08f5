"""What a live system allows: the demand, each arm's bounds, and the plays moved in a round."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from capbench import InputError, NotApplicable, Problem, jit, scale_down
from capbench_policies.arrays import Ints


def reported(info: Any, name: str, place: int, size: int) -> float:
    """One of the `size` numbers that the world tells under a name, or infinity if it tells none."""
    values = np.ravel(getattr(info, name, ()))
    return float(values[place]) if len(values) == size else np.inf


@overload(reported, strict=False, prefer_literal=True)
def _compiled_reported(info: Any, name: Any, place: Any, size: Any) -> Any:
    """Compiled code cannot ask whether a field is there, so its type decides."""
    if name.literal_value not in info.fields:
        return lambda info, name, place, size: np.inf
    n = info.fields.index(name.literal_value)
    if isinstance(info.types[n], types.Array):
        return lambda info, name, place, size: (
            float(info[n].flat[place]) if info[n].size == size else np.inf
        )
    return lambda info, name, place, size: float(info[n]) if size == 1 else np.inf


@jit(fast=True)
def demand_in(info: Any, most: int) -> int:
    """Its `plays`, or -1."""
    plays = reported(info, "plays", 0, 1)
    if plays == np.inf:
        return -1
    if not 0 <= plays <= most or plays % 1:
        raise InputError("observe() needs whole plays, from 0 to those of the problem")
    return int(plays)


Bound = int | Sequence[int]


class Guard(NamedTuple):
    """`floor` is `least`, scaled down where the demand is below their sum."""

    least: Ints
    most: Ints
    moves: int
    demand: Ints  # one value
    floor: Ints
    planned: Ints  # the action for this round, then its demand
    last: Ints  # the same for the round before; -1 in the first
    added: Ints
    removed: Ints


def _by_arm(name: str, bound: Bound, problem: Problem) -> Ints:
    plays = np.asarray(bound, np.float64)
    if plays.ndim > 1 or (plays < 0).any() or (plays % 1).any():
        raise InputError(f"{name} must be a whole number ≥ 0, or one for each arm, not {bound}")
    if plays.ndim and len(plays) != problem.arms:
        raise NotApplicable(f"its {name} is for {len(plays)} arms, not {problem.arms}")
    return np.zeros(problem.arms, np.int64) + np.minimum(plays, problem.plays + 1).astype(np.int64)


def new_guard(
    problem: Problem, min_plays: Bound, max_plays: Bound | None, max_moves: int | None
) -> Guard:
    if max_moves is not None and max_moves < 1:
        raise InputError(f"max_moves must be at least 1, not {max_moves}")
    if (
        max_plays is not None
        and np.ndim(min_plays) * np.ndim(max_plays) == 0
        and np.any(np.less(max_plays, min_plays))
    ):
        raise InputError("min_plays is above max_plays")
    least = _by_arm("min_plays", min_plays, problem)
    most = _by_arm("max_plays", problem.plays if max_plays is None else max_plays, problem)
    if least.sum() > problem.plays:
        raise NotApplicable(
            f"its min_plays need more than the {problem.plays} plays that there are"
        )
    if (least > most).any():
        raise InputError("min_plays is above max_plays")
    return Guard(
        least=least,
        most=np.minimum(most, problem.plays),
        moves=min(max_moves or problem.plays, problem.plays),
        demand=np.full(1, problem.plays, np.int64),
        floor=least.copy(),
        planned=np.zeros(problem.arms + 1, np.int64),
        last=np.full(problem.arms + 1, -1, np.int64),
        added=np.zeros(problem.arms, np.int64),
        removed=np.zeros(problem.arms, np.int64),
    )


@jit(fast=True, inline=False)
def set_demand(guard: Guard, plays: int) -> None:
    guard.demand[0] = plays
    for k in range(len(guard.floor)):
        guard.floor[k] = guard.least[k]
    scale_down(guard.floor, plays)


@jit(fast=True, inline=False)
def confine(guard: Guard, action: Ints) -> None:
    """Make an action allowed. The demand and the bounds come before the limit on moves."""
    above, demand = guard.added, guard.demand[0]
    for k in range(len(action)):
        above[k] = max(min(action[k], guard.most[k]) - guard.floor[k], 0)
    scale_down(above, demand - guard.floor.sum())
    for k in range(len(action)):
        action[k] = guard.floor[k] + above[k]
    if guard.last[0] >= 0 and guard.moves < max(demand, guard.last[-1]):
        _go_part_of_the_way(guard, action)
    for k in range(len(action)):
        guard.planned[k] = action[k]
    guard.planned[-1] = demand


@jit(fast=True, inline=False)
def _go_part_of_the_way(guard: Guard, action: Ints) -> None:
    """From the last action, brought within the bounds. Placing a rise in demand is no move."""
    added, removed, demand, total = guard.added, guard.removed, guard.demand[0], 0
    for k in range(len(action)):
        start = max(min(guard.last[k], guard.most[k]), guard.floor[k])
        added[k], removed[k] = max(action[k] - start, 0), max(start - action[k], 0)
        action[k], total = start, total + start
    rise = max(demand - guard.last[-1], 0)
    scale_down(added, max(guard.moves + min(rise, demand - total), 0))
    scale_down(removed, max(guard.moves, total + added.sum() - demand))
    for k in range(len(action)):
        action[k] += added[k] - removed[k]


@jit(fast=True, inline=False)
def end_round(guard: Guard) -> None:
    """Moves count from our own last action: a system may have had fewer users than that allowed."""
    for k in range(len(guard.last)):
        guard.last[k] = guard.planned[k]
