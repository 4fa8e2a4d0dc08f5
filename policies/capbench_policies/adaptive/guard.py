"""The guard keeps each action within what a live system allows.

That is the *demand*, which is the plays that there are in this round, the user's bounds on each
arm's plays, and the user's limit on the plays that are *moved* from one round to the next.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numba import types
from numba.extending import overload

from capbench import InputError, NotApplicable, Problem, jit, scale_down
from capbench_policies.arrays import Ints, Record, RecordArray, copy_into, new_records

Bound = int | Sequence[int]  # It is one number for all arms, or one for each.
Info = tuple[object, ...]  # This is the named tuple in which the world speaks to a kernel.

NO_DEMAND = -1


class Demand(Record):
    """This holds the demand, now and as it was for the guard's last two actions."""

    current: int
    planned: int  # It was the demand of the planned action.
    previous: int  # It was the demand of the previous action, or NO_DEMAND in the first round.


class Guard(NamedTuple):
    """This holds the limits on an action, and what the guard keeps between rounds."""

    plays: int  # The demand is never more than this.
    min_plays: Ints
    max_plays: Ints
    max_moves: int
    demand: RecordArray[Demand]  # It has one element.
    floor: Ints  # This is `min_plays`, scaled down if the demand is below their sum.
    planned_action: Ints  # The guard has allowed this for the round that is being played.
    previous_action: Ints  # It allowed this for the round before.
    added_plays: Ints  # These two are working space.
    removed_plays: Ints


def new_guard(
    problem: Problem, min_plays: Bound, max_plays: Bound | None, max_moves: int | None
) -> Guard:
    """Check a user's limits, and return their guard. None is no limit."""
    if max_moves is not None and max_moves < 1:
        raise InputError(f"max_moves must be at least 1, not {max_moves}")
    # Where the bounds can be compared without the problem, a clash is an error on every problem.
    if max_plays is not None:
        is_one_a_number = np.ndim(min_plays) == 0 or np.ndim(max_plays) == 0
        if is_one_a_number and np.any(np.less(max_plays, min_plays)):
            raise InputError("min_plays is above max_plays")

    least = _bound_by_arm("min_plays", min_plays, problem)
    most = _bound_by_arm("max_plays", problem.plays if max_plays is None else max_plays, problem)
    if least.sum() > problem.plays:
        raise NotApplicable(
            f"its min_plays need more than the {problem.plays} plays that there are"
        )
    if (least > most).any():
        raise InputError("min_plays is above max_plays")
    return Guard(
        plays=problem.plays,
        min_plays=least,
        max_plays=np.minimum(most, problem.plays),
        max_moves=min(max_moves or problem.plays, problem.plays),
        demand=new_records(Demand, 1, current=problem.plays, previous=NO_DEMAND),
        floor=least.copy(),
        planned_action=np.zeros(problem.arms, np.int64),
        previous_action=np.zeros(problem.arms, np.int64),
        added_plays=np.zeros(problem.arms, np.int64),
        removed_plays=np.zeros(problem.arms, np.int64),
    )


def _bound_by_arm(name: str, bound: Bound, problem: Problem) -> Ints:
    """Check the parameter called `name`, and return its value for each arm."""
    plays = np.asarray(bound, np.float64)
    if plays.ndim > 1 or (plays < 0).any() or (plays % 1).any():
        raise InputError(f"{name} must be a whole number ≥ 0, or one for each arm, not {bound}")
    if plays.ndim and len(plays) != problem.arms:
        raise NotApplicable(f"its {name} is for {len(plays)} arms, not {problem.arms}")
    # All bounds above the problem's plays act alike, and a huge one would overflow.
    return np.full(problem.arms, np.minimum(plays, problem.plays + 1), np.int64)


