"""A clock that stands still while Numba compiles or loads code."""

import time
from collections.abc import Callable
from typing import Any

from numba.core import event


class RunningClock(event.Listener):
    """Counts running time. `on_compile` hears when compilation starts (True) and ends (False)."""

    def __init__(self) -> None:
        self.on_compile: Callable[[bool], None] = lambda compiling: None
        self._depth = 0
        self._since = 0.0
        self._compiling = 0.0

    def now(self) -> float:
        """Seconds from an arbitrary start."""
        return time.perf_counter() - self._compiling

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


CLOCK = RunningClock()
event.register("numba:compiler_lock", CLOCK)
