"""`selfish-ucb` is our baseline for players who cannot talk to each other."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, Problem, jit
from capbench_policies.arrays import Floats, Ints

_UNTRIED_INDEX = 1e100  # It puts an arm that was never played ahead of all others.
_LEAST_SIGMA = 1e-3  # Without noise the indices would have no random part.


class State(NamedTuple):
    """This is what one player has seen of each arm."""

    rng: np.random.Generator
    reward_sum: Floats
    samples: Floats
    plays: int
    width: float  # c·σ


@jit(fast=True)
def select(state: State, action: Ints) -> None:
    """Give all plays to the arm with the highest upper confidence bound."""
    t = state.samples.sum() + 1
    log_t = math.log(t)
    best_arm = 0
    best_index = -math.inf
    for arm in range(len(action)):
        # Without a random part, identical players would pick the same arm for ever.
        tie_breaker = state.rng.random()
        samples = state.samples[arm]
        if samples:
            index = state.reward_sum[arm] / samples + state.width * math.sqrt(2 * log_t / samples)
            index += state.width * tie_breaker / t
        else:
            index = _UNTRIED_INDEX * (1 + tie_breaker)
        if index > best_index:
            best_arm = arm
            best_index = index
    action[best_arm] = state.plays


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    """Add the reward of each arm that was played."""
    for arm in range(len(action)):
        if action[arm]:
            state.reward_sum[arm] += reward[arm]
            state.samples[arm] += 1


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
        self.state = State(
            rng=rng,
            reward_sum=np.zeros(problem.arms),
            samples=np.zeros(problem.arms),
            plays=problem.plays,
            width=c * max(problem.sigma, _LEAST_SIGMA),
        )
