"""What the bundled environments share: arms that are drawn from ranges, and limits on size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import capbench

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_MOST_ARMS = 10_000  # an Instance's own limit
_MOST_CAPACITY = 10**7  # likewise
_MOST_TABLE_CELLS = 2 * 10**7  # of a table by arm and plays, or by arm and rounds


class DrawnArms(NamedTuple):
    capacity: Ints
    utility: Floats


def drawn_arms(
    rng: np.random.Generator, arms: int, capacity: tuple[int, int], utility: tuple[float, float]
) -> DrawnArms:
    """Draw each arm's capacity and utility, uniformly within their ranges."""
    least_capacity, greatest_capacity = capacity
    least_utility, greatest_utility = utility
    if arms < 1 or not 1 <= least_capacity <= greatest_capacity or least_utility > greatest_utility:
        raise capbench.InputError("arms and capacity must be above 0, and a range be [low, high]")
    if arms > _MOST_ARMS:
        raise capbench.InputError(f"arms must be at most {_MOST_ARMS:,}")
    if greatest_capacity > _MOST_CAPACITY:
        raise capbench.InputError(f"capacity must be at most {_MOST_CAPACITY:,}")
    return DrawnArms(
        capacity=rng.integers(least_capacity, greatest_capacity + 1, arms),
        utility=rng.uniform(least_utility, greatest_utility, arms),
    )


def reach_of(mean_capacity: Ints, spread: float) -> Ints:
    """Return the whole plays by which each arm's capacity may differ from its mean in a round."""
    return np.floor(spread * mean_capacity + 1e-9).astype(np.int64)  # 0.29 × 100 is 28.999….


def chance_of_serving(mean_capacity: Ints, reach: Ints, most_plays: int) -> Floats:
    """Return P(capacity ≥ j), with a row for each play j from 1 on and a column for each arm.

    A capacity is uniform on the whole numbers within its `reach` of its mean.
    """
    play = np.arange(1, most_plays + 1)[:, None]
    chance: Floats = np.clip((mean_capacity + reach + 1 - play) / (2 * reach + 1), 0, 1)
    return chance


def check_table_size(keys: str, cells: float) -> None:
    """Refuse parameters whose table would exhaust the memory. `keys` says how they multiply."""
    if cells > _MOST_TABLE_CELLS:
        raise capbench.InputError(f"{keys} must be at most {_MOST_TABLE_CELLS:,}, not {cells:,}")
