"""A hill climb over the servers' limits, for any score."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from capbench_serving.loadtest.simulating import Limits

FACTORS = (1.5, 1.2, 1.2, 1.07, 1.07)  # By which limits rise and fall, in each pass.
_MOST_REPEATS = 8  # of one move in a row


class _Move(NamedTuple):
    """It multiplies the limits of some servers by a factor."""

    servers: Sequence[int]
    factor: float

    def applied_to(self, limits: Limits, highest: Sequence[int]) -> Limits:
        """Round away from the old limits, so that even a small one moves."""
        moved = list(limits)
        for server in self.servers:
            if self.factor > 1:
                raised = max(math.ceil(limits[server] * self.factor), 1)
                moved[server] = min(raised, highest[server])
            else:
                moved[server] = math.floor(limits[server] * self.factor)
        return tuple(moved)


def _moves(server_count: int) -> Iterator[_Move]:
    """Yield moves of all limits together and then of each alone, in ever smaller steps."""
    everyone = range(server_count)
    groups: list[Sequence[int]] = [everyone, *([server] for server in everyone)]
    for factor in FACTORS:
        for servers in groups:
            yield _Move(servers, factor)
            yield _Move(servers, 1 / factor)
            if factor == FACTORS[0] and len(servers) == 1:
                yield _Move(servers, 0.0)  # The others may do better without this server.


def capped(limits: Limits, highest: Sequence[int]) -> Limits:
    """Lower each limit to the highest that its server may get."""
    return tuple(map(min, limits, highest))


def best_limits(
    score: Callable[[Limits], float], starts: Sequence[Limits], highest: Sequence[int]
) -> Limits:
    """Begin at the best of some starts, and repeat each move for as long as the score rises."""
    score = cache(score)
    best = max((capped(start, highest) for start in starts), key=score)
    for move in _moves(len(best)):
        for _ in range(_MOST_REPEATS):
            candidate = move.applied_to(best, highest)
            if score(candidate) <= score(best):
                break
            best = candidate
    return best
