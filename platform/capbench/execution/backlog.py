"""The trials still to run: how they are cut into batches, retried and given up."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from capbench.execution.tasks import Batch, Needs, Outcome, Task

_MOST_SEEDS = 20_000
_TRIAL_OVERHEAD = 2e-5  # seconds around a trial that its own time does not show
_MOST_LOSSES = 4

# An entry with no success is given up after this many failures that cost this many seconds.
_FAILURES, _WASTED_SECONDS = 5, 10.0
_CHEAP_FAILURES = 500


@dataclass
class _Progress:
    succeeded: bool
    taken: int = 0
    returned: deque[Batch] = field(default_factory=deque)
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

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self._progress = [_Progress(task.has_succeeded) for task in tasks]
        self._turns: dict[Needs, deque[int]] = {}
        for index, task in enumerate(tasks):
            self._turns.setdefault(task.needs, deque()).append(index)
        self._hopeless: set[str] = set()

    def waiting(self) -> list[Needs]:
        """The needs of the entries that have seeds to hand out."""
        return [needs for needs, turns in self._turns.items() if turns]

    def take(self, needs: Needs, slots: int) -> Batch:
        """The next batch with these needs, for a cluster that runs `slots` of them at once."""
        index = self._turns[needs].popleft()
        task, progress = self._tasks[index], self._progress[index]
        if progress.returned:
            batch = progress.returned.popleft()
        else:
            end = progress.taken + self._size(index, slots)
            batch = Batch(index, [*map(int, task.seeds[progress.taken : end])])
            progress.taken += len(batch.seeds)
        self._queue(index)
        return batch

    def _size(self, index: int, slots: int) -> int:
        task, progress = self._tasks[index], self._progress[index]
        if not progress.trials:
            return 1
        each = progress.seconds / progress.trials + _TRIAL_OVERHEAD
        if not progress.succeeded and progress.failures:
            return max(1, min(progress.failures, int(1 / each)))
        target = batch_seconds(slots, task.needs) / each
        # Towards the end batches shrink, so that no worker is left alone with a long one.
        share = max((len(task.seeds) - progress.taken) / (2 * slots), target / 5)
        return math.ceil(min(target, share, _MOST_SEEDS))

    def _queue(self, index: int) -> None:
        task, progress = self._tasks[index], self._progress[index]
        if progress.returned or progress.taken < len(task.seeds):
            self._turns[task.needs].append(index)

    def give_back(self, batch: Batch) -> None:
        """Have a batch handed out again."""
        task, progress = self._tasks[batch.task], self._progress[batch.task]
        was_queued = progress.returned or progress.taken < len(task.seeds)
        progress.returned.append(batch)
        if not was_queued:
            self._queue(batch.task)

    def dead_metrics(self, batch: Batch) -> dict[str, str]:
        """The metrics that a batch leaves out, with their errors. One that keeps dying is too."""
        deaths = self._progress[batch.task].metric_deaths
        reason = f"not measured: it ended its process on {_FAILURES} trials of this entry"
        return {m: reason for m in deaths if deaths[m] >= _FAILURES} | dict(batch.dead_metrics)

    def finish(
        self,
        batch: Batch,
        outcomes: list[Outcome],
        printed: str = "",
        dead_metrics: Mapping[str, str] = {},
    ) -> Iterator[Batch]:
        """Take in the outcomes of a task's first seeds. Yields all that is now to be stored.

        If a metric ended the process after the next trial, that trial is played again without it.
        """
        progress = self._progress[batch.task]
        rest = batch.seeds[len(outcomes) :]
        if dead_metrics:
            progress.metric_deaths.update(dead_metrics.keys())
            dead = {**batch.dead_metrics, **dead_metrics}
            self.give_back(Batch(batch.task, [rest.pop(0)], dead_metrics=dead))
        step = max(len(outcomes), math.ceil(len(rest) / 8), 1)
        for start in range(0, len(rest), step):
            self.give_back(batch._replace(seeds=rest[start : start + step], losses=0, alone=False))
        if not outcomes:
            return
        progress.trials += len(outcomes)
        progress.seconds += sum(outcome.seconds for outcome in outcomes)
        progress.failures += sum(outcome.went_wrong for outcome in outcomes)
        progress.succeeded |= any(outcome.status == "ok" for outcome in outcomes)
        yield batch._replace(outcomes=outcomes, printed=printed)

        if progress.failures and self._tasks[batch.task].all_or_nothing:
            yield from self._abandon(batch.task, "not run: another of its trials failed")
        version = self._tasks[batch.task].version
        least = 2 if version in self._hopeless else _FAILURES
        costly = progress.seconds >= _WASTED_SECONDS * least / _FAILURES
        if not progress.succeeded and progress.failures >= (least if costly else _CHEAP_FAILURES):
            self._hopeless.add(version)
            reason = f"not run: {progress.failures} trials of this entry failed, and none succeeded"
            yield from self._abandon(batch.task, reason)

    def lose(self, batch: Batch, cause: str, *, memory: bool = False) -> Iterator[Batch]:
        """A task's worker died. Halving finds a seed that is to blame, and spares the others.

        Out of memory, Ray may kill a bystander; so a seed is blamed only once it has run alone.
        """
        if len(batch.seeds) > 1:
            middle = len(batch.seeds) // 2
            self.give_back(Batch(batch.task, batch.seeds[:middle]))
            self.give_back(Batch(batch.task, batch.seeds[middle:]))
        elif batch.losses + 1 < _MOST_LOSSES and not (memory and batch.alone):
            self.give_back(batch._replace(losses=batch.losses + 1, alone=memory))
        else:
            seed = batch.seeds[0]
            lost = Outcome(seed, "failed", error=f"seed {seed}: {cause}")
            self._progress[batch.task].seconds += _WASTED_SECONDS / _FAILURES
            yield from self.finish(batch, [lost])

    def refuse(self, needs: Needs, batches: Sequence[Batch], reason: str) -> Iterator[Batch]:
        """Fail all trials with these needs, those of `batches` included."""
        for batch in batches:
            self.give_back(batch)
        for index in list(self._turns[needs]):
            yield from self._abandon(index, reason)

    def _abandon(self, index: int, reason: str) -> Iterator[Batch]:
        task, progress = self._tasks[index], self._progress[index]
        seeds = [seed for batch in progress.returned for seed in batch.seeds]
        seeds += map(int, task.seeds[progress.taken :])
        if seeds:
            progress.returned.clear()
            progress.taken = len(task.seeds)
            self._turns[task.needs].remove(index)
        for start in range(0, len(seeds), _MOST_SEEDS):
            chunk = seeds[start : start + _MOST_SEEDS]
            yield Batch(index, chunk, [Outcome(seed, "failed", error=reason) for seed in chunk])
