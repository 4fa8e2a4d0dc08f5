"""The back end `local`."""

import gc
import pickle
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from typing import Any

from capbench.execution.archives import unpack
from capbench.execution.backlog import Backlog, batch_seconds
from capbench.execution.long_trials import STATUS_SECONDS, STUCK_SECONDS, users_lines
from capbench.execution.tasks import Events, Needs, Outcome, Status, Task, Watcher
from capbench.plugins.versions.surroundings import random_state_kept, remembering


class ThisProcess:
    """Plays trials one by one, where a debugger can stop in them."""

    description = "this process"

    def __init__(self) -> None:
        self._memories: defaultdict[str, dict[Hashable, Any]] = defaultdict(dict)
        self._used: set[str] = set()  # the memories that have played a trial

    def run(self, tasks: Sequence[Task], watch: Watcher = lambda status: None) -> Events:
        from capbench.execution.playing import BatchTerms, play

        backlog = Backlog(tasks)
        while waiting := backlog.waiting():
            batch = backlog.take(waiting[0], slots=1)
            task = tasks[batch.task]
            entry, data = pickle.loads(task.entry), list(map(unpack, task.data))
            # Standard output is for results.
            with (
                redirect_stdout(sys.stderr),
                random_state_kept(),
                remembering(self._memories[task.process]),
                _watched(batch.task, watch),
            ):
                played = play(entry, batch.seeds, BatchTerms(data, 2 * batch_seconds(1, Needs())))
                outcomes = _until_exhausted(played)
            if outcomes[-1].exhausted:
                # We cannot start afresh, but dropping the plugins' modules frees what they hold.
                self._memories.pop(task.process)
                gc.collect()
                if len(outcomes) > 1 or task.process in self._used:
                    outcomes.pop()  # it is played again
                self._used.discard(task.process)
            else:
                self._used.add(task.process)
            yield from backlog.finish(batch, outcomes)

    def close(self) -> None:
        self._memories.clear()


def _until_exhausted(played: Generator[Outcome, None, None]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    with closing(played):
        for outcome in played:
            outcomes.append(outcome)
            if outcome.exhausted:
                break
    return outcomes


@contextmanager
def _watched(task: int, watch: Watcher) -> Iterator[None]:
    """Report a trial that goes on for long, and where one stands still outside a debugger."""
    from capbench.compiling.clock import CLOCK, ROUND, SEED

    def look() -> None:
        seen, since = None, time.monotonic()
        while not done.wait(STATUS_SECONDS):
            position, now = CLOCK.position.tolist(), time.monotonic()
            status = Status(task, position[SEED], position[ROUND], now)
            if position != seen or CLOCK.is_compiling:
                seen, since = position, now
                watch(status)
            elif now - since >= STUCK_SECONDS:
                stack = traceback.extract_stack(sys._current_frames()[player])
                if not any(frame.filename.endswith("bdb.py") for frame in stack):
                    lines = [f'  File "{f.filename}", line {f.lineno} in {f.name}' for f in stack]
                    watch(status._replace(stuck_at=users_lines(lines)))

    player = threading.get_ident()
    done = threading.Event()
    threading.Thread(target=look, daemon=True).start()
    try:
        yield
    finally:
        done.set()
