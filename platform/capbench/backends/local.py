"""The back end `local`."""

import pickle
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from capbench.backends.backlog import Backlog, batch_seconds
from capbench.backends.work import Events, Work


class ThisProcess:
    """Plays trials one by one, where a debugger can stop in them."""

    description = "this process"

    def run(self, works: Sequence[Work]) -> Events:
        from capbench.backends.playing import play

        backlog = Backlog(works)
        while waiting := backlog.waiting():
            task = backlog.take(waiting[0], slots=1)
            recipe = pickle.loads(works[task.work].recipe)
            with redirect_stdout(sys.stderr):  # standard output is for results
                outcomes = list(play(recipe, task.seeds, 2 * batch_seconds(1)))
            yield from backlog.finish(task, outcomes)

    def close(self) -> None:
        pass
