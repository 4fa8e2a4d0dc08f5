"""Sweeps: each arm of a set gets a wanted number of plays once, over as many rounds as it takes."""

from typing import NamedTuple

import numpy as np

from capbench import jit
from capbench_policies.arrays import Bools, Ints, clear, fill, sort_falling
from capbench_policies.estimators import Estimates


class Sweep(NamedTuple):
    queue: Ints  # the arms still waiting, by falling μ̂ at the sweep's start
    wanted: Ints  # by arm
    waiting: Ints  # one value: the length of the queue


def new_sweep(arms: int) -> Sweep:
    """A sweep with nobody waiting."""
    return Sweep(np.zeros(arms, np.int64), np.zeros(arms, np.int64), np.zeros(1, np.int64))


@jit(fast=True)
def begin(sweep: Sweep, e: Estimates, over: Bools, united: bool) -> None:
    """Start a sweep over some arms: a UE sweep wants their upper bounds, an IE sweep one play."""
    sort_falling(e.order, e.unit_utility)
    waiting = 0
    for k in e.order:
        if over[k]:
            sweep.queue[waiting] = k
            sweep.wanted[k] = e.upper[k] if united else 1
            waiting += 1
    sweep.waiting[0] = waiting


@jit(fast=True)
def serve(sweep: Sweep, e: Estimates, candidates: Bools, action: Ints) -> None:
    """Serve each waiting arm that fits. The other `candidates` share the rest by fill(μ̂, lower)."""
    clear(action)
    left, waiting = e.plays, 0
    for place in range(sweep.waiting[0]):
        k = sweep.queue[place]
        if sweep.wanted[k] <= left:
            action[k] = sweep.wanted[k]
            left -= action[k]
        else:
            sweep.queue[waiting] = k
            waiting += 1
    sweep.waiting[0] = waiting
    sort_falling(e.order, e.unit_utility)
    fill(e.order, candidates, e.lower, left, action)
