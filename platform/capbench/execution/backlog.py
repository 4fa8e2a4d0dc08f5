"""The trials still to run: how they are cut into batches, retried and given up."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from capbench.execution.work import Batch, Needs, Outcome, Work

_MOST_SEEDS = 20_000
_TRIAL_OVERHEAD = 2e-5  # seconds around a trial that its own time does not show
_MOST_LOSSES = 4

# An entry with no success is given up after this many failures that cost this many seconds.
_FAILURES, _WASTED_SECONDS = 5, 10.0
_CHEAP_FAILURES = 500


class Task(NamedTuple):
    """A batch to play.

    `losses` counts the workers that have died under its seeds. `dead_metrics` has the version and
    the error of each metric that has ended a process on its one seed.
    """

    work: int
    seeds: list[int]
    losses: int = 0
    alone: bool = False
    dead_metrics: tuple[tuple[str, str], ...] = ()


@dataclass
class _Progress:
    succeeded: bool
    taken: int = 0
    returned: deque[Task] = field(default_factory=deque)
    trials: int = 0
    seconds: float = 0.0
    failures: int = 0
    metric_deaths: Counter[str] = field(default_factory=Counter)


def batch_seconds(slots: int, needs: Needs) -> float:
    """How long a batch should take: little to lose, yet few enough for the one writer."""
    if needs.gpus or needs.memory:
        return 30.0  # each such batch starts a new sandbox
    return min(max(1.0, slots / 20), 30.0)


class Backlog:
    """Entries take turns, so that each shows its speed, and its bugs, early."""

    def __init__(self, works: Sequence[Work]) -> None:
        self._works = works
        self._progress = [_Progress(work.has_succeeded) for work in works]
        self._turns: dict[Needs, deque[int]] = {}
        for index, work in enumerate(works):
            self._turns.setdefault(work.needs, deque()).append(index)
        self._hopeless: set[str] = set()

    def waiting(self) -> list[Needs]:
        """The needs of the entries that have seeds to hand out."""
        return [needs for needs, turns in self._turns.items() if turns]

    def take(self, needs: Needs, slots: int) -> Task:
        """The next batch with these needs, for a cluster that runs `slots` of them at once."""
        index = self._turns[needs].popleft()
        work, progress = self._works[index], self._progress[index]
        if progress.returned:
            task = progress.returned.popleft()
        else:
            end = progress.taken + self._size(index, slots)
            task = Task(index, [*map(int, work.seeds[progress.taken : end])])
            progress.taken += len(task.seeds)
        self._queue(index)
        return task

    def _size(self, index: int, slots: int) -> int:
        work, progress = self._works[index], self._progress[index]
        if not progress.trials:
            return 1
        each = progress.seconds / progress.trials + _TRIAL_OVERHEAD
        if not progress.succeeded and progress.failures:
            return max(1, min(progress.failures, int(1 / each)))
        target = batch_seconds(slots, work.needs) / each
        # Towards the end batches shrink, so that no worker is left alone with a long one.
        share = max((len(work.seeds) - progress.taken) / (2 * slots), target / 5)
        return math.ceil(min(target, share, _MOST_SEEDS))

    def _queue(self, index: int) -> None:
        work, progress = self._works[index], self._progress[index]
        if progress.returned or progress.taken < len(work.seeds):
            self._turns[work.needs].append(index)

    def give_back(self, task: Task) -> None:
        """Have a task handed out again."""
        work, progress = self._works[task.work], self._progress[task.work]
        was_queued = progress.returned or progress.taken < len(work.seeds)
        progress.returned.append(task)
        if not was_queued:
            self._queue(task.work)

    def dead_metrics(self, task: Task) -> dict[str, str]:
        """The metrics that a task leaves out, with their errors. One that keeps dying is too."""
        deaths = self._progress[task.work].metric_deaths
        reason = f"not measured: it ended its process on {_FAILURES} trials of this entry"
        return {m: reason for m in deaths if deaths[m] >= _FAILURES} | dict(task.dead_metrics)

    def finish(
        self,
        task: Task,
        outcomes: list[Outcome],
        printed: str = "",
        dead_metric: tuple[str, str] | None = None,
    ) -> Iterator[Batch]:
        """Take in the outcomes of a task's first seeds. Yields all that is now to be stored.

        If a metric ended the process after the next trial, that trial is played again without it.
        """
        progress = self._progress[task.work]
        rest = task.seeds[len(outcomes) :]
        if dead_metric:
            progress.metric_deaths[dead_metric[0]] += 1
            dead = (*task.dead_metrics, dead_metric)
            self.give_back(Task(task.work, [rest.pop(0)], dead_metrics=dead))
        step = max(len(outcomes), math.ceil(len(rest) / 8), 1)
        for start in range(0, len(rest), step):
            self.give_back(
                Task(task.work, rest[start : start + step], dead_metrics=task.dead_metrics)
            )
        if not outcomes:
            return
        progress.trials += len(outcomes)
        progress.seconds += sum(outcome.seconds or 0 for outcome in outcomes)
        progress.failures += sum(o.went_wrong for o in outcomes if o.status != "ok")
        progress.succeeded |= any(outcome.status == "ok" for outcome in outcomes)
        yield Batch(task.work, outcomes, printed)

        if progress.failures and self._works[task.work].all_or_nothing:
            yield from self._abandon(task.work, "not run: another of its trials failed")
        version = self._works[task.work].version
        least = 2 if version in self._hopeless else _FAILURES
        costly = progress.seconds >= _WASTED_SECONDS * least / _FAILURES
        if not progress.succeeded and progress.failures >= (least if costly else _CHEAP_FAILURES):
            self._hopeless.add(version)
            reason = f"not run: {progress.failures} trials of this entry failed, and none succeeded"
            yield from self._abandon(task.work, reason)

    def lose(self, task: Task, cause: str, *, memory: bool = False) -> Iterator[Batch]:
        """A task's worker died. Halving finds a seed that is to blame, and spares the others.

        Out of memory, Ray may kill a bystander; so a seed is blamed only once it has run alone.
        """
        if len(task.seeds) > 1:
            middle = len(task.seeds) // 2
            self.give_back(Task(task.work, task.seeds[:middle]))
            self.give_back(Task(task.work, task.seeds[middle:]))
        elif task.losses + 1 < _MOST_LOSSES and not (memory and task.alone):
            self.give_back(task._replace(losses=task.losses + 1, alone=memory))
        else:
            seed = task.seeds[0]
            lost = Outcome(seed, "failed", error=f"seed {seed}: {cause}")
            self._progress[task.work].seconds += _WASTED_SECONDS / _FAILURES
            yield from self.finish(task, [lost])

    def refuse(self, needs: Needs, tasks: Sequence[Task], reason: str) -> Iterator[Batch]:
        """Fail all trials with these needs, those of `tasks` included."""
        for task in tasks:
            self.give_back(task)
        for index in list(self._turns[needs]):
            yield from self._abandon(index, reason)

    def _abandon(self, index: int, reason: str) -> Iterator[Batch]:
        work, progress = self._works[index], self._progress[index]
        seeds = [seed for task in progress.returned for seed in task.seeds]
        seeds += map(int, work.seeds[progress.taken :])
        if seeds:
            progress.returned.clear()
            progress.taken = len(work.seeds)
            self._turns[work.needs].remove(index)
        for start in range(0, len(seeds), _MOST_SEEDS):
            chunk = seeds[start : start + _MOST_SEEDS]
            yield Batch(index, [Outcome(seed, "failed", error=reason) for seed in chunk])
