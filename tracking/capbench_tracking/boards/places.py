"""Places by mean, and the range of places that the paired test leaves open."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from capbench_tracking.boards.sign_flips import LEAST_SEEDS, separated_pairs
from capbench_tracking.boards.statistics import LEVEL, ROUNDING, Floats, differences, row_lengths

TOO_FEW_SEEDS = (
    f"Too few seeds: the test needs at least {LEAST_SEEDS} to separate any two policies."
)
_POWER = 0.8  # the chance that the suggested number of seeds separates a pair
_STREAK = 5  # seeds from which winning all of them is more than luck
_MOST_SUGGESTED_SEEDS = 1e9


@dataclass(frozen=True, kw_only=True)
class Place:
    """A row's place and its range.

    Attributes:
        place: one more than the number of rows with a better mean.
        best: one more than the number of rows that the test shows to be better.
        worst: the number of rows, less those that the test shows to be worse.
        seeds_to_narrow: about how many seeds would separate half of its pairs that are still open.
        rank: the place of the leader of its group, which the test does not separate it from.
    """

    place: int
    best: int
    worst: int
    seeds_to_narrow: int | None
    rank: int

    @property
    def is_open(self) -> bool:
        """Whether the test leaves the row more than one place."""
        return self.best != self.worst


def places(scores: Floats) -> list[Place]:
    """Return the place of each row of values by seed, of which less is better."""
    count = len(scores)
    means = scores.mean(axis=1)
    # Equal means go by the values themselves, so that the order of the rows never matters.
    order = sorted(range(count), key=lambda row: (means[row], scores[row].tobytes()))
    means = means[order]
    scores = scores[order] / (np.abs(scores).max() or 1)  # so that no square overflows

    # From here on the rows are best first. `separated` is by the row ahead and the row behind.
    separated = np.zeros((count, count), bool)
    separated[np.triu_indices(count, 1)] = separated_pairs(scores)
    with_better_mean = np.searchsorted(means, means - ROUNDING * np.abs(means))
    clearly_better = separated.sum(axis=0)
    clearly_worse = separated.sum(axis=1)
    seeds_needed = _seeds_needed_by_pair(scores, separated)
    ranks = _ranks(separated)
    return [
        Place(
            place=1 + int(with_better_mean[row]),
            best=1 + int(clearly_better[row]),
            worst=count - int(clearly_worse[row]),
            seeds_to_narrow=round_seeds(seeds_needed[row]),
            rank=ranks[row],
        )
        for row in np.argsort(order)  # back in the order in which they were given
    ]


def _ranks(separated: NDArray[np.bool_]) -> list[int]:
    """Return each row's rank. A row shares its leader's, or leads a new group if separated."""
    ranks = []
    leader = 0
    for row in range(len(separated)):
        if separated[leader, row]:
            leader = row
        ranks.append(leader + 1)
    return ranks


def _seeds_needed_by_pair(scores: Floats, separated: NDArray[np.bool_]) -> Floats:
    """Return, by row and row, the seeds that would separate each open pair. The rest is NaN."""
    count = len(scores)
    open_pairs = math.comb(count, 2) - int(separated.sum())
    level = LEVEL / max(open_pairs, 1)  # Bonferroni's correction
    needed = np.full((count, count), np.nan)
    for row in range(count):
        close_behind = row + 1 + np.flatnonzero(~separated[row, row + 1 :])
        if len(close_behind):
            seeds = _seeds_needed(scores[row], scores[close_behind], level)
            needed[row, close_behind] = seeds
            needed[close_behind, row] = seeds
    return needed


def _seeds_needed(ahead: Floats, behind: Floats, level: float) -> Floats:
    """Return the seeds that would separate one row from each of some rows behind it.

    It supposes that their differences hold. Where the means are equal, it gives NaN.
    """
    seeds = len(ahead)
    gaps = differences(behind, ahead)
    won = (gaps > 0).sum(axis=1)
    lost = (gaps < 0).sum(axis=1)

    # Winning n seeds out of n has the p-value 2/2ⁿ, and a seed that is a tie does not count.
    least_wins = 1 - math.log2(level)
    by_sign = least_wins * seeds / np.maximum(won + lost, 1)

    # The effect is the mean difference over its root mean square. On n seeds, the statistic is
    # about normal, with the mean effect·√n and the deviation √(1 − effect²).
    statistic = gaps.sum(axis=1) / row_lengths(gaps)
    effect = np.where(statistic > ROUNDING, statistic / math.sqrt(seeds), np.nan)
    deviation = np.sqrt(np.maximum(1 - effect**2, 0))
    critical_value = -special.ndtri(level / 2)
    by_size = ((critical_value + special.ndtri(_POWER) * deviation) / effect) ** 2

    is_streak = (lost == 0) & (won >= _STREAK) & ~np.isnan(effect)
    needed = np.where(is_streak, by_sign, np.maximum(by_sign, by_size))
    return np.asarray(np.maximum(needed, seeds + 1))


def round_seeds(needed: Sequence[float] | Floats) -> int | None:
    """Return the lower median of the known numbers of seeds, rounded up to two digits."""
    numbers = np.asarray(needed, np.float64)
    known = np.sort(numbers[~np.isnan(numbers)])
    if not len(known):
        return None
    median = min(float(known[(len(known) - 1) // 2]), _MOST_SUGGESTED_SEEDS)
    digits = math.floor(math.log10(median)) + 1
    step: int = 10 ** max(0, digits - 2)
    return math.ceil(median / step) * step


def seeds_to_narrow(row_places: Sequence[Place]) -> int | None:
    """Return about how many seeds would narrow half of the ranges of some places."""
    return round_seeds([place.seeds_to_narrow for place in row_places if place.seeds_to_narrow])