@jit(fast=True, inline=False)
def confine(guard: Guard, action: Ints) -> None:
    """Change an action into an allowed one. The demand and the bounds come before the moves."""
    demand = guard.demand[0]
    above_floor = guard.added_plays
    for arm in range(len(action)):
        above_floor[arm] = max(min(action[arm], guard.max_plays[arm]) - guard.floor[arm], 0)
    scale_down(above_floor, demand.current - guard.floor.sum())
    for arm in range(len(action)):
        action[arm] = guard.floor[arm] + above_floor[arm]

    if demand.previous != NO_DEMAND and guard.max_moves < max(demand.current, demand.previous):
        _limit_moves(guard, action)
    copy_into(guard.planned_action, action)
    demand.planned = demand.current


@jit(fast=True, inline=False)
def _limit_moves(guard: Guard, action: Ints) -> None:
    """Go from the previous action towards `action`, as far as the limit on moves allows.

    It is no move to bring the previous action within the bounds, or to follow the demand.
    """
    demand = guard.demand[0]
    added = guard.added_plays
    removed = guard.removed_plays
    start_total = 0
    for arm in range(len(action)):
        start = max(min(guard.previous_action[arm], guard.max_plays[arm]), guard.floor[arm])
        added[arm] = max(action[arm] - start, 0)
        removed[arm] = max(start - action[arm], 0)
        action[arm] = start
        start_total += start

    demand_rise = max(demand.current - demand.previous, 0)
    unused_demand = demand.current - start_total  # It is negative if plays must be given up.
    most_added = guard.max_moves + min(demand_rise, unused_demand)
    scale_down(added, max(most_added, 0))
    excess_plays = start_total + added.sum() - demand.current
    scale_down(removed, max(guard.max_moves, excess_plays))
    for arm in range(len(action)):
        action[arm] += added[arm] - removed[arm]


@jit(fast=True, inline=False)
def end_round(guard: Guard) -> None:
    """Make the planned action the one from which the next round's moves are counted.

    It is not the action that was played, since a live system may have had too few users for it.
    """
    copy_into(guard.previous_action, guard.planned_action)
    guard.demand[0].previous = guard.demand[0].planned


class HasGuard(Protocol):
    """This is the state of any policy that uses the kernel `observe`."""

    @property
    def guard(self) -> Guard: ...


@jit(fast=True, inline=False)
def observe(state: HasGuard, info: Info) -> None:
    """Take the demand from what the world says before a round, if it says any."""
    guard = state.guard
    demand = demand_in(info, guard.plays)
    if demand != NO_DEMAND:
        guard.demand[0].current = demand
        copy_into(guard.floor, guard.min_plays)
        scale_down(guard.floor, demand)


@jit(fast=True)
def demand_in(info: Info, most_plays: int) -> int:
    """Return the demand that the world reports as `plays`, or NO_DEMAND."""
    plays = reported(info, "plays", 0, 1)
    if plays == np.inf:
        return NO_DEMAND
    if not 0 <= plays <= most_plays or plays % 1:
        raise InputError("observe() needs whole plays, from 0 to those of the problem")
    return int(plays)


def reported(info: Info, name: str, place: int, size: int) -> float:
    """Return one of the `size` numbers that the world reports under a name.

    Return infinity if it reports none under that name, or not that many.
    """
    values = np.ravel(getattr(info, name, ()))
    return float(values[place]) if len(values) == size else np.inf


@overload(reported, strict=False, prefer_literal=True)
def _compile_reported(
    info: types.NamedTuple, name: types.StringLiteral, place: types.Integer, size: types.Integer
) -> Callable[..., float]:
    """Return the body of `reported` that Numba compiles for arguments of these types.

    Compiled code cannot ask whether a field is there, so the type of `info` decides.
    """
    if name.literal_value not in info.fields:
        return lambda info, name, place, size: np.inf
    field = info.fields.index(name.literal_value)
    if isinstance(info.types[field], types.Array):
        return lambda info, name, place, size: (
            float(info[field].flat[place]) if info[field].size == size else np.inf
        )
    return lambda info, name, place, size: float(info[field]) if size == 1 else np.inf
