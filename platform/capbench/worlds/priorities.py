"""`priorities`: classes of plays, of which an arm serves the weightier first."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import capbench
from capbench.worlds.variants import Floats, Ints, check_table_size, drawn_arms


class State(NamedTuple):
    rng: np.random.Generator
    weights: Floats
    order: Ints  # the classes by falling weight
    utility: Floats
    least: Ints  # each arm's least capacity
    most: Ints
    expected: Floats  # by arm and plays, what they earn at a weight of 1
    last: Ints  # the action before; -1 in the first round
    sigma: float
    price: float
    best_value: float


@capbench.jit(fast=True)
def step(state: State, action: Ints, reward: Floats) -> tuple[float, float]:
    value, width = 0.0, state.expected.shape[1] - 1
    for k in range(action.shape[1]):
        choices = state.most[k] - state.least[k] + 1
        capacity, ahead = state.least[k] + int(state.rng.random() * choices), 0
        for g in state.order:
            noise, until = state.sigma * state.rng.standard_normal(), ahead + action[g, k]
            if action[g, k]:
                served = min(until, capacity) - min(ahead, capacity)
                reward[g, k] = state.weights[g] * (served * state.utility[k] + noise)
                earned = state.expected[k, min(until, width)] - state.expected[k, min(ahead, width)]
                value += state.weights[g] * earned
            ahead = until
    for g in range(len(action)):
        is_first, added, removed = state.last[g, 0] < 0, 0, 0
        for k in range(action.shape[1]):
            added += max(action[g, k] - state.last[g, k], 0)
            removed += max(state.last[g, k] - action[g, k], 0)
            state.last[g, k] = action[g, k]
        value -= 0 if is_first else state.price * max(added, removed)
    return value, state.best_value


class Priorities(capbench.CompiledEnvironment):
    """Classes of plays with weights. An arm's capacity serves the weightier class first.

    A class earns its weight × (plays served × the arm's utility + noise). The policy is told the
    ``weights`` and the ``price``, in ``problem.extra``.

    Args:
        groups, weights: each class's plays, and its weight.
        capacity, utility: the least and the greatest of an arm.
        spread: in each round a capacity is uniform within this share of its mean.
        price: what it costs to move one play of a class between two rounds.
    """

    kernels = capbench.Kernels(step=step)
    is_cheap_to_make = True

    def __init__(
        self,
        rng: np.random.Generator,
        horizon: int,
        *,
        arms: int = 5,
        groups: Sequence[int] = (4, 4),
        weights: Sequence[float] = (3, 1),
        capacity: tuple[int, int] = (1, 4),
        utility: tuple[float, float] = (0.2, 1),
        sigma: float = 0.2,
        spread: float = 0.0,
        price: float = 0.0,
    ) -> None:
        if len(weights) != len(groups) or not all(0 < weight < math.inf for weight in weights):
            raise capbench.InputError("weights must have a number above 0 for each of the groups")
        if not 0 <= spread <= 1 or min(price, utility[0]) < 0:
            raise capbench.InputError("spread must be from 0 to 1, and price and utility 0 or more")
        sizes, means = drawn_arms(rng, arms, capacity, utility)
        extra, plays = {"weights": list(weights), "price": price}, sum(groups)
        self.problem = capbench.Problem(
            arms=arms, plays=plays, horizon=horizon, sigma=sigma, groups=groups, extra=extra
        )
        keys = "arms × the lesser of the greatest capacity and the plays of all groups"
        check_table_size(keys, arms * min(capacity[1], plays))
        reach = np.floor(spread * sizes + 1e-9).astype(np.int64)
        self.capacity, self.utility = None if reach.any() else sizes, means
        # The j-th play of an arm earns μ·P(capacity ≥ j), which falls with j. So it is best to give
        # the weightiest plays the places that earn most, and never to move them.
        j = np.arange(1, min(plays, (sizes + reach).max()) + 1)[:, None]
        gains = (means * np.clip((sizes + reach + 1 - j) / (2 * reach + 1), 0, 1)).T
        places = np.sort(gains[gains > 0])[::-1][:plays]
        best = float(places @ np.sort(np.repeat(weights, groups))[::-1][: len(places)])
        self.state = State(
            rng=rng,
            weights=np.array(weights, np.float64),
            order=np.argsort(np.negative(weights), kind="stable"),
            utility=means,
            least=sizes - reach,
            most=sizes + reach,
            expected=np.ascontiguousarray(np.pad(gains.cumsum(axis=1), [(0, 0), (1, 0)])),
            last=np.full(self.problem.shape, -1, np.int64),
            sigma=float(sigma),
            price=float(price),
            best_value=best,
        )
