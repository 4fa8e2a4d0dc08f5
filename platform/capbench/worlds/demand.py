"""A demand that varies: how it is given, and how an action is cut to it."""

from collections.abc import Mapping, Sequence
from typing import Any

from capbench.common import limits
from capbench.common.values import Ints, whole
from capbench.compiling.jit import jit
from capbench.errors import FieldError
from capbench.worlds.changes import Schedule

Demand = Mapping[str, Any]
"""``{"every": R, "plays": [...]}``: each of those levels holds for R rounds, over and over."""

_ROUNDING = 1e-9  # of a total capacity that scales have made fractional


def checked_demand(demand: object, most_plays: int) -> Demand:
    """Return a demand as plain ints, and refuse one that is wrong."""
    if not isinstance(demand, Mapping) or demand.keys() != {"every", "plays"}:
        raise FieldError(
            "demand", "must have `every` and `plays`, as in {every: 10, plays: [5, 9]}"
        )
    given = demand["plays"].tolist() if hasattr(demand["plays"], "tolist") else demand["plays"]
    if isinstance(given, str) or not isinstance(given, Sequence) or not given:
        raise FieldError("demand.plays", "must be a list of numbers of plays")
    levels = [whole("demand.plays", level, 0, limits.SEED) for level in given]
    if max(levels) > most_plays:
        cause = f"has {max(levels):,}, above `plays`, which is {most_plays:,}"
        raise FieldError("demand.plays", cause)
    return {"every": whole("demand.every", demand["every"], 1, limits.HORIZON), "plays": levels}


def always_covers(
    demand: Demand, first_sizes: Sequence[float], changes: Schedule | None, horizon: int
) -> bool:
    """Whether a demand is at least the total capacity in every round up to a horizon.

    `first_sizes` has the arms' capacities before any change. A change of scale multiplies those.
    """
    sizes = list(first_sizes)
    total = sum(sizes)
    unchanged_since = 1
    lowest_level = min(demand["plays"])
    for change in () if changes is None else changes.records:
        at, arm, capacity, _, scale = change.item()
        if at > horizon:
            break
        may_exceed = at > unchanged_since and total > lowest_level + _ROUNDING
        if may_exceed and total > _least_between(demand, unchanged_since, at - 1) + _ROUNDING:
            return False
        size = sizes[arm]
        if capacity >= 0:  # A value that the change leaves alone is NaN.
            size = capacity
        elif scale >= 0:
            size = scale * first_sizes[arm]
        total = total + size - sizes[arm]
        sizes[arm] = size
        unchanged_since = at
    return total <= _least_between(demand, unchanged_since, horizon) + _ROUNDING


def _least_between(demand: Demand, first_round: int, last_round: int) -> int:
    levels = demand["plays"]
    steps = range((first_round - 1) // demand["every"], (last_round - 1) // demand["every"] + 1)
    return int(min(levels[step % len(levels)] for step in steps[: len(levels)]))


@jit(fast=True)
def scale_down(action: Ints, plays: int) -> None:
    """Cut an action to `plays` in proportion, by largest remainders, ties to the lower index."""
    total = action.sum()
    if total <= plays:
        return
    spare = plays  # what is left when each arm has its share, rounded down
    for arm in range(len(action)):
        spare -= action[arm] * plays // total
    threshold = _least_remainder_with_a_play(action, plays, total, spare)
    for arm in range(len(action)):
        spare -= action[arm] * plays % total > threshold
    # What is spare now goes to the first of the arms whose remainder is just the threshold.
    for arm in range(len(action)):
        share, remainder = divmod(action[arm] * plays, total)
        if remainder > threshold:
            share += 1
        elif remainder == threshold and spare > 0:
            share += 1
            spare -= 1
        action[arm] = share


@jit(fast=True)
def _least_remainder_with_a_play(action: Ints, plays: int, total: int, spare: int) -> int:
    """Return the greatest remainder that `spare` arms reach. It bisects, as sorting allocates."""
    low = 0
    high = total
    while high - low > 1:
        middle = (low + high) // 2
        reaching = 0
        for arm in range(len(action)):
            reaching += action[arm] * plays % total >= middle
        if reaching >= spare:
            low = middle
        else:
            high = middle
    return low
