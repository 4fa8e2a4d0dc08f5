"""Confidence bounds on capacities: the paper's estimator (`tight`) and the older one (`wang`).

Numbers in brackets are equations of "Multi-play Multi-armed Bandits with Scarce Shareable Arm
Capacities". An individual exploration (IE) plays an arm within its lower bound and measures μ; a
united exploration (UE) plays at least its upper bound and measures v = m·μ.
"""

import math
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from capbench import InputError, Problem, jit
from capbench_policies.arrays import Bools, Floats, Ints, clear, copy_bounds, fill, sort_falling

Estimator = Literal["tight", "wang"]

# What `capbench tune` searches. The estimator stays: it tells the paper's policy from the others.
DELTA_RANGE = {"delta": {"loguniform": [1e-4, 0.5]}}

_SLACK = 1e-9  # relative; rounding must not cost a capacity
_TABULATED = 4096

# Columns of `Estimates.sums`.
_IE_REWARD, _IE_PLAYS, _UE_REWARD, _V, _IE_WIDTH, _UE_WIDTH = range(6)


class Estimates(NamedTuple):
    """What the samples so far say about each arm."""

    lower: Ints
    upper: Ints
    ies: Ints  # τ
    ues: Ints  # ι
    unit_utility: Floats  # μ̂ (6); +∞ while τ = 0
    sums: Floats
    order: Ints  # the arms by falling μ̂, as of the last sort
    rounds: Ints  # one value: the rounds played
    phi: Floats
    plays: int
    sigma: float
    delta: float
    tight: bool
    scarce: bool
    per_play: bool


@jit(fast=True)
def phi(n: int, delta: float) -> float:
    """φ(n) = sqrt((1 + 1/n) · 2 · ln(2·sqrt(n + 1) / δ) / n)."""
    return math.sqrt((1 + 1 / n) * 2 * math.log(2 * math.sqrt(n + 1) / delta) / n)


@lru_cache(maxsize=32)
def _phi_table(delta: float) -> Floats:
    plain = phi.py_func  # type: ignore[attr-defined]
    return np.array([math.inf] + [plain(n, delta) for n in range(1, _TABULATED)])


def new_estimates(problem: Problem, estimator: Estimator, delta: float | None) -> Estimates:
    """The state before any sample. `delta` defaults to min(2/T, ½)."""
    if estimator not in ("tight", "wang"):
        raise InputError(f"estimator must be 'tight' or 'wang', not {estimator!r}")
    delta = min(2 / problem.horizon, 0.5) if delta is None else float(delta)
    if not 0 < delta <= 0.5:
        raise InputError(f"delta must be above 0 and at most 0.5, not {delta}")
    arms = problem.arms
    lower, upper, ies, ues = np.zeros((4, arms), np.int64)
    lower.fill(1)
    upper.fill(problem.plays - arms + 1 if problem.scarce else problem.plays)
    return Estimates(
        lower=lower,
        upper=upper,
        ies=ies,
        ues=ues,
        unit_utility=np.full(arms, np.inf),
        sums=np.zeros((arms, 6)),
        order=np.arange(arms, dtype=np.int64),
        rounds=np.zeros(1, np.int64),
        phi=_phi_table(delta),
        plays=problem.plays,
        sigma=problem.sigma,
        delta=delta,
        tight=estimator == "tight",
        scarce=problem.scarce,
        per_play=problem.reward == "per-play",
    )


