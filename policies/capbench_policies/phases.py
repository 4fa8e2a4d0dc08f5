"""One allocation for each phase of a world that changes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, Problem, jit
from capbench_policies.arrays import Floats, Ints
from capbench_policies.fixed import Fixed


class State(NamedTuple):
    starts: Ints
    allocations: Ints
    rounds: Ints  # one value


@jit(fast=True)
def select(state: State, action: Ints) -> bool:
    phase = len(state.starts) - 1
    while state.starts[phase] > state.rounds[0] + 1:
        phase -= 1
    for k in range(len(action)):
        action[k] = state.allocations[phase, k]
    return phase == len(state.starts) - 1


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    state.rounds[0] += 1


class Phases(CompiledPolicy):
    """Plays given allocations from given rounds on: an oracle that is told of every change.

    Args:
        allocations: by the first round of each phase, the plays of each arm. It has no default.
    """

    kernels = Kernels(select=select, update=update)
    is_cheap_to_make = True

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        allocations: Mapping[int, Sequence[int]],
    ) -> None:
        super().__init__(problem, rng)
        if min(starts := sorted(allocations), default=0) != 1:
            raise InputError("allocations must begin at round 1, as in {1: [4, 2], 200: [0, 6]}")
        rows = [Fixed(problem, rng, allocation=allocations[t]).state.allocation for t in starts]
        self.state = State(np.array(starts, np.int64), np.array(rows), np.zeros(1, np.int64))
