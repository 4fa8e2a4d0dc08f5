"""Concurrency limiters: `aimd` from Vector, and `vegas` and `gradient2` from Netflix.

Each keeps a limit for every arm from its latency. In a closed loop that is plays / reward, by
Little's law, and a reward of 0 or less stands for failed requests. Behind a proxy they take its
report instead. One round is one sample, where their sources take one from each request.

Each limit starts at the even split. If the limits add up to more than the demand, they are scaled
down. The defaults are their sources'.
"""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, Problem, jit, scale_down
from capbench_policies.adaptive.guard import demand_in, reported
from capbench_policies.arrays import Floats, Ints, Records

_AIMD, _VEGAS, _GRADIENT2 = range(3)
_FIRST_LIMIT = 20  # behind a proxy, as in Netflix's. An even split would be no limit
_WARM_UP = 10  # samples of which `gradient2` takes the plain mean

ARM = np.dtype([(name, "f8") for name in ("limit", "latency", "variance", "samples", "patience")])


class State(NamedTuple):
    """An arm's `latency` is a running mean; for `vegas` it is the least since it last forgot."""

    arms: Records
    demand: Ints
    has_proxy: Ints  # one value
    rule: int
    constants: tuple[float, float, float, float]
    plays: int
    rng: np.random.Generator


@jit(fast=True)
def _aimd(state: State, arm: Any, plays: int, latency: float) -> None:
    weight, deviations, decrease, _ = state.constants
    failed = latency == math.inf
    if failed or arm.samples:
        if not failed and plays >= arm.limit and latency <= arm.latency:
            arm.limit += 1
        elif latency >= arm.latency + deviations * math.sqrt(arm.variance):
            arm.limit = math.floor(decrease * arm.limit)
    if not failed:
        gap = latency - arm.latency
        if arm.samples:
            arm.variance = (1 - weight) * (arm.variance + weight * gap**2)
        arm.latency += weight * gap if arm.samples else gap
        arm.samples += 1


@jit(fast=True)
def _vegas(state: State, arm: Any, plays: int, latency: float) -> None:
    alpha, beta, forget, _ = state.constants
    unit = max(1, math.floor(math.log10(arm.limit)))
    arm.samples += 1
    if latency == math.inf:
        arm.limit -= unit
    elif arm.samples >= arm.patience * forget * arm.limit:  # also the first sample
        arm.latency, arm.samples, arm.patience = latency, 0.0, 0.5 + state.rng.random() / 2
    elif latency < arm.latency:
        arm.latency = latency
    elif 2 * plays >= arm.limit:
        queue = math.ceil(arm.limit * (1 - arm.latency / latency))
        if queue <= unit:
            arm.limit += beta * unit
        elif queue < alpha * unit:
            arm.limit += unit
        elif queue > beta * unit:
            arm.limit -= unit


@jit(fast=True)
def _gradient2(state: State, arm: Any, plays: int, latency: float) -> None:
    tolerance, smoothing, queue, window = state.constants
    if latency < math.inf:
        arm.samples += 1
        weight = 1 / arm.samples if arm.samples <= _WARM_UP else 2 / (window + 1)
        arm.latency += weight * (latency - arm.latency)
    gradient = min(max(tolerance * arm.latency / latency, 0.5), 1.0)
    if arm.latency > 2 * latency:
        arm.latency *= 0.95
    if 2 * plays >= arm.limit:
        arm.limit += smoothing * (gradient * arm.limit + queue - arm.limit)


@jit(fast=True)
def select(state: State, action: Ints) -> bool:
    """If the limits pass the demand they are scaled down, but no arm is left without a play."""
    first = 1 if state.demand[0] >= len(action) else 0
    for k in range(len(action)):
        action[k] = int(state.arms[k].limit) - first
    scale_down(action, state.demand[0] - first * len(action))
    for k in range(len(action)):
        action[k] += first
    return False


@jit(fast=True)
def _sample(state: State, k: int, plays: int, latency: float) -> None:
    arm = state.arms[k]
    if state.rule == _AIMD:
        _aimd(state, arm, plays, latency)
    elif state.rule == _VEGAS:
        _vegas(state, arm, plays, latency)
    else:
        _gradient2(state, arm, plays, latency)
    arm.limit = min(max(arm.limit, 1), state.plays)


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    if state.has_proxy[0]:  # then `observe` takes the samples
        return
    for k in range(len(action)):
        if action[k] and not math.isnan(reward[k]):
            _sample(state, k, action[k], action[k] / reward[k] if reward[k] > 0 else math.inf)


