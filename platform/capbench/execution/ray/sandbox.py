"""The program in which a Ray worker has trials played. `sandbox_handle` starts and ends it."""

import faulthandler
import gc
import mmap
import os
import pickle
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import IO, NoReturn

from capbench.execution.ray import sweeper
from capbench.execution.ray.protocol import News, Request

_IDLE_SECONDS = 20  # We leave after this long without work, since the caller may keep its Ray.


def main(
    channel_fd: int, stack_fd: int, position_fd: int, outcomes_fd: int, sweeper_fd: int
) -> NoReturn:
    """Play batches until the worker goes away or has none for a while.

    Args:
        channel_fd: the socket on which requests come and news goes.
        stack_fd: the file that gets our stack when we crash, or when SIGUSR1 asks for it.
        position_fd: the file in which the worker can see our seed and round at any time.
        outcomes_fd: the file that gets the outcomes.
        sweeper_fd: a socket whose closing tells the worker that the sweeper has finished.
    """
    if sys.platform == "linux":
        _prepare_to_be_killed(channel_fd)
    os.close(sweeper_fd)  # Only the sweeper holds it now.
    os.set_inheritable(channel_fd, False)
    faulthandler.enable(stack_fd, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack_fd, all_threads=False)

    gc.disable()  # Collecting would take a third of the time of these imports.
    import capbench.execution.playing  # noqa: F401 (`_serve` uses it)
    from capbench.compiling.clock import CLOCK

    gc.freeze()
    gc.set_threshold(20_000)  # It would also take much of the time of a large batch.
    gc.enable()

    channel = Connection(channel_fd)
    CLOCK.position = memoryview(mmap.mmap(position_fd, 0)).cast("q")
    CLOCK.on_compile = partial(_tell_of_compiling, channel)
    outcome_file = os.fdopen(outcomes_fd, "ab")
    with suppress(EOFError, ConnectionError):
        _serve(channel, outcome_file)
    os._exit(0)  # A policy's threads must not keep the process alive.


def _prepare_to_be_killed(channel_fd: int) -> None:
    """Die with the worker, leave no child behind, and be the first to go when memory runs out."""
    sweeper.signal_at_parents_death(signal.SIGKILL)
    sweeper.start(descriptors_to_close=[channel_fd])
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score_file:
        score_file.write("1000")


def _serve(channel: Connection, outcome_file: IO[bytes]) -> None:
    """Play each request that comes, until none does or this process is exhausted."""
    from capbench.compiling.clock import CLOCK, ENDED
    from capbench.execution.playing import BatchTerms, play
    from capbench.execution.ray.outcome_file import append_outcome

    tell_of_start = partial(_tell, channel, News.STARTED)
    is_first_trial = True
    while channel.poll(_IDLE_SECONDS):
        request = Request(*channel.recv())
        _tell(channel, News.ACCEPTED)
        terms = BatchTerms(request.folders, request.budget, tell_of_start, request.dead_metrics)
        for outcome in play(pickle.loads(request.pickled_entry), request.seeds, terms):
            # What an earlier trial has leaked is not this one's fault, so it is played again.
            if is_first_trial or not outcome.exhausted:
                append_outcome(outcome_file, outcome)
                CLOCK.position[ENDED] = time.monotonic_ns()
            if outcome.exhausted:
                _tell(channel, News.EXHAUSTED)
                return
            is_first_trial = False
        _tell(channel, News.DONE)


def _tell(channel: Connection, news: News, metric: str = "") -> None:
    """Send the fields of a `Message` to the worker."""
    channel.send((news.value, time.monotonic(), metric))


def _tell_of_compiling(channel: Connection, is_compiling: bool) -> None:
    _tell(channel, News.COMPILING if is_compiling else News.COMPILED)
