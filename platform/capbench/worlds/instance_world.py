"""The paper's world: an `Instance` being played, as an ordinary compiled environment.

A change to any result here must raise `SIMULATOR_VERSION`.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench.common import limits
from capbench.common.values import Floats, Ints, Records
from capbench.compiling.jit import jit
from capbench.contracts.compiled_environment import CompiledEnvironment
from capbench.contracts.environment import TIE
from capbench.contracts.kernels import Kernels
from capbench.worlds import best_action
from capbench.worlds.best_action import NO_TABLE
from capbench.worlds.changes import CHANGE
from capbench.worlds.instance import NOISES, Instance

_NEVER = limits.HORIZON + 2
_GAUSSIAN, _UNIFORM, _STUDENT_T, _BERNOULLI = range(len(NOISES))
_NOW = np.dtype(
    [
        ("round", "i8"),  # the rounds played
        ("due", "i8"),  # the next round in which the arms or the demand may change
        ("cursor", "i8"),  # the next change to make
        ("available", "i8"),  # the plays that demand leaves
        ("best_plays", "i8"),
        ("best_value", "f8"),
    ]
)


class Changing(NamedTuple):
    """What it takes to follow changes. The arrays are empty where they are not needed."""

    changes: Records
    scale: Floats
    # Each arm's capacity, utility and scale before, to tell whether a change changed any.
    was: Floats
    demand: Ints
    demand_every: int
    points: Floats  # each curve's plays and mean rewards, from (0, 0), with the last point repeated
    layers: Floats  # those of the dynamic programme on curves


_STATIC = Changing(
    np.empty(0, CHANGE),
    np.empty(0),
    NO_TABLE,
    np.empty(0, np.int64),
    1,
    np.empty((0, 0, 0)),
    NO_TABLE,
)


class State(NamedTuple):
    """`means` has each curve's mean reward by plays, and is empty for arms with capacities."""

    rng: np.random.Generator
    now: Records
    capacity: Ints
    utility: Floats
    sigma: Floats
    means: Floats
    order: Ints
    best: Ints
    regret_by_arm: Floats
    change_count: Ints
    coming_plays: Ints
    changing: Changing
    plays: int
    cost: float
    noise: int
    per_play: bool


class Info(NamedTuple):
    plays: Ints


@jit(fast=True, inline=False)
def _stretch(means: Floats, points: Floats, scale: float) -> None:
    """Tabulate s·f(a/s)."""
    i = 0
    for a in range(len(means)):
        x = a / scale if scale else 0.0
        while i + 1 < len(points) and points[i + 1, 0] <= x:
            i += 1
        mean = points[i, 1]
        if i + 1 < len(points):
            slope = (points[i + 1, 1] - mean) / (points[i + 1, 0] - points[i, 0])
            mean += slope * (x - points[i, 0])
        means[a] = scale * mean


@jit(fast=True)
def _make_changes(state: State, t: int) -> int:
    """Make those of round t. Gives the last arm that they touch, or -1."""
    now, own = state.now[0], state.changing
    first, last_arm = now["cursor"], -1
    while now["cursor"] < len(own.changes) and own.changes[now["cursor"]]["at"] <= t:
        change = own.changes[now["cursor"]]
        now["cursor"] += 1
        k = change["arm"]
        last_arm = max(last_arm, k)
        if not math.isnan(change["capacity"]):
            state.capacity[k] = change["capacity"]
        if not math.isnan(change["utility"]):
            state.utility[k] = change["utility"]
        if not math.isnan(change["scale"]):
            own.scale[k] = change["scale"]
            _stretch(state.means[k], own.points[k], change["scale"])
    differs = False
    for i in range(first, now["cursor"]):
        k = own.changes[i]["arm"]
        for place, value in enumerate((float(state.capacity[k]), state.utility[k], own.scale[k])):
            differs |= own.was[k, place] != value
            own.was[k, place] = value
    state.change_count[0] += differs
    return last_arm