@jit(fast=True)
def observe(state: State, info: Any) -> None:
    plays, arms = demand_in(info, state.plays), len(state.arms)
    if plays >= 0:
        state.demand[0] = plays
    in_flight, failures = reported(info, "in_flight", 0, arms), reported(info, "failures", 0, arms)
    if math.inf in (in_flight, failures, reported(info, "latency", 0, arms)):
        return
    for k in range(arms):
        in_flight = reported(info, "in_flight", k, arms)
        latency = reported(info, "latency", k, arms)
        if reported(info, "failures", k, arms) > 0:
            latency = math.inf
        if not state.has_proxy[0]:
            state.arms[k].limit = min(state.arms[k].limit, _FIRST_LIMIT)
        elif latency > 0:
            # They ask for the peak in flight, which is some deviations above the mean.
            _sample(state, k, math.ceil(in_flight + 2 * math.sqrt(in_flight)), latency)
    state.has_proxy[0] = 1


def _within(name: str, value: float, low: float, high: float = 1e9) -> float:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {value}")
    return float(value)


class _Limiter(CompiledPolicy):
    kernels = Kernels(select=select, update=update, observe=observe, takes_nan=True)

    def _begin(self, rule: int, *constants: float) -> None:
        arms, plays = np.zeros(self.problem.arms, ARM), self.problem.plays
        arms["limit"] = max(plays // self.problem.arms, 1)
        padded: Any = (*constants, 0.0)[:4]
        self.state = State(
            arms, np.full(1, plays, np.int64), np.zeros(1, np.int64), rule, padded, plays, self.rng
        )


class Aimd(_Limiter):
    """Vector's adaptive request concurrency: a play more while latency holds, else a tenth less.

    Args:
        weight: of a new latency, in its running mean and deviation.
        deviations: how far above that mean a latency is too high.
        decrease: what then multiplies the limit.
    """

    is_cheap_to_make = True
    ranges: ClassVar = {
        "weight": {"loguniform": [0.003, 0.8]},
        "deviations": {"uniform": [0.1, 5]},
        "decrease": {"uniform": [0.5, 0.99]},
    }

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        weight: float = 0.4,
        deviations: float = 2.5,
        decrease: float = 0.9,
    ) -> None:
        super().__init__(problem, rng)
        self._begin(
            _AIMD,
            _within("weight", weight, 0, 1),
            _within("deviations", deviations, 0),
            _within("decrease", decrease, 0, 1),
        )


class Vegas(_Limiter):
    """Netflix's Vegas limit: keeps the queue, estimated from the least latency, between two sizes.

    Args:
        alpha, beta: those sizes, in units of max(1, ⌊log₁₀ limit⌋).
        forget: the least latency is forgotten after up to this many samples for each play.
    """

    is_cheap_to_make = True
    ranges: ClassVar = {
        "alpha": {"integers": [1, 20]},
        "beta": {"integers": [1, 30]},
        "forget": {"loguniform": [1, 3000]},
    }

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        alpha: int = 3,
        beta: int = 6,
        forget: float = 30.0,
    ) -> None:
        super().__init__(problem, rng)
        self._begin(
            _VEGAS,
            _within("alpha", alpha, 0),
            _within("beta", beta, 0),
            _within("forget", forget, 0),
        )


class Gradient2(_Limiter):
    """Netflix's Gradient2 limit: shrinks as far as latency is above its long-run mean.

    Args:
        tolerance: the multiple of that mean which is still accepted.
        smoothing: the weight of a new limit.
        queue: the plays that it adds to each new limit.
        window: the samples of the mean.
    """

    is_cheap_to_make = True
    ranges: ClassVar = {
        "tolerance": {"uniform": [1, 3]},
        "smoothing": {"loguniform": [0.02, 1]},
        "queue": {"loguniform": [0.1, 10]},
        "window": {"choice": [20, 100, 600, 3000, 20_000]},
    }

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        tolerance: float = 1.5,
        smoothing: float = 0.2,
        queue: float = 4.0,
        window: int = 600,
    ) -> None:
        super().__init__(problem, rng)
        self._begin(
            _GRADIENT2,
            _within("tolerance", tolerance, 1),
            _within("smoothing", smoothing, 0, 1),
            _within("queue", queue, 0),
            _within("window", window, 1),
        )
