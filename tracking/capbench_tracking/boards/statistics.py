"""Intervals, paired tests and ranks. Nothing here is random."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

LEVEL = 0.05
ROUNDING = 1e-12  # relative: two sums of the same regrets in another order are no difference


def half_width(values: Floats) -> Floats:
    """Half of Student's 95% interval for the mean over the first axis. NaN for one value."""
    count = len(values)
    if count < 2:
        return np.full(values.shape[1:], np.nan)
    error = values.std(axis=0, ddof=1) / np.sqrt(count)
    return np.asarray(special.stdtrit(count - 1, 1 - LEVEL / 2) * error)


def differences(first: Floats, second: Floats) -> Floats:
    """`first - second`, with rounding error counted as no difference."""
    difference = first - second
    return np.where(np.abs(difference) <= ROUNDING * np.abs(first), 0.0, difference)


def p_values(difference: Floats) -> Floats:
    """The two-sided paired t-test of each row of differences. One seed can show nothing."""
    count = difference.shape[-1]
    if count < 2:
        return np.ones(difference.shape[:-1])
    mean = np.abs(difference.mean(axis=-1))
    error = difference.std(axis=-1, ddof=1) / np.sqrt(count)
    with np.errstate(all="ignore"):
        return np.where(mean == 0, 1.0, 2 * special.stdtr(count - 1, -mean / error))


def holm(p: Floats) -> Floats:
    """Holm's adjusted p-values."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1.0)


def ranks(regrets: Floats) -> list[int]:
    """The rank of each row of values by seed, of which less is better.

    Going down by mean, an entry shares the rank of its group's leader unless the paired test
    separates the two; then it leads a new group. The correction is over all pairs, because the
    same data chose the leaders.
    """
    count = len(regrets)
    order = np.argsort(regrets.mean(axis=1), kind="stable")
    by_mean = regrets[order]
    separated = np.zeros((count, count), bool)
    if count > 1:
        p = [p_values(differences(by_mean[i + 1 :], by_mean[i])) for i in range(count - 1)]
        separated[np.triu_indices(count, 1)] = holm(np.concatenate(p)) <= LEVEL
    found, leader = [0] * count, 0
    for place, entry in enumerate(order):
        if separated[leader, place]:
            leader = place
        found[entry] = leader + 1
    return found


def censored_median(rounds: Floats) -> float | None:
    """The median of rounds in which NaN is "later than the horizon". None if it is that late."""
    median = float(np.median(np.where(np.isnan(rounds), np.inf, rounds)))
    return median if np.isfinite(median) else None


def median_interval(rounds: Floats) -> tuple[float | None, float | None]:
    """A 95% interval for such a median, from order statistics. It needs six values.

    An end is None where it is later than the horizon.
    """
    count = len(rounds)
    outside = int(np.searchsorted(special.bdtr(np.arange(count), count, 0.5), LEVEL / 2, "right"))
    if not outside:
        return None, None
    low, high = np.sort(rounds)[[outside - 1, count - outside]]
    return (None if np.isnan(low) else float(low)), (None if np.isnan(high) else float(high))
