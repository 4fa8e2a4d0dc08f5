"""The back end `local`."""

import pickle
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from capbench.backends.backlog import Backlog, batch_seconds
from capbench.backends.ray.supervisor import STATUS_SECONDS, unpack
from capbench.backends.work import Events, Needs, Status, Watcher, Work
from capbench.versioning.surroundings import random_state_kept


class ThisProcess:
    """Plays trials one by one, where a debugger can stop in them."""

    description = "this process"

    def run(self, works: Sequence[Work], watch: Watcher = lambda status: None) -> Events:
        from capbench.backends.playing import play

        backlog = Backlog(works)
        while waiting := backlog.waiting():
            task = backlog.take(waiting[0], slots=1)
            work = works[task.work]
            recipe, data = pickle.loads(work.recipe), list(map(unpack, work.data))
            # Standard output is for results.
            with redirect_stdout(sys.stderr), random_state_kept(), _watched(task.work, watch):
                played = play(recipe, data, task.seeds, 2 * batch_seconds(1, Needs()))
                outcomes = [outcome for some in played for outcome in some]
            yield from backlog.finish(task, outcomes)

    def close(self) -> None:
        pass


@contextmanager
def _watched(work: int, watch: Watcher) -> Iterator[None]:
    """Report a trial that goes on for long. One that stands still may be in a debugger."""
    from capbench.simulation.clock import CLOCK, ROUND, SEED

    def look() -> None:
        seen = None
        while not done.wait(STATUS_SECONDS):
            if (position := CLOCK.position.tolist()) != seen:
                watch(Status(work, position[SEED], position[ROUND], time.monotonic()))
            seen = position

    done = threading.Event()
    threading.Thread(target=look, daemon=True).start()
    try:
        yield
    finally:
        done.set()
