"""Arms given as curves: their mean rewards, their best action and their fitted capacity."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capbench.common import limits
from capbench.common.values import Floats, Ints, real, whole
from capbench.errors import FieldError
from capbench.worlds import best_action

Curve = tuple[tuple[int, float], ...]
"""Pairs of plays and mean reward, by rising plays."""


class CapacityFit(NamedTuple):
    """The least-squares fit of utility × min(plays, capacity)."""

    capacity: int
    utility: float


def checked_curves(curves: object) -> dict[str, Curve]:
    """Return curves by name, from a mapping of names to ``{plays: mean reward}``."""
    if not isinstance(curves, Mapping) or not curves:
        raise FieldError("curves", "must map each arm's name to its points, as in {a: {1: 40}}")
    if len(curves) > limits.ARMS:
        raise FieldError("curves", f"may have at most {limits.ARMS:,} arms")
    checked = {
        str(name): _checked_curve(f"curves.{name}", points) for name, points in curves.items()
    }
    if len(checked) < len(curves):
        raise FieldError("curves", "has two arms with one name")
    return checked


def _checked_curve(key: str, points: object) -> Curve:
    if not isinstance(points, Mapping):
        raise FieldError(key, "must map plays to mean rewards, as in {1: 40, 4: 81}")
    curve = {whole(key, plays, 0, limits.PLAYS): real(key, mean) for plays, mean in points.items()}
    if curve.pop(0, 0.0) != 0:
        raise FieldError(key, "must give 0 at no plays")
    if not curve:
        raise FieldError(key, "needs a point with at least one play")
    return tuple(sorted(curve.items()))


def fit_capacity(plays: ArrayLike, rewards: ArrayLike) -> CapacityFit:
    """Fit utility × min(plays, capacity) to some points by least squares.

    This is the capacity that a curve counts as in ``plays: {ratio: R}``. It is a whole number from
    1 to the most plays, and the least of those that fit equally well.

    Args:
        plays: the plays of each point, all above 0.
        rewards: the mean reward of each point.

    Returns:
        A named tuple of the ``capacity`` and the ``utility``.
    """
    order = np.argsort(plays)
    x = np.asarray(plays, np.float64)[order]
    y = np.asarray(rewards, np.float64)[order]
    # With a capacity m, the points up to m lie on the rising part, and the others on the flat one.
    # Position n of each array is for n points on the rising part.
    rising_xy = np.append(0, np.cumsum(x * y))
    rising_xx = np.append(0, np.cumsum(x * x))
    flat_y = y.sum() - np.append(0, np.cumsum(y))
    flat_count = len(x) - np.arange(len(x) + 1)

    # The fit explains (rising_xy + m·flat_y)² / (rising_xx + m²·flat_count). Between two points
    # that has one peak, so the best whole m is 1, a point, or next to a peak.
    with np.errstate(all="ignore"):
        peaks = np.nan_to_num(flat_y * rising_xx / (rising_xy * flat_count))[1:]
    candidates = np.concatenate([[1], x, np.floor(peaks), np.ceil(peaks)])
    m = np.unique(np.clip(candidates, 1, x[-1]))
    rising_count = np.searchsorted(x, m, side="right")
    xy = rising_xy[rising_count] + m * flat_y[rising_count]
    xx = rising_xx[rising_count] + m * m * flat_count[rising_count]
    explained = xy * xy / xx
    best = int(np.argmax(explained >= explained.max() * (1 - 1e-14)))
    return CapacityFit(int(m[best]), float(xy[best] / xx[best]))


@lru_cache(maxsize=64)
def fitted(curves: tuple[Curve, ...]) -> tuple[int, ...]:
    """Return each curve's fitted capacity."""
    capacities = []
    for curve in curves:
        plays, rewards = zip(*curve, strict=True)
        capacities.append(fit_capacity(plays, rewards).capacity)
    return tuple(capacities)


def check_size(reach: list[int], plays: int) -> None:
    """Refuse curves whose best action would take too long or too much memory to find.

    `reach` has the plays beyond which each curve is flat.
    """
    budget = min(plays, sum(reach))
    if budget * sum(reach) > limits.CURVE_WORK or budget * len(reach) > limits.CURVE_VALUES:
        raise FieldError(
            "curves",
            f"{len(reach):,} curves with {plays:,} plays are too many to find the best action; "
            "count plays in larger units",
        )


class Solved(NamedTuple):
    """The mean reward by arm and plays, which is flat past its last column, and the best action."""

    means: Floats
    best_action: Ints


@lru_cache(maxsize=8)
def solve(curves: tuple[Curve, ...], plays: int, cost: float) -> Solved:
    """Tabulate some curves, and find their best action."""
    tables = [np.array([(0, 0.0), *curve]) for curve in curves]  # of plays and mean reward
    reach = [min(plays, int(table[-1, 0])) for table in tables]
    every_plays = np.arange(max(reach) + 1)
    means = np.array([np.interp(every_plays, table[:, 0], table[:, 1]) for table in tables])
    no_capacity = np.empty(0, np.int64)
    no_utility = np.empty(0)
    best = best_action.solve(no_capacity, no_utility, means, min(plays, sum(reach)), cost)
    return Solved(means, best)
