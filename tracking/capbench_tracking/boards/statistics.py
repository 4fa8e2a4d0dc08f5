"""Intervals of means and of medians."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

LEVEL = 0.05  # of every test, and the share that every interval leaves out
ROUNDING = 1e-12  # relative: two sums of the same regrets in another order are no difference


class Interval(NamedTuple):
    """The ends of a 95% interval. An end that is not known is None."""

    low: float | None = None
    high: float | None = None


def half_width(values: Floats) -> Floats:
    """Return half of Student's 95% interval for the mean over the first axis. NaN for one value."""
    count = len(values)
    if count < 2:
        return np.full(values.shape[1:], np.nan)
    standard_error = values.std(axis=0, ddof=1) / np.sqrt(count)
    t_quantile = special.stdtrit(count - 1, 1 - LEVEL / 2)
    return np.asarray(t_quantile * standard_error)


def mean_interval(values: Floats) -> Interval:
    """Return Student's 95% interval for a mean, cut off at 0 unless some value is negative."""
    if len(values) < 2:
        return Interval()
    mean = float(values.mean())
    half = float(half_width(values))
    floor = 0.0 if values.min() >= 0 else -np.inf
    return Interval(low=max(mean - half, floor), high=mean + half)


def log_interval(mean: Floats, half: Floats) -> tuple[Floats, Floats]:
    """Carry Student's interval to the logarithm of a positive mean, and return its two ends.

    This is the delta method. The interval never reaches 0, where the plain one would fall through
    the floor of a logarithmic axis.
    """
    factor = np.exp(half / np.where(mean > 0, mean, np.inf))
    return mean / factor, mean * factor


def differences(first: Floats, second: Floats) -> Floats:
    """Return `first - second`, with rounding error counted as no difference."""
    difference = first - second
    return np.where(np.abs(difference) <= ROUNDING * np.abs(first), 0.0, difference)


def row_lengths(rows: Floats) -> Floats:
    """Return √Σd² for each row d. A row of zeros gets 1, so that one can divide by it."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return np.where(lengths > 0, lengths, 1)


def censored_median(rounds: Floats) -> float | None:
    """Return the median of rounds in which NaN is "later than the horizon", or None if it is."""
    median = float(np.median(np.where(np.isnan(rounds), np.inf, rounds)))
    return median if np.isfinite(median) else None


def median_interval(rounds: Floats) -> Interval:
    """Return a 95% interval for a `censored_median`, from order statistics. It needs six values.

    It runs from the k-th least value to the k-th largest. k is the largest number for which the
    chance that fewer than k values lie below the true median is at most 2.5%. An end is None where
    it is later than the horizon.
    """
    count = len(rounds)
    binomial_cdf = special.bdtr(np.arange(count), count, 0.5)
    k = int(np.searchsorted(binomial_cdf, LEVEL / 2, "right"))
    if k == 0:
        return Interval()
    rising = np.sort(rounds)  # NaN comes last
    return Interval(low=_unless_nan(rising[k - 1]), high=_unless_nan(rising[-k]))


def _unless_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
