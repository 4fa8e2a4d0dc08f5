"""How far a trial has come: in rounds, and on a clock that stands still while Numba compiles."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import entrypoints, event


@cache
def _set_numba_up() -> None:
    """Numba does this at its first compilation, but outside the lock that we listen to."""
    entrypoints.init_all()
    numba.typeof(np.empty(0))


class RunningClock(event.Listener):
    """Counts running time. `on_compile` hears when compilation starts (True) and ends (False).

    `position` holds the seed and the round of the trial being played, and when the last one ended.
    A watcher may replace it by shared memory, and then knows them if a trial hangs or crashes.
    """

    def __init__(self) -> None:
        self.on_compile: Callable[[bool], None] = lambda compiling: None
        self.position = memoryview(bytearray(24)).cast("q")
        self._depth = 0
        self._since = 0.0
        self._compiling = 0.0

    def now(self) -> float:
        """Seconds from an arbitrary start."""
        _set_numba_up()
        return time.perf_counter() - self._compiling

    def shared_position(self) -> Any:
        """`position` as an array, for compiled code to write."""
        return np.asarray(self.position)

    @property
    def is_compiling(self) -> bool:
        return self._depth > 0

    def on_start(self, event: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._since = time.perf_counter()
            self.on_compile(True)

    def on_end(self, event: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.on_compile(False)
            self._compiling += time.perf_counter() - self._since


SEED, ROUND, ENDED = range(3)
CLOCK = RunningClock()
event.register("numba:compiler_lock", CLOCK)
