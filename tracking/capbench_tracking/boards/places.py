"""Places by mean, and the range of places that the paired test leaves open."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from capbench_tracking.boards.sign_flips import LEAST_SEEDS, separated_pairs
from capbench_tracking.boards.statistics import LEVEL, ROUNDING, Floats, differences

TOO_FEW_SEEDS = (
    f"Too few seeds: the test needs at least {LEAST_SEEDS} to separate any two policies."
)
_POWER = 0.8
_STREAK = 5  # seeds from which winning all of them is more than luck


@dataclass(frozen=True)
class Place:
    """A row's place and its range."""

    place: int
    best: int
    worst: int
    seeds: int | None  # about how many would close half of the pairs that it leaves open
    rank: int  # the place of the leader of its group, which the test does not separate it from


def _seeds_needed(ahead: Floats, behind: Floats, level: float) -> Floats:
    """For some rows behind one, if their differences hold. NaN where the means are equal."""
    gaps, count = differences(behind, ahead), len(ahead)
    won, lost = (gaps > 0).sum(axis=1), (gaps < 0).sum(axis=1)
    length = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
    statistic = gaps.sum(axis=1) / np.where(length > 0, length, 1)
    effect = np.where(statistic > ROUNDING, statistic / math.sqrt(count), np.nan)
    by_sign = (1 - math.log2(level)) * count / np.maximum(won + lost, 1)
    spread = np.sqrt(np.maximum(1 - effect**2, 0))
    by_size = ((special.ndtri(_POWER) * spread - special.ndtri(level / 2)) / effect) ** 2
    is_streak = (lost == 0) & (won >= _STREAK) & ~np.isnan(effect)
    needed = np.where(is_streak, by_sign, np.maximum(by_sign, by_size))
    return np.asarray(np.maximum(needed, count + 1))


def _ranks(separated: NDArray[np.bool_]) -> list[int]:
    """Going down by mean, a row shares its leader's rank, or leads a new group if separated."""
    ranks, leader = [], 0
    for row in range(len(separated)):
        if separated[leader, row]:
            leader = row
        ranks.append(leader + 1)
    return ranks


def round_seeds(needed: Sequence[float] | Floats) -> int | None:
    """The lower median of some numbers of seeds, rounded up to two digits."""
    known = np.sort(np.asarray(needed, np.float64)[~np.isnan(needed)])
    if not len(known):
        return None
    median = min(float(known[(len(known) - 1) // 2]), 1e9)
    step: int = 10 ** max(0, math.floor(math.log10(median)) - 1)
    return math.ceil(median / step) * step


def places(scores: Floats) -> list[Place]:
    """The place of each row of values by seed, of which less is better."""
    means, count = scores.mean(axis=1), len(scores)
    # Equal means go by the values themselves, so that the order of the rows never matters.
    order = sorted(range(count), key=lambda row: (means[row], scores[row].tobytes()))
    means, scores = means[order], scores[order] / (np.abs(scores).max() or 1)
    separated = np.zeros((count, count), bool)  # by the row ahead and the row behind
    separated[np.triu_indices(count, 1)] = pairs = separated_pairs(scores)

    needed, level = np.full((count, count), np.nan), LEVEL / max(int((~pairs).sum()), 1)
    for row in range(count):
        if len(close := row + 1 + np.flatnonzero(~separated[row, row + 1 :])):
            seeds = _seeds_needed(scores[row], scores[close], level)
            needed[row, close] = needed[close, row] = seeds
    by_mean = 1 + np.searchsorted(means, means - ROUNDING * np.abs(means))
    best, worst, ranks = 1 + separated.sum(axis=0), count - separated.sum(axis=1), _ranks(separated)
    return [
        Place(int(by_mean[i]), int(best[i]), int(worst[i]), round_seeds(needed[i]), ranks[i])
        for i in np.argsort(order)
    ]
