"""Back ends that need no process of their own: this process, and a Ray that the caller started."""

import pickle
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from capbench.execution.backend import Orders
from capbench.execution.backlog import Backlog, batch_seconds
from capbench.execution.work import Events, Work


class _AlwaysReady:
    def check(self) -> None:
        pass

    def close(self) -> None:
        pass


class ThisProcess(_AlwaysReady):
    """Plays trials one by one, where a debugger can stop in them."""

    description = "this process"

    def run(self, works: Sequence[Work]) -> Events:
        from capbench.execution.playing import play

        backlog = Backlog(works)
        while waiting := backlog.waiting():
            task = backlog.take(waiting[0], slots=1)
            job = pickle.loads(works[task.work].job)
            with redirect_stdout(sys.stderr):  # standard output is for results
                outcomes = list(play(job, task.seeds, 2 * batch_seconds(1)))
            yield from backlog.finish(task, outcomes)


class CallersRay(_AlwaysReady):
    """Uses the Ray that this process is connected to, and leaves it running."""

    description = "the Ray that this program started"

    def __init__(self, orders: Orders) -> None:
        self._orders = orders

    def run(self, works: Sequence[Work]) -> Events:
        from capbench.execution.dispatch import dispatch

        return dispatch(works, self._orders)
