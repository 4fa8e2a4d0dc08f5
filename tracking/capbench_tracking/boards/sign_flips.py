"""The paired sign-flip test, which says which rows of a board differ by more than luck.

If two policies are alike, their difference on a seed is as likely to have either sign, however
skewed their regrets are. So the test asks how often other signs would give as large a sum. The
answer depends on the values alone: not on labels, the order of the rows or a random state.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from capbench_tracking.boards.statistics import LEVEL, ROUNDING, Floats, differences

LEAST_SEEDS = 6  # with five, even winning them all has the chance 2/2⁵, which is above the level
_HALF = 10  # for one pair, twice as many seeds are counted exactly
_GROUPS = 64  # more seeds than this are summed in this many groups, each flipped as one
_FLIPS, _FLIPS_OF_LARGE_BOARDS, _MANY_PAIRS = 4096, 512, 20_000
_VALUES_AT_ONCE = 2**18  # flips × pairs, which fit a processor's cache
_SINGLE_PRECISION = 1e-5  # statistics this close count as equal


@cache
def _every_flip(count: int) -> Floats:
    return 1.0 - 2 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)


def flip_p_value(difference: Floats) -> float:
    """The two-sided p-value of one pair: the share of all choices of signs with so large a sum.

    Past 20 seeds the ten largest differences are still counted exactly, and the sum of the others
    is taken as normal.
    """
    sizes = np.sort(np.abs(difference[difference != 0]))[::-1]
    total = abs(difference.sum()) - ROUNDING * sizes.sum()
    if total <= 0:
        return 1.0
    if difference.min() >= 0 or difference.max() <= 0:
        return 2.0 ** (1 - len(sizes))
    largest, small = sizes[:_HALF], sizes[_HALF:]
    large = _every_flip(len(largest)) @ largest
    if len(small) <= _HALF:
        rest = np.sort(_every_flip(len(small)) @ small)
        tail = 1 - np.searchsorted(rest, total - large).mean() / len(rest)
    else:  # the least size corrects for the steps in which the sum moves
        tail = special.ndtr((large - total + small[-1]) / np.linalg.norm(small)).mean()
    return min(2 * max(float(tail), 2.0 ** -len(sizes)), 1.0)


@cache
def _flips(count: int, most: int) -> NDArray[np.float32]:
    """Rows of signs, the unchanged ones first: all there are, or else a fixed sample."""
    if 2 ** (count - 1) <= most:  # the last sign stays, since the test is two-sided
        return _every_flip(count)[: 2 ** (count - 1)].astype(np.float32)
    # A generator's raw bits are the same in every version of NumPy.
    bits = np.random.PCG64(0).random_raw((most, count)) & np.uint64(1)
    bits[0] = 0
    return 1 - 2 * bits.astype(np.float32)


def _directions(ahead: Floats, behind: Floats) -> NDArray[np.float32]:
    """The differences d of some rows from one, as d/√Σd². Their sum is the test's statistic."""
    gaps = differences(behind, ahead)
    if (seeds := gaps.shape[1]) > _GROUPS:
        gaps = np.add.reduceat(gaps, np.arange(_GROUPS) * seeds // _GROUPS, axis=1)
    length = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))[:, None]
    return np.asarray(gaps / np.where(length > 0, length, 1), np.float32)


def _step_down(directions: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Which pairs Westfall and Young's procedure separates.

    It goes down from the largest statistic. A pair is separated if under at most 5% of the flips
    it or any pair after it has so large a statistic, and the first that is not ends the procedure.
    All pairs get the same flips, so pairs that move together cost no more than one.
    """
    is_large = len(directions) > _MANY_PAIRS
    flips = _flips(directions.shape[1], _FLIPS_OF_LARGE_BOARDS if is_large else _FLIPS).T
    observed = np.abs(directions.sum(axis=1)) - _SINGLE_PRECISION
    rising, size = np.argsort(observed), _VALUES_AT_ONCE // flips.shape[1]
    blocks = [rising[start : start + size] for start in range(0, len(rising), size)]

    def flipped(block: NDArray[np.intp]) -> NDArray[np.float32]:
        sums: NDArray[np.float32] = directions[block] @ flips
        return np.abs(sums, out=sums)

    # For each flip, the largest statistic in the blocks before each.
    before = [np.zeros(flips.shape[1], np.float32)]
    for block in blocks:
        before.append(np.maximum(before[-1], flipped(block).max(axis=0)))

    separated = np.zeros(len(directions), bool)
    for place, block in reversed(list(enumerate(blocks))):
        if (before[place + 1] >= observed[block[0]]).mean() > LEVEL:  # or else all of it passes
            largest = np.maximum(np.maximum.accumulate(flipped(block)), before[place])
            failing = np.flatnonzero((largest >= observed[block, None]).mean(axis=1) > LEVEL)
            if len(failing):
                separated[block[failing[-1] + 1 :]] = True
                break
        separated[block] = True
    return separated


def separated_pairs(scores: Floats) -> NDArray[np.bool_]:
    """For each pair of rows of values by seed, in the order of `triu_indices`, whether they differ.

    If some rows are alike, the chance that any two of those are separated is at most about 5%.
    """
    if len(scores) < 2:
        return np.zeros(0, bool)
    if len(scores) == 2:  # one pair needs no correction, so its flips can be counted exactly
        return np.array([flip_p_value(differences(scores[1], scores[0])) <= LEVEL])
    rows = range(len(scores) - 1)
    return _step_down(np.concatenate([_directions(scores[i], scores[i + 1 :]) for i in rows]))