@jit(fast=True)
def _demand_in(state: State, t: int) -> int:
    own = state.changing
    return (
        own.demand[(t - 1) // own.demand_every % len(own.demand)]
        if len(own.demand)
        else state.plays
    )


@jit(fast=True, inline=False)
def _arrive(state: State, t: int) -> None:
    """Bring the arms, the demand and the best action up to round t, and note when next to."""
    now, own = state.now[0], state.changing
    stale = max(_make_changes(state, t), len(state.best) - 1 if t == 1 else -1)
    now["due"] = own.changes[now["cursor"]]["at"] if now["cursor"] < len(own.changes) else _NEVER
    if len(own.demand):
        now["due"] = min(now["due"], ((t - 1) // own.demand_every + 1) * own.demand_every + 1)
    before, now["available"] = now["available"], _demand_in(state, t)
    if stale < 0 and now["available"] == before:
        return
    if not len(state.means):
        best_action.best_on_capacities(
            state.capacity, state.utility, state.order, now["available"], state.cost, state.best
        )
    elif len(own.layers):  # curves that never change come solved
        best_action.fill_layers(state.means, state.cost, stale, own.layers)
        best_action.best_on_curves(
            state.means, own.layers, now["available"], state.cost, state.best, False
        )
    now["best_value"], now["best_plays"] = 0.0, 0
    for k in range(len(state.best)):
        a = state.best[k]
        now["best_plays"] += a
        mean = state.means[k, a] if len(state.means) else a * state.utility[k]
        now["best_value"] += mean - state.cost * a


@jit(fast=True, inline=False)
def _draw_other_noise(rng: np.random.Generator, noise: int, values: Floats) -> None:
    for k in range(len(values)):
        if noise == _UNIFORM:
            values[k] = rng.uniform(-math.sqrt(3), math.sqrt(3))
        elif noise == _STUDENT_T:
            values[k] = rng.standard_t(3.0) / math.sqrt(3)
        else:
            values[k] = rng.random()


@jit(fast=True)
def step(state: State, action: Ints, reward: Floats) -> tuple[float, float, float]:
    now, means, best, cost = state.now[0], state.means, state.best, state.cost
    now["round"] += 1
    if now["round"] >= now["due"]:
        _arrive(state, now["round"])
    if len(state.changing.demand):
        best_action.scale_down(action, now["available"])
        state.coming_plays[()] = _demand_in(state, now["round"] + 1)

    # Noise with deviation 1 is drawn for every arm, played or not, so all policies meet the same.
    if state.noise == _GAUSSIAN:
        for k in range(len(action)):
            reward[k] = state.rng.standard_normal()
    else:
        _draw_other_noise(state.rng, state.noise, reward)

    # The regret is summed arm by arm: the difference of two large values would lose its digits.
    regret, size, plays = 0.0, 0.0, 0
    for k in range(len(action)):
        a, noise = action[k], reward[k]
        if len(means):
            mean, best_mean = means[k, min(a, means.shape[1] - 1)], means[k, best[k]]
            reward[k], missed = mean + state.sigma[k] * noise, best_mean - mean
            size += abs(best_mean) + abs(mean) if missed else 0.0
        else:
            served, utility = min(a, state.capacity[k]), state.utility[k]
            if state.noise == _BERNOULLI:
                reward[k] = served if noise < utility else 0.0
            elif state.per_play:
                reward[k] = served * (utility + state.sigma[k] * noise)
            else:
                reward[k] = served * utility + state.sigma[k] * noise
            missed = (best[k] - served) * utility
            size += abs(missed)
        if a == 0:
            reward[k] = 0.0
        regret += missed
        plays += a
        state.regret_by_arm[k] = missed + cost * (a - best[k])
    overspent = cost * (plays - now["best_plays"])
    regret += overspent
    regret = regret if regret > TIE * (size + abs(overspent)) else 0.0
    return now["best_value"] - regret, now["best_value"], regret


@jit(fast=True)
def skip(state: State, rounds: int) -> int:
    now = state.now[0]
    skipped: int = min(rounds, now["due"] - 1 - now["round"])
    now["round"] += skipped
    state.coming_plays[()] = _demand_in(state, now["round"] + 1)
    return skipped


def _changing(instance: Instance, capacity: Ints, utility: Floats) -> Changing:
    schedule, scale = instance._schedule, np.ones(instance.arms)
    own = _STATIC._replace(scale=scale, was=np.column_stack([capacity, utility, scale]))
    if schedule is not None:
        own = own._replace(changes=schedule.records)
    if instance.demand is not None:
        demand = np.array(instance.demand["plays"], np.int64)
        own = own._replace(demand=demand, demand_every=instance.demand["every"])
    if instance.curves is None:
        return own
    most = max(map(len, instance._points))
    padded = [[(0, 0), *curve, *curve[-1:] * (most - len(curve))] for curve in instance._points]
    layers = np.zeros((instance.arms + 1, min(instance.plays, sum(instance._reach)) + 1))
    return own._replace(points=np.array(padded, np.float64), layers=layers)


class InstanceWorld(CompiledEnvironment):
    """An instance with one seed's noise."""

    kernels = Kernels(step=step, skip=skip)

    def __init__(self, rng: np.random.Generator, horizon: int, *, instance: Instance) -> None:
        self.problem, arms = instance.problem(horizon), instance.arms
        capacity, best = np.zeros((2, arms), np.int64)
        utility, sigma, self.regret_by_arm = np.zeros((3, arms))
        sigma[:], means = instance.sigma, NO_TABLE
        if instance.capacity is not None:
            capacity[:], utility[:] = instance.capacity, instance.utility
            self.capacity, self.utility = capacity, utility
        elif instance._is_static:
            means, best[:] = instance._solution
        else:  # a copy of its own, with room for the largest scale
            table = instance._solution[0]
            means = table.take(np.arange(max(instance._reach) + 1), axis=1, mode="clip")
        self.best_action, self.changes = best, np.zeros(1, np.int64)
        coming_plays = np.array(instance.demand["plays"][0] if instance.demand else instance.plays)
        if instance.demand is not None:
            self.info = Info(coming_plays)
        self.state = State(
            rng=rng,
            now=np.zeros(1, _NOW),
            capacity=capacity,
            utility=utility,
            sigma=sigma,
            means=means,
            order=(-utility).argsort(kind="stable"),
            best=best,
            regret_by_arm=self.regret_by_arm,
            change_count=self.changes,
            coming_plays=coming_plays,
            changing=_STATIC if instance._is_static else _changing(instance, capacity, utility),
            plays=instance.plays,
            cost=instance.cost,
            noise=NOISES.index(instance.noise),
            per_play=instance.reward == "per-play",
        )
