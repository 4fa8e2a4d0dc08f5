"""The best action on capacities and on curves, and how an action is cut to the demand."""

from typing import Any

import numpy as np

from capbench.common.values import Floats, Ints
from capbench.compiling.binding import Binding, Program
from capbench.compiling.jit import jit


@jit(fast=True)
def scale_down(action: Ints, plays: int) -> None:
    """Cut an action to `plays` in proportion, by largest remainders, ties to the lower index."""
    total = action.sum()
    if total <= plays:
        return
    spare = plays
    for k in range(len(action)):
        spare -= action[k] * plays // total
    # Bisect for the least remainder that still gets a play: sorting would need memory.
    low, high = 0, total
    while high - low > 1:
        middle, reaching = (low + high) // 2, 0
        for k in range(len(action)):
            reaching += action[k] * plays % total >= middle
        low, high = (middle, high) if reaching >= spare else (low, middle)
    for k in range(len(action)):
        spare -= action[k] * plays % total > low
    for k in range(len(action)):
        action[k], remainder = divmod(action[k] * plays, total)
        if remainder > low or (remainder == low and spare > 0):
            action[k] += 1
            spare -= remainder == low


@jit(fast=True, inline=False)
def best_on_capacities(
    capacity: Ints, utility: Floats, order: Ints, plays: int, cost: float, best: Ints
) -> None:
    """Fill the arms by falling utility. `order` is sorted by insertion, as it is nearly right."""
    for i in range(1, len(order)):
        k, j = order[i], i
        while j > 0:
            ahead = order[j - 1]
            if utility[ahead] > utility[k] or (utility[ahead] == utility[k] and ahead < k):
                break
            order[j] = ahead
            j -= 1
        order[j] = k
    for k in order:
        best[k] = min(capacity[k], plays) if utility[k] > cost else 0
        plays -= best[k]


@jit(fast=True, inline=False)
def fill_layers(means: Floats, cost: float, last: int, layers: Floats) -> None:
    """The dynamic programme, for the arms up to `last`.

    `layers[k, n]` is the most that arm k and the later ones make of n plays.
    """
    for k in range(last, -1, -1):
        own, later = layers[k], layers[k + 1]
        for n in range(len(own)):
            own[n] = later[n]
        record = 0.0
        for a in range(1, min(means.shape[1], len(own))):
            net = means[k, a] - cost * a
            if net > record:  # otherwise fewer plays do as well
                record, shifted = net, own[a:]
                for n in range(len(shifted)):
                    offer = later[n] + net
                    shifted[n] = offer if offer > shifted[n] else shifted[n]


@jit(fast=True, inline=False)
def best_on_curves(
    means: Floats, layers: Floats, plays: int, cost: float, best: Ints, first_arms_win: bool
) -> None:
    """Read the best action from the layers. Of equal ones, either end may get the most plays."""
    left = min(plays, layers.shape[1] - 1)
    for k in range(len(best)):
        best[k], most, record = 0, layers[k + 1, left], 0.0
        for a in range(1, min(left + 1, means.shape[1])):
            net = means[k, a] - cost * a
            offer = layers[k + 1, left - a] + net
            if net > record and (offer > most or (first_arms_win and offer == most)):
                best[k], most = a, offer
            record = max(record, net)
        left -= best[k]


@jit(fast=True)
def _solve(task: int, given: Any) -> int:
    capacity, utility, order, means, layers, plays, cost, best = given
    if len(means):
        fill_layers(means, cost, len(means) - 1, layers)
        best_on_curves(means, layers, plays, cost, best, True)
    else:
        best_on_capacities(capacity, utility, order, plays, cost, best)
    return 0


_SOLVE, NO_TABLE = Program(_solve), np.empty((0, 0))


def solve(capacity: Ints, utility: Floats, means: Floats, budget: int, cost: float) -> Ints:
    """For Python: the best action of up to `budget` plays, on `means` unless that is empty."""
    best = np.zeros(len(means) or len(capacity), np.int64)
    layers = np.zeros((len(means) + 1, budget + 1)) if len(means) else NO_TABLE
    order = np.argsort(-utility, kind="stable")
    Binding(_SOLVE, (capacity, utility, order, means, layers, budget, cost, best)).run(0, 0)
    return best
