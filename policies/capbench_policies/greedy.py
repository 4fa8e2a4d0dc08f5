"""The baselines of Wang, Xie and Lui all start from the greedy action.

It visits the arms by falling μ̂, and gives each its lower bound until the N plays run out.
"""

from capbench import jit
from capbench_policies.arrays import Bools, Ints, clear, fill, sort_falling
from capbench_policies.estimators import Estimates


@jit(fast=True)
def play_greedily(estimates: Estimates, among: Bools, action: Ints, unresolved: Bools) -> int:
    """Write the greedy action over the arms marked in `among`, and return its marginal arm.

    The marginal arm is the last one that gets plays. `unresolved` is set to mark the arms whose
    capacity is still worth learning: the open arms that get plays. The marginal arm is not one of
    them if the plays run out, because a larger capacity would bring it no more.
    """
    sort_falling(estimates.order, estimates.unit_utility)
    clear(action)
    filled = fill(estimates.order, among, estimates.lower, estimates.plays, action)
    for arm in range(len(action)):
        unresolved[arm] = action[arm] > 0 and estimates.lower[arm] < estimates.upper[arm]
    if filled.plays_left == 0:
        unresolved[filled.last_arm] = False
    return filled.last_arm


@jit(fast=True)
def is_greedy_action_final(estimates: Estimates, among: Bools) -> bool:
    """Return whether the capacities of the arms in `among` are all known, and fit into N plays.

    Each of those arms then gets its capacity, in whatever order they are visited.
    """
    plays_needed = 0
    for arm in range(len(among)):
        if among[arm]:
            if estimates.lower[arm] < estimates.upper[arm]:
                return False
            plays_needed += estimates.lower[arm]
    return plays_needed <= estimates.plays
