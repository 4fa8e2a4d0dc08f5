"""`priority-ucb`: our baseline for classes of plays with weights.

Let F(n) be what an arm's first n plays earn at a weight of 1. Adding up the rewards of the classes
from the weightiest down measures F wherever a class ends. The policy keeps an upper confidence
bound on each F(n), and gives each play, weightiest first, to the arm whose bound then rises most.
"""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, NotApplicable, Problem, jit
from capbench_policies.arrays import Floats, Ints

_UNKNOWN = 1e100  # a bound on one play of an arm that was never measured
_MOST_VALUES = 10**6  # arms × plays


class State(NamedTuple):
    groups: Ints
    weights: Floats
    order: Ints  # the classes by falling weight
    total: Floats  # by arm and plays, the measurements of F
    samples: Floats
    upper: Floats
    placed: Ints
    rounds: Ints
    width: float


@jit(fast=True)
def _bound(state: State, k: int, log_t: float) -> None:
    """F never falls, and F(n)/n never rises. So each measurement bounds it at other plays too."""
    upper, each = state.upper[k], _UNKNOWN
    for n in range(1, len(upper)):
        if state.samples[k, n]:
            bonus = state.width * math.sqrt(2 * log_t / state.samples[k, n])
            each = min(each, (state.total[k, n] / state.samples[k, n] + bonus) / n)
        upper[n] = each * (math.sqrt(n) if each == _UNKNOWN else n)
    for n in range(len(upper) - 2, 0, -1):
        upper[n] = min(upper[n], upper[n + 1])


@jit(fast=True)
def select(state: State, action: Ints) -> None:
    upper, placed = state.upper, state.placed
    for k in range(len(placed)):
        _bound(state, k, math.log(state.rounds[0] + 2))
        placed[k] = 0
    for g in state.order:
        for _ in range(state.groups[g]):
            best, most = 0, -math.inf
            for k in range(len(placed)):
                rise = upper[k, placed[k] + 1] - upper[k, placed[k]]
                if rise > most:
                    best, most = k, rise
            action[g, best] += 1
            placed[best] += 1


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    state.rounds[0] += 1
    for k in range(action.shape[1]):
        plays, earned = 0, 0.0
        for g in state.order:
            plays, earned = plays + action[g, k], earned + reward[g, k] / state.weights[g]
            if action[g, k] and plays < state.total.shape[1]:
                state.total[k, plays] += earned
                state.samples[k, plays] += 1


class PriorityUcb(CompiledPolicy):
    """UCB for classes of plays with weights (ours): the weightiest get the best places.

    It takes the weights from ``problem.extra["weights"]``. It does not weigh the cost of moving.

    Args:
        c: the width of its confidence bounds, in units of σ.
    """

    kernels = Kernels(select=select, update=update)
    ranges: ClassVar = {"c": {"loguniform": [0.1, 10]}}
    grouped = is_cheap_to_make = True

    def __init__(self, problem: Problem, rng: np.random.Generator, *, c: float = 1.0) -> None:
        super().__init__(problem, rng)
        if not 0 <= c < math.inf:
            raise InputError(f"c must be a finite number, at least 0, not {c}")
        weights = np.array(problem.extra.get("weights", ()), np.float64)
        if problem.groups is None or weights.shape != problem.shape[:1] or min(weights) <= 0:
            raise NotApplicable("needs groups of plays, with weights above 0")
        if problem.arms * problem.plays > _MOST_VALUES:
            raise NotApplicable(f"needs arms × plays to be at most {_MOST_VALUES:,}")
        total, samples, upper = np.zeros((3, problem.arms, problem.plays + 1))
        placed, rounds = np.zeros(problem.arms, np.int64), np.zeros(1, np.int64)
        classes = np.array(problem.groups), weights, np.argsort(-weights, kind="stable")
        self.state = State(*classes, total, samples, upper, placed, rounds, c * problem.sigma)
