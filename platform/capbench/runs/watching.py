"""Waiting for a back end's batches, and telling the user meanwhile how far they are."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from capbench.errors import argument
from capbench.execution.tasks import Backend, Batch, Events, Status, Task
from capbench.runs.progress import Reporter

_OVERHEAD = 2e-4  # seconds around a trial that its own time does not show


def batches(backend: Backend, tasks: Sequence[Task], reporter: Reporter) -> Iterator[Batch]:
    """The finished batches of some tasks. Their trials may start before the first is asked for."""

    def finished(events: Events) -> Iterator[Batch]:
        with closing(events):
            for event in events:
                if isinstance(event, Batch):
                    yield event
                else:
                    reporter.warn(event)

    return finished(backend.run(tasks, _Watch(tasks, reporter))) if tasks else iter(())


class Estimate:
    """The time that is left. It goes by each task's speed, since policies differ a thousandfold."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._sizes = np.array([len(task.seeds) for task in tasks])
        self._trials, self._seconds = np.zeros((2, len(tasks)))
        self._first: tuple[float, float] | None = None

    def after(self, batch: Batch) -> float | None:
        """The pace is measured from the first batch, which leaves start-up out."""
        self._trials[batch.task] += len(batch.outcomes)
        self._seconds[batch.task] += sum(each.seconds + _OVERHEAD for each in batch.outcomes)
        trials, now, worked = self._trials, time.monotonic(), self._seconds.sum()
        if self._first is None:
            self._first = now, worked
            return None
        each = np.where(trials > 0, self._seconds / np.maximum(trials, 1), worked / trials.sum())
        pace = (now - self._first[0]) / (worked - self._first[1])
        return float(pace * each @ (self._sizes - trials))


class _Watch:
    """Tells the user about a trial that goes on for long, or stands still."""

    def __init__(self, tasks: Sequence[Task], reporter: Reporter) -> None:
        self._tasks, self._reporter = tasks, reporter
        self._first_seen: dict[tuple[int, int], Status] = {}
        self._named: set[tuple[str, str]] = set()

    def __call__(self, status: Status) -> None:
        name, horizon = self._tasks[status.task].label, self._tasks[status.task].horizon
        if status.stuck_at and (name, status.stuck_at) not in self._named:
            self._named.add((name, status.stuck_at))
            when = f"in round {status.round:,} of seed {status.seed}"
            self._reporter.warn(
                f"{name} stands still {when if status.round else 'before its first round'}, at:\n"
                f"{status.stuck_at}\n"
                f"If it hangs, stop the run. On Ray, {argument('--timeout')} ends such trials."
            )
        if status.round:
            self._show_pace(status, name, horizon)

    def _show_pace(self, status: Status, name: str, horizon: int) -> None:
        """The pace is measured from when we first saw the trial play."""
        first, left = self._first_seen.setdefault((status.task, status.seed), status), None
        if status.round > first.round:
            pace = (status.moment - first.moment) / (status.round - first.round)
            left = pace * (horizon - status.round)
        if status.moment > first.moment:
            where = f"{name}, seed {status.seed}: round {status.round:,} of {horizon:,}"
            self._reporter.long_trial(where, left)
