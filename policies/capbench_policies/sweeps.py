"""A sweep explores each arm of a set once, over as many rounds as that takes.

An individual sweep gives each arm one play. A united sweep gives each arm its upper bound, as that
stood when the sweep began.
"""

from typing import NamedTuple

import numpy as np

from capbench import jit
from capbench_policies.arrays import Bools, Ints, clear, fill, sort_falling
from capbench_policies.estimators import Estimates


class Sweep(NamedTuple):
    """This is the part of a sweep that has yet to be played."""

    queue: Ints  # The arms that are waiting, by falling μ̂ at the sweep's start.
    queue_length: Ints  # Its one element is 0 once the sweep is over.
    wanted_plays: Ints  # By arm.


def new_sweep(arms: int) -> Sweep:
    """Return a sweep in which no arm is waiting."""
    return Sweep(
        queue=np.zeros(arms, np.int64),
        queue_length=np.zeros(1, np.int64),
        wanted_plays=np.zeros(arms, np.int64),
    )


@jit(fast=True)
def begin_sweep(sweep: Sweep, estimates: Estimates, among: Bools, is_united: bool) -> None:
    """Begin a united or an individual sweep over the arms marked in `among`."""
    sort_falling(estimates.order, estimates.unit_utility)
    queue_length = 0
    for arm in estimates.order:
        if among[arm]:
            sweep.queue[queue_length] = arm
            sweep.wanted_plays[arm] = estimates.upper[arm] if is_united else 1
            queue_length += 1
    sweep.queue_length[0] = queue_length


@jit(fast=True)
def play_sweep(sweep: Sweep, estimates: Estimates, candidates: Bools, action: Ints) -> None:
    """Write the next action of a sweep, which serves each waiting arm whose plays still fit.

    The plays that remain go greedily to the other arms marked in `candidates`.
    """
    clear(action)
    plays_left = estimates.plays
    still_waiting = 0
    for place in range(sweep.queue_length[0]):
        arm = sweep.queue[place]
        if sweep.wanted_plays[arm] <= plays_left:
            action[arm] = sweep.wanted_plays[arm]
            plays_left -= action[arm]
        else:
            sweep.queue[still_waiting] = arm
            still_waiting += 1
    sweep.queue_length[0] = still_waiting

    sort_falling(estimates.order, estimates.unit_utility)
    fill(estimates.order, candidates, estimates.lower, plays_left, action)
