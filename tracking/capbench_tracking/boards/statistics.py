"""Intervals of means and of medians."""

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


def log_interval(mean: Floats, half: Floats) -> tuple[Floats, Floats]:
    """Student's interval carried to the logarithm of a positive mean, by the delta method.

    It never reaches 0, where the plain one would fall through the floor of a logarithmic axis.
    """
    factor = np.exp(half / np.where(mean > 0, mean, np.inf))
    return mean / factor, mean * factor


def differences(first: Floats, second: Floats) -> Floats:
    """`first - second`, with rounding error counted as no difference."""
    difference = first - second
    return np.where(np.abs(difference) <= ROUNDING * np.abs(first), 0.0, difference)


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
