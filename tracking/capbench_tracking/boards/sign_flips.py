"""The paired sign-flip test, which says which rows of a board differ by more than luck.

If two policies are alike, their difference d on a seed is as likely to have either sign, however
skewed their regrets are. So the test asks how often other signs would give as large a |Σd|/√Σd².
A flip is one choice of a sign for each seed. The answer depends on the values alone: not on
labels, the order of the rows or a random state.

`flip_p_value` tests one pair. `separated_pairs` tests all pairs of a board, with Westfall and
Young's correction.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from capbench_tracking.boards.statistics import LEVEL, ROUNDING, Floats, differences, row_lengths

Singles = NDArray[np.float32]

LEAST_SEEDS = 6  # with five, even winning them all has the chance 2/2⁵, which is above the level

# For one pair:
_MOST_ENUMERATED = 10  # the differences in one list of all flips; two such lists cover 20 seeds

# For a board:
_MOST_GROUPS = 64  # more seeds than this are summed in this many groups, each flipped as one
_MOST_FLIPS = 4096  # which are all that there are for 13 seeds
_MOST_FLIPS_OF_LARGE_BOARD = 512
_PAIRS_OF_LARGE_BOARD = 20_000  # a board of over 200 rows has more
_STATISTICS_AT_ONCE = 2**18  # flips × pairs, which fit a processor's cache
_SINGLE_PRECISION = 1e-5  # statistics this close count as equal


@cache
def _every_flip(seeds: int) -> Floats:
    """Return all 2ⁿ rows of n signs. Row i has −1 where the number i has a bit set."""
    numbers = np.arange(2**seeds)[:, None]
    bits = (numbers >> np.arange(seeds)) & 1
    return 1.0 - 2 * bits


def flip_p_value(difference: Floats) -> float:
    """Return the two-sided p-value of one pair: the share of all flips with so large a |Σd|.

    No flip changes √Σd², so for one pair the sum alone decides.
    """
    sizes = np.sort(np.abs(difference[difference != 0]))[::-1]
    observed_sum = abs(difference.sum()) - ROUNDING * sizes.sum()
    if observed_sum <= 0:
        return 1.0
    chance_of_one_flip = 2.0 ** -len(sizes)
    if difference.min() >= 0 or difference.max() <= 0:
        return 2 * chance_of_one_flip  # Only these signs and their opposites give so large a sum.
    one_sided = max(_share_of_sums_reaching(observed_sum, sizes), chance_of_one_flip)
    return min(2 * one_sided, 1.0)


def _share_of_sums_reaching(target: float, falling_sizes: Floats) -> float:
    """Return the share of flips under which some sizes sum to `target` or more.

    It is exact for up to 20 sizes. Past that, the ten largest are still counted exactly, and the
    sum of the others is taken as normal.
    """
    large = falling_sizes[:_MOST_ENUMERATED]
    small = falling_sizes[_MOST_ENUMERATED:]
    sums_of_large = _every_flip(len(large)) @ large
    shortfalls = target - sums_of_large  # what the small sizes must make up
    if len(small) <= _MOST_ENUMERATED:
        sums_of_small = np.sort(_every_flip(len(small)) @ small)
        counts_falling_short = np.searchsorted(sums_of_small, shortfalls)
        return float(1 - counts_falling_short.mean() / len(sums_of_small))
    continuity_correction = small[-1]  # for the steps in which the sum moves
    deviation = np.linalg.norm(small)
    return float(special.ndtr((continuity_correction - shortfalls) / deviation).mean())


def separated_pairs(scores: Floats) -> NDArray[np.bool_]:
    """Return whether each pair of rows of values by seed differs, in the order of `triu_indices`.

    If some rows are alike, the chance that any two of those are separated is at most about 5%.
    """
    if len(scores) < 2:
        return np.zeros(0, bool)
    if len(scores) == 2:  # One pair needs no correction, so its flips can be counted exactly.
        p_value = flip_p_value(differences(scores[1], scores[0]))
        return np.array([p_value <= LEVEL])
    pairs = [_scaled_differences(scores[row], scores[row + 1 :]) for row in range(len(scores) - 1)]
    return _step_down(np.concatenate(pairs))


def _scaled_differences(row: Floats, other_rows: Floats) -> Singles:
    """Return the differences d of some rows from one, as d/√Σd². Their sum is the statistic."""
    gaps = differences(other_rows, row)
    seeds = gaps.shape[1]
    if seeds > _MOST_GROUPS:
        group_starts = np.arange(_MOST_GROUPS) * seeds // _MOST_GROUPS
        gaps = np.add.reduceat(gaps, group_starts, axis=1)
    return np.asarray(gaps / row_lengths(gaps)[:, None], np.float32)


@cache
def _flips_of_board(seeds: int, most: int) -> Singles:
    """Return all flips, or else a fixed sample of `most`. The first changes nothing."""
    distinct = 2 ** (seeds - 1)  # The last sign stays, since the test is two-sided.
    if distinct <= most:
        return _every_flip(seeds)[:distinct].astype(np.float32)
    # A generator's raw bits are the same in every version of NumPy.
    bits = np.random.PCG64(0).random_raw((most, seeds)) & np.uint64(1)
    bits[0] = 0
    return 1 - 2 * bits.astype(np.float32)


def _flipped_statistics(pairs: Singles, flips: Singles) -> Singles:
    """Return |Σd|/√Σd² by pair and flip."""
    sums: Singles = pairs @ flips.T
    return np.abs(sums, out=sums)


def _step_down(pairs: Singles) -> NDArray[np.bool_]:
    """Return which pairs Westfall and Young's procedure separates, given their d/√Σd² by seed.

    1. Put the pairs in order of their observed statistic.
    2. A pair's adjusted p-value is the share of flips under which it, or any weaker pair, has a
       statistic as large as its observed one.
    3. Go down from the strongest pair, and separate each until one has a p-value above 5%.

    All pairs get the same flips, so pairs that move together cost no more than one. The pairs are
    taken in blocks only to save time and memory.
    """
    is_large = len(pairs) > _PAIRS_OF_LARGE_BOARD
    flips = _flips_of_board(pairs.shape[1], _MOST_FLIPS_OF_LARGE_BOARD if is_large else _MOST_FLIPS)
    observed = np.abs(pairs.sum(axis=1)) - _SINGLE_PRECISION
    weakest_first = np.argsort(observed)
    size = _STATISTICS_AT_ONCE // len(flips)
    blocks = [weakest_first[start : start + size] for start in range(0, len(pairs), size)]

    # Item i has, for each flip, the largest statistic in the blocks before block i.
    largest_before = [np.zeros(len(flips), np.float32)]
    for block in blocks:
        largest_in_block = _flipped_statistics(pairs[block], flips).max(axis=0)
        largest_before.append(np.maximum(largest_before[-1], largest_in_block))

    separated = np.zeros(len(pairs), bool)
    for index in reversed(range(len(blocks))):
        block = blocks[index]
        # No p-value in a block is above this one, of its weakest pair against the whole block.
        p_value_bound = (largest_before[index + 1] >= observed[block[0]]).mean()
        if p_value_bound > LEVEL:
            flipped = _flipped_statistics(pairs[block], flips)
            largest = np.maximum(np.maximum.accumulate(flipped), largest_before[index])
            p_values = (largest >= observed[block, None]).mean(axis=1)
            failing = np.flatnonzero(p_values > LEVEL)
            if len(failing):
                stronger_pairs = block[failing[-1] + 1 :]
                separated[stronger_pairs] = True
                break
        separated[block] = True
    return separated
