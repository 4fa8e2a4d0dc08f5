"""`priority-ucb` is our baseline for groups of plays with weights, such as priority classes.

Let F(n) be what an arm's first n plays earn at a weight of 1. An arm serves the groups by falling
weight, so adding up their rewards in that order measures F wherever a group ends. The policy keeps
an upper confidence bound on each F(n). It places the plays one by one, by falling weight, each on
the arm whose bound then rises most.
"""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, NotApplicable, Problem, jit
from capbench_policies.arrays import Floats, Ints

_UNMEASURED = 1e100  # This bounds what one play earns where nothing has been measured.
_LARGEST_TABLE = 10**6  # The most that arms × plays may be.


class State(NamedTuple):
    """This is what has been measured of F. Its tables are indexed by arm, then by n."""

    group_plays: Ints
    group_weights: Floats
    group_order: Ints  # The groups by falling weight.
    measured_sum: Floats  # The table of the sums of all measurements of F(n).
    samples: Floats  # The table of their numbers.
    upper: Floats  # The table of the upper confidence bounds on F(n).
    placed_plays: Ints  # The plays that `select` has given each arm so far.
    rounds: Ints  # Its one element counts the rounds played.
    width: float  # c·σ


@jit(fast=True)
def _refresh_bounds(state: State, arm: int, log_t: float) -> None:
    """Work out the upper bounds on an arm's F. Each measurement bounds it at other plays too."""
    upper = state.upper[arm]

    # F(n)/n never rises, so a bound on it holds for every larger n.
    per_play = _UNMEASURED
    for n in range(1, len(upper)):
        samples = state.samples[arm, n]
        if samples:
            mean = state.measured_sum[arm, n] / samples
            bonus = state.width * math.sqrt(2 * log_t / samples)
            per_play = min(per_play, (mean + bonus) / n)
        # The root makes further plays gain less, which spreads them over the unmeasured arms.
        upper[n] = per_play * (math.sqrt(n) if per_play == _UNMEASURED else n)

    # F(n) never falls, so a bound on it holds for every smaller n.
    for n in range(len(upper) - 2, 0, -1):
        upper[n] = min(upper[n], upper[n + 1])


@jit(fast=True)
def _best_arm(upper: Floats, placed_plays: Ints) -> int:
    """Return the arm whose bound rises most with one more play."""
    best_arm = 0
    best_rise = -math.inf
    for arm in range(len(placed_plays)):
        rise = upper[arm, placed_plays[arm] + 1] - upper[arm, placed_plays[arm]]
        if rise > best_rise:
            best_arm = arm
            best_rise = rise
    return best_arm


@jit(fast=True)
def select(state: State, action: Ints) -> None:
    """Place the plays of each group, by falling weight."""
    log_t = math.log(state.rounds[0] + 2)
    for arm in range(len(state.placed_plays)):
        _refresh_bounds(state, arm, log_t)
        state.placed_plays[arm] = 0
    for group in state.group_order:
        for _ in range(state.group_plays[group]):
            arm = _best_arm(state.upper, state.placed_plays)
            action[group, arm] += 1
            state.placed_plays[arm] += 1


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    """Measure each arm's F wherever one of its groups ends."""
    state.rounds[0] += 1
    for arm in range(action.shape[1]):
        plays = 0
        earned = 0.0
        for group in state.group_order:
            plays += action[group, arm]
            earned += reward[group, arm] / state.group_weights[group]
            if action[group, arm] and plays < state.samples.shape[1]:
                state.measured_sum[arm, plays] += earned
                state.samples[arm, plays] += 1


class PriorityUcb(CompiledPolicy):
    """UCB for classes of plays with weights (ours): the weightiest get the best places.

    It takes the weights from ``problem.extra["weights"]``. It does not weigh the cost of moving.

    Args:
        c: the width of its confidence bounds, in units of σ.
    """

    kernels = Kernels(select=select, update=update)
    ranges: ClassVar = {"c": {"loguniform": [0.1, 10]}}
    grouped = True
    is_cheap_to_make = True

    def __init__(self, problem: Problem, rng: np.random.Generator, *, c: float = 1.0) -> None:
        super().__init__(problem, rng)
        if not 0 <= c < math.inf:
            raise InputError(f"c must be a finite number, at least 0, not {c}")
        weights = np.array(problem.extra.get("weights", ()), np.float64)
        if problem.groups is None or weights.shape != problem.shape[:1] or min(weights) <= 0:
            raise NotApplicable("needs groups of plays, with weights above 0")
        if problem.arms * problem.plays > _LARGEST_TABLE:
            raise NotApplicable(f"needs arms × plays to be at most {_LARGEST_TABLE:,}")
        table_shape = (problem.arms, problem.plays + 1)
        self.state = State(
            group_plays=np.array(problem.groups),
            group_weights=weights,
            group_order=np.argsort(-weights, kind="stable"),
            measured_sum=np.zeros(table_shape),
            samples=np.zeros(table_shape),
            upper=np.zeros(table_shape),
            placed_plays=np.zeros(problem.arms, np.int64),
            rounds=np.zeros(1, np.int64),
            width=c * problem.sigma,
        )
