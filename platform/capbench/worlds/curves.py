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
    """Curves by name, from a mapping of names to ``{plays: mean reward}``."""
    if not isinstance(curves, Mapping) or not curves:
        raise FieldError("curves", "must map each arm's name to its points, as in {a: {1: 40}}")
    if len(curves) > limits.ARMS:
        raise FieldError("curves", f"may have at most {limits.ARMS:,} arms")
    checked = {str(name): _checked_curve(f"curves.{name}", c) for name, c in curves.items()}
    if len(checked) < len(curves):
        raise FieldError("curves", "has two arms with one name")
    return checked


def _checked_curve(key: str, points: object) -> Curve:
    if not isinstance(points, Mapping):
        raise FieldError(key, "must map plays to mean rewards, as in {1: 40, 4: 81}")
    curve = {whole(key, a, 0, limits.PLAYS): real(key, mean) for a, mean in points.items()}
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
    a, y = np.asarray(plays, np.float64)[order], np.asarray(rewards, np.float64)[order]
    # Between two points the fit explains (A + m·B)² / (C + m²·D), which peaks at m = BC / AD.
    ay, aa = np.cumsum(a * y), np.cumsum(a * a)
    y_above, above = y.sum() - np.cumsum(y), len(a) - np.arange(1, len(a) + 1)
    with np.errstate(all="ignore"):
        peaks = np.nan_to_num(y_above * aa / (ay * above))
    m = np.unique(np.clip(np.concatenate([[1], a, np.floor(peaks), np.ceil(peaks)]), 1, a[-1]))
    below = np.searchsorted(a, m, side="right")
    xy = np.append(0, ay)[below] + m * np.append(y.sum(), y_above)[below]
    xx = np.append(0, aa)[below] + m * m * (len(a) - below)
    explained = xy * xy / xx
    best = int(np.argmax(explained >= explained.max() * (1 - 1e-14)))
    return CapacityFit(int(m[best]), float(xy[best] / xx[best]))


@lru_cache(maxsize=64)
def fitted(curves: tuple[Curve, ...]) -> tuple[int, ...]:
    """Each curve's fitted capacity."""
    return tuple(fit_capacity(*zip(*curve, strict=True)).capacity for curve in curves)


def check_size(reach: list[int], plays: int) -> None:
    """Refuse curves whose best action would take too long or too much memory to find."""
    budget = min(plays, sum(reach))
    if budget * sum(reach) > limits.CURVE_WORK or budget * len(reach) > limits.CURVE_VALUES:
        raise FieldError(
            "curves",
            f"{len(reach):,} curves with {plays:,} plays are too many to find the best action; "
            "count plays in larger units",
        )


@lru_cache(maxsize=8)
def solve(curves: tuple[Curve, ...], plays: int, cost: float) -> tuple[Floats, Ints]:
    """The mean reward by arm and plays, flat past its last column, and the best action."""
    reach = [min(plays, curve[-1][0]) for curve in curves]
    grid = np.arange(max(reach) + 1)
    means = np.array([np.interp(grid, *np.array([(0, 0.0), *curve]).T) for curve in curves])
    no_arms = np.empty(0, np.int64), np.empty(0)
    return means, best_action.solve(*no_arms, means, min(plays, sum(reach)), cost)
