"""How far a trial has come: in rounds, and on a clock that stands still while Numba compiles."""

import importlib
import time
from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from numba.core import entrypoints, event
from numpy.typing import NDArray

# The places in `RunningClock.position`.
SEED = 0
ROUND = 1
ENDED = 2


@cache
def _set_numba_up() -> None:
    """Do now what would precede the first compilation, outside the lock that the clock hears."""
    importlib.import_module("capbench.compiling.builds")
    entrypoints.init_all()
    numba.typeof(np.empty(0))


class RunningClock(event.Listener):
    """A clock that leaves out the time in which Numba holds its compiler's lock.

    Attributes:
        on_compile: is called with True when a compilation starts, and with False when it ends.
        position: the seed and the round of the trial being played, and when the last trial ended.
            A watcher may replace it by shared memory, and then knows them if a trial hangs or
            crashes.
    """

    def __init__(self) -> None:
        self.on_compile: Callable[[bool], None] = lambda compiling: None
        self.position = memoryview(bytearray(24)).cast("q")
        self._depth = 0  # The lock is taken again for each function that a compiled one calls.
        self._compiling_since = 0.0
        self._seconds_compiling = 0.0

    def now(self) -> float:
        """Return the seconds of running time from an arbitrary start."""
        _set_numba_up()
        return time.perf_counter() - self._seconds_compiling

    def shared_position(self) -> NDArray[np.int64]:
        """Return `position` as an array, for compiled code to write."""
        return np.asarray(self.position)

    @property
    def is_compiling(self) -> bool:
        """Whether Numba is compiling now."""
        return self._depth > 0

    def on_start(self, event: object) -> None:
        self._depth += 1
        if self._depth == 1:
            self._compiling_since = time.perf_counter()
            self.on_compile(True)

    def on_end(self, event: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.on_compile(False)
            self._seconds_compiling += time.perf_counter() - self._compiling_since


CLOCK = RunningClock()
event.register("numba:compiler_lock", CLOCK)
