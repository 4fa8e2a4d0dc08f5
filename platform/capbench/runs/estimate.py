"""The time that a run has left."""

import time
from collections.abc import Sequence

from capbench.execution.work import Batch


class Estimate:
    """It goes by each entry's own speed, since policies differ a thousandfold."""

    _OVERHEAD = 2e-4

    def __init__(self, sizes: Sequence[int]) -> None:
        self._left = list(sizes)
        self._trials = [0] * len(sizes)
        self._seconds = [0.0] * len(sizes)
        self._unseen = sum(sizes)  # trials of entries whose speed is not known yet
        self._ahead = 0.0
        self._done = 0
        self._worked = 0.0
        self._first: tuple[float, float] | None = None

    def _ahead_of(self, work: int) -> float:
        return self._left[work] * self._seconds[work] / max(self._trials[work], 1)

    def add(self, batch: Batch) -> None:
        work, count = batch.work, len(batch.outcomes)
        seconds = sum(outcome.seconds or 0 for outcome in batch.outcomes) + count * self._OVERHEAD
        self._unseen -= 0 if self._trials[work] else self._left[work]
        self._ahead -= self._ahead_of(work)
        self._left[work] -= count
        self._trials[work] += count
        self._seconds[work] += seconds
        self._ahead += self._ahead_of(work)
        self._done += count
        self._worked += seconds
        self._first = self._first or (time.monotonic(), self._worked)

    def seconds_left(self) -> float | None:
        """The pace is measured from the first batch, which leaves start-up out."""
        if self._first is None or self._worked == self._first[1]:
            return None
        pace = (time.monotonic() - self._first[0]) / (self._worked - self._first[1])
        return max(0.0, pace * (self._ahead + self._unseen * self._worked / self._done))
