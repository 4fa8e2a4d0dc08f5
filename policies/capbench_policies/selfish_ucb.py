"""`selfish-ucb`: our baseline for players who cannot talk."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, Problem, jit
from capbench_policies.arrays import Floats, Ints


class State(NamedTuple):
    rng: np.random.Generator
    total: Floats  # by arm, the rewards so far
    samples: Floats
    plays: int
    width: float


@jit(fast=True)
def select(state: State, action: Ints) -> None:
    log_t, best, most = math.log(state.samples.sum() + 1), 0, -math.inf
    for k in range(len(action)):
        # Without chance, identical players would pick the same arm for ever.
        luck, samples = state.rng.random(), state.samples[k]
        index = 1e100 * (1 + luck)
        if samples:
            index = state.total[k] / samples + state.width * math.sqrt(2 * log_t / samples)
            index += state.width * luck / (state.samples.sum() + 1)
        if index > most:
            best, most = k, index
    action[best] = state.plays


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    for k in range(len(action)):
        if action[k]:
            state.total[k] += reward[k]
            state.samples[k] += 1


class SelfishUcb(CompiledPolicy):
    """UCB on a player's own reward, blind to the others (ours): all its plays go to one arm.

    Args:
        c: the width of its confidence bounds, in units of σ.
    """

    kernels = Kernels(select=select, update=update)
    ranges: ClassVar = {"c": {"loguniform": [0.1, 10]}}
    is_cheap_to_make = True

    def __init__(self, problem: Problem, rng: np.random.Generator, *, c: float = 2.0) -> None:
        super().__init__(problem, rng)
        if not 0 <= c < math.inf:
            raise InputError(f"c must be a finite number, at least 0, not {c}")
        total, samples = np.zeros((2, problem.arms))
        self.state = State(rng, total, samples, problem.plays, c * max(problem.sigma, 1e-3))
