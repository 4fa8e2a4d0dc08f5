"""Telling the user about a trial that goes on for long, or stands still."""

from collections.abc import Sequence

from capbench.errors import argument
from capbench.execution.work import Status
from capbench.runs.progress import Reporter


class Watch:
    """Takes a back end's statuses. `works` has a name and a horizon for each of its works."""

    def __init__(self, works: Sequence[tuple[str, int]], reporter: Reporter) -> None:
        self._works, self._reporter = works, reporter
        self._first_seen: dict[tuple[int, int], Status] = {}
        self._named: set[tuple[str, str]] = set()

    def __call__(self, status: Status) -> None:
        name, horizon = self._works[status.work]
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
        first, left = self._first_seen.setdefault((status.work, status.seed), status), None
        if status.round > first.round:
            pace = (status.moment - first.moment) / (status.round - first.round)
            left = pace * (horizon - status.round)
        if status.moment > first.moment:
            where = f"{name}, seed {status.seed}: round {status.round:,} of {horizon:,}"
            self._reporter.long_trial(where, left)
