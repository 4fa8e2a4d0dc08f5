"""Arrays by arm: their types, ordering them by a score, and handing out plays in that order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capbench import jit

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Records = np.ndarray[Any, np.dtype[Any]]


@jit(fast=True)
def copy_bounds(source: Any, lower: Ints, upper: Ints) -> None:
    """From a state that has `lower` and `upper`."""
    for k in range(len(lower)):
        lower[k], upper[k] = source.lower[k], source.upper[k]


@jit(fast=True)
def sort_falling(order: Ints, score: Floats) -> None:
    """Sort the arms in `order` by falling score, ties to the lower index.

    An insertion sort, because the order of the round before is nearly right.
    """
    for i in range(1, len(order)):
        arm = order[i]
        mine = score[arm]
        j = i
        while j > 0:
            ahead = order[j - 1]
            if score[ahead] > mine or (score[ahead] == mine and ahead < arm):
                break
            order[j] = ahead
            j -= 1
        order[j] = arm


@jit(fast=True)
def fill(order: Ints, among: Bools, cap: Ints, plays: int, action: Ints) -> tuple[int, int]:
    """Give each arm of `among` that has no plays yet, in `order`, min(cap, plays left).

    Returns the plays left and the last arm that got any, or -1.
    """
    last = -1
    for arm in order:
        if plays == 0:
            break
        if among[arm] and action[arm] == 0:
            action[arm] = min(cap[arm], plays)
            plays -= action[arm]
            last = arm
    return plays, last


@jit(fast=True)
def clear(action: Ints) -> None:
    """Take all plays back."""
    for arm in range(len(action)):
        action[arm] = 0
