"""Places by mean, and the range of places that paired tests leave open. Nothing here is random."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from capbench_tracking.boards.statistics import LEVEL, ROUNDING, Floats, differences

_HALF = 10  # twice as many seeds are counted exactly
_SIGNS = 1.0 - 2 * (np.arange(2**_HALF)[:, None] >> np.arange(_HALF) & 1)
_POWER = 0.8
_STREAK = 5  # seeds from which winning all of them is more than luck


def _sums(sizes: Floats) -> Floats:
    """The sum under every choice of signs."""
    return _SIGNS[: 2 ** len(sizes), : len(sizes)] @ sizes


def flip_p_value(difference: Floats) -> float:
    """The two-sided sign-flip test: the share of all choices of signs with so large a sum.

    If two policies are alike, each seed's difference is as likely to have either sign, however
    skewed their regrets are. Past 20 seeds the ten largest differences are still counted exactly,
    and the sum of the others is taken as normal.
    """
    sizes = np.sort(np.abs(difference[difference != 0]))[::-1]
    total = abs(difference.sum()) - ROUNDING * sizes.sum()
    if total <= 0:
        return 1.0
    if difference.min() >= 0 or difference.max() <= 0:
        return 2.0 ** (1 - len(sizes))
    large, small = _sums(sizes[:_HALF]), sizes[_HALF:]
    if len(small) <= _HALF:
        rest = np.sort(_sums(small))
        tail = 1 - np.searchsorted(rest, total - large).mean() / len(rest)
    else:  # the least size corrects for the steps in which the sum moves
        tail = special.ndtr((large - total + small[-1]) / np.linalg.norm(small)).mean()
    return min(2 * max(float(tail), 2.0 ** -len(sizes)), 1.0)


def family_of(name: str) -> str:
    """The same for labels that differ only in their parameters, as those of a sweep do."""
    stem, bracket, _ = name.partition("(")
    return stem + bracket


@dataclass(frozen=True)
class Place:
    """`seeds` is about how many would close half of the pairs that it leaves open."""

    place: int
    best: int
    worst: int
    seeds: int | None


class _Pairs:
    """Every pair of some rows, which are in order of their means."""

    def __init__(self, scores: Floats, families: Sequence[str]) -> None:
        self._scores = scores / (np.abs(scores).max() or 1)
        self.ahead, self.behind = np.triu_indices(len(scores), 1)
        _, family, sizes = np.unique(families, return_inverse=True, return_counts=True)
        low, high = np.sort([family[self.ahead], family[self.behind]], axis=0)
        # A block has all pairs between two families, or within one.
        self._block = np.unique(low * len(sizes) + high, return_inverse=True)[1]
        self._weights = np.bincount(self._block, 1 / (sizes[low] * sizes[high]))
        self._won, self._lost, self._z = np.concatenate(
            [self._summary(row) for row in range(len(scores))], axis=1
        )
        self.open = np.ones(len(self.ahead), bool)
        self._separate()

    def _summary(self, row: int) -> Floats:
        gaps = differences(self._scores[row + 1 :], self._scores[row])
        spread = np.linalg.norm(gaps, axis=1)
        z = gaps.sum(axis=1) / np.where(spread > 0, spread, 1)
        return np.array([(gaps > 0).sum(axis=1), (gaps < 0).sum(axis=1), z])

    def _in_block(self, chosen: NDArray[np.bool_]) -> Floats:
        """For each pair, how many of its block are chosen."""
        return np.bincount(self._block, chosen, len(self._weights))[self._block].astype(np.float64)

    @property
    def _levels(self) -> Floats:
        """For each pair, the level of its block. The blocks that have open pairs share the 5%."""
        alive = self._weights[np.unique(self._block[self.open])].sum()
        return np.asarray(LEVEL * self._weights[self._block] / (alive or 1))

    def _separate(self) -> None:
        """Holm's procedure over blocks, and Hochberg's within each.

        Most pairs are settled by bounds on their p-values.
        """
        least = np.where(self._z > 1, 2.0 ** (1 - self._won), 1)
        most = np.where(self._lost > 0, 2 * np.exp(-(self._z**2) / 2), least)  # Hoeffding
        while self.open.any():
            levels = self._levels
            loosest = levels / (1 + self._in_block(least > levels))
            unsure = (
                (least <= loosest) & (least < most) & (most * self._in_block(self.open) > levels)
            )
            for pair in np.flatnonzero(self.open & unsure):
                first, second = self._scores[[self.behind[pair], self.ahead[pair]]]
                least[pair] = most[pair] = flip_p_value(differences(first, second))
            order = np.lexsort((-most, self._block))  # in each block, the largest p comes first
            blocks = self._block[order]
            turn = np.arange(1, len(order) + 1) - np.searchsorted(blocks, blocks)
            passing = order[most[order] * turn <= levels[order]]
            limit = np.full(len(self._weights), -1.0)
            np.maximum.at(limit, self._block[passing], most[passing])
            if not (closing := self.open & (most <= limit[self._block])).any():
                return
            self.open &= ~closing

    def seeds_needed(self) -> Floats:
        """For each pair, if its differences hold. NaN where it is closed, or has equal means."""
        count, levels = (
            self._scores.shape[1],
            self._levels / np.maximum(self._in_block(self.open), 1),
        )
        effect = np.where(self.open & (self._z > ROUNDING), self._z / math.sqrt(count), np.nan)
        by_sign = (1 - np.log2(levels)) * count / np.maximum(self._won + self._lost, 1)
        spread = np.sqrt(np.maximum(1 - effect**2, 0))
        by_size = ((special.ndtri(_POWER) * spread - special.ndtri(levels / 2)) / effect) ** 2
        is_streak = (self._lost == 0) & (self._won >= _STREAK) & ~np.isnan(effect)
        needed = np.where(is_streak, by_sign, np.maximum(by_sign, by_size))
        return np.asarray(np.maximum(needed, count + 1))


def round_seeds(needed: Sequence[float] | Floats) -> int | None:
    """The lower median of some numbers of seeds, rounded up to two digits."""
    known = np.sort(np.asarray(needed, np.float64)[~np.isnan(needed)])
    if not len(known):
        return None
    median = min(float(known[(len(known) - 1) // 2]), 1e9)
    step: int = 10 ** max(0, math.floor(math.log10(median)) - 1)
    return math.ceil(median / step) * step


def places(scores: Floats, names: Sequence[str]) -> list[Place]:
    """The place of each row of values by seed, of which less is better.

    With a chance of 95%, no two entries that are alike are separated. A family counts as one
    entry in the correction, so that a large sweep does not blur the places of the others.
    """
    order = np.argsort(scores.mean(axis=1), kind="stable")
    means, count = scores.mean(axis=1)[order], len(order)
    pairs = _Pairs(scores[order], [family_of(names[i]) for i in order])
    better, worse = (
        np.bincount(side[~pairs.open], minlength=count) for side in (pairs.behind, pairs.ahead)
    )
    plain = 1 + np.searchsorted(means, means - ROUNDING * np.abs(means))
    needed = np.full((count, count), np.nan)
    needed[pairs.ahead, pairs.behind] = needed[pairs.behind, pairs.ahead] = pairs.seeds_needed()
    return [
        Place(int(plain[i]), 1 + int(better[i]), count - int(worse[i]), round_seeds(needed[i]))
        for i in np.argsort(order)
    ]
