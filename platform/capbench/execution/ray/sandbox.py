"""The process in which a Ray worker has trials played. `supervisor` starts and watches it."""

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

from capbench.execution.ray import sweeper

_IDLE_SECONDS = 20  # a Ray that the caller keeps must not keep us


def main(channel_fd: int, trace_fd: int, position_fd: int, outcomes_fd: int, swept_fd: int) -> None:
    """Serve batches until the worker goes away or has none for a while."""
    if sys.platform == "linux":
        sweeper.signal_at_parents_death(signal.SIGKILL)
        sweeper.start([channel_fd])
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")  # out of memory, the kernel takes the trial and not the worker
    os.close(swept_fd)  # only the sweeper holds it now
    os.set_inheritable(channel_fd, False)
    faulthandler.enable(trace_fd, all_threads=False)
    faulthandler.register(signal.SIGUSR1, trace_fd, all_threads=False)

    gc.disable()  # collecting would take a third of the time of these imports
    from capbench.compiling.clock import CLOCK, ENDED
    from capbench.execution.playing import BatchTerms, play

    gc.freeze()
    gc.set_threshold(20_000)  # and much of the time of a large batch
    gc.enable()

    CLOCK.position = memoryview(mmap.mmap(position_fd, 0)).cast("q")
    channel, outcomes = Connection(channel_fd), open(outcomes_fd, "ab")  # noqa: SIM115

    def tell(kind: str, body: object = None) -> None:
        channel.send((kind, time.monotonic(), body))

    CLOCK.on_compile = lambda compiling: tell("pause" if compiling else "resume")

    def serve() -> None:
        is_fresh = True
        while channel.poll(_IDLE_SECONDS):
            entry, data, seeds, budget, dead_metrics = channel.recv()
            tell("accepted")
            terms = BatchTerms(data, budget, partial(tell, "started"), dead_metrics)
            for outcome in play(pickle.loads(entry), seeds, terms):
                # What an earlier trial has leaked is not this one's fault. It is played again.
                if is_fresh or not outcome.exhausted:
                    # A message would wake the worker, which takes longer than a quick trial.
                    outcomes.write(pickle.dumps(tuple(outcome)))
                    outcomes.flush()
                    CLOCK.position[ENDED] = time.monotonic_ns()
                if outcome.exhausted:
                    return tell("spent")
                is_fresh = False
            tell("done")

    with suppress(EOFError, ConnectionError):
        serve()
    os._exit(0)  # a policy's threads must not keep us either