@jit(fast=True)
def add_samples(e: Estimates, action: Ints, reward: Floats, covered: int) -> None:
    """Take in a round's IEs and UEs. The arm `covered` (-1 for none) counts as a UE regardless."""
    e.rounds[0] += 1
    for k in range(len(action)):
        if 1 <= action[k] <= e.lower[k] and k != covered:
            e.ies[k] += 1
            e.sums[k, _IE_REWARD] += reward[k] / action[k] if e.per_play else reward[k]
            e.sums[k, _IE_PLAYS] += 1 if e.per_play else action[k]
            e.unit_utility[k] = e.sums[k, _IE_REWARD] / e.sums[k, _IE_PLAYS]
            if e.lower[k] < e.upper[k]:
                n = e.ies[k]
                width = e.sigma * (e.phi[n] if n < _TABULATED else phi(n, e.delta))
                e.sums[k, _IE_WIDTH] = width * n / e.sums[k, _IE_PLAYS] if e.tight else width
        elif action[k] >= e.upper[k] or k == covered:
            e.ues[k] += 1
            n = e.ues[k]
            e.sums[k, _UE_REWARD] += reward[k]
            e.sums[k, _V] = e.sums[k, _UE_REWARD] / n  # (7)
            e.sums[k, _UE_WIDTH] = e.sigma * (e.phi[n] if n < _TABULATED else phi(n, e.delta))


@jit(fast=True)
def refresh(e: Estimates) -> None:
    """Narrow the bounds of each open arm, by (10) and (11).

    New bounds are intersected with the old, which keeps them monotone and uncrossed, and a lower
    bound never takes plays that the other arms' lower bounds need, which keeps actions legal.
    """
    spare = e.plays - e.lower.sum()
    for k in range(len(e.lower)):
        lower, upper = e.lower[k], e.upper[k]
        if lower == upper or e.ies[k] == 0 or e.ues[k] == 0:
            continue
        mu, v = e.unit_utility[k], e.sums[k, _V]
        w_mu, w_v = e.sums[k, _IE_WIDTH], e.sums[k, _UE_WIDTH]
        if not e.tight:
            w_mu, w_v = w_mu + w_v, 0.0
        # Few rounds move a bound, and this tells so without a division.
        may_rise = (mu + w_mu > 0) & (v - w_v >= lower * (mu + w_mu))
        may_fall = (mu - w_mu > 0) & (v + w_v <= upper * (mu - w_mu))
        if not may_rise | may_fall:
            continue
        if may_rise:
            least = (v - w_v) / (mu + w_mu) * (1 - _SLACK)
            if least > lower:
                room = lower + spare if e.scarce else e.plays
                e.lower[k] = math.ceil(min(least, upper, room))
                spare -= e.lower[k] - lower
        if may_fall:
            most = (v + w_v) / (mu - w_mu) * (1 + _SLACK)
            if most < upper:
                e.upper[k] = math.floor(max(most, e.lower[k]))
    if e.tight and e.scarce:
        for k in range(len(e.lower)):
            e.upper[k] = min(e.upper[k], e.lower[k] + spare)


@jit(fast=True)
def greedy(e: Estimates, among: Bools, action: Ints, unresolved: Bools) -> int:
    """Write g = fill(μ̂, lower) over `among`, and return L, the last arm that it gives plays to.

    `unresolved` becomes Y: the open arms that g plays, less L if g uses all N plays.
    """
    sort_falling(e.order, e.unit_utility)
    clear(action)
    left, last = fill(e.order, among, e.lower, e.plays, action)
    for k in range(len(action)):
        unresolved[k] = action[k] > 0 and e.lower[k] < e.upper[k]
    if left == 0:
        unresolved[last] = False
    return last


@jit(fast=True)
def all_resolved(e: Estimates, among: Bools) -> bool:
    """Whether every arm of `among` is closed and all fit: no order of them can change a fill."""
    needed = 0
    for k in range(len(among)):
        if among[k]:
            if e.lower[k] < e.upper[k]:
                return False
            needed += e.lower[k]
    return needed <= e.plays


@jit(fast=True)
def update(state: Any, action: Ints, reward: Floats) -> None:
    """The kernel `update`, for a state that has `estimates`."""
    add_samples(state.estimates, action, reward, -1)
    refresh(state.estimates)


@jit(fast=True)
def bounds(state: Any, lower: Ints, upper: Ints) -> None:
    """The kernel `bounds`, likewise."""
    copy_bounds(state.estimates, lower, upper)
