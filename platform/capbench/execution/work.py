"""What is sent to be run, and what comes back."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from capbench.parsing.notation import counted


class Needs(NamedTuple):
    """What one task reserves. Memory is in bytes."""

    cpus: int = 1
    gpus: float = 0
    memory: int = 0

    def __str__(self) -> str:
        parts = [counted(self.cpus, "CPU")]
        if self.gpus:
            parts.append(counted(self.gpus, "GPU"))
        if self.memory:
            parts.append(f"{self.memory / 1e9:.3g} GB of memory")
        return " and ".join(parts)


@dataclass(frozen=True, kw_only=True)
class Work:
    """The trials of one entry that are not stored yet.

    Attributes:
        recipe: a pickled `Recipe`, which only the process that plays opens.
        data: for each plugin of the recipe, the zip of the files that its parameters name.
        process: trials may share a process only if this is the same.
        has_succeeded: whether the entry has an `ok` trial already.
        timeout: the time limit of a trial, where the run sets none.
        all_or_nothing: whether one failure makes its other trials pointless.
    """

    recipe: bytes
    data: Sequence[bytes] = ()
    process: str = ""
    seeds: Sequence[int]
    needs: Needs
    version: str
    has_succeeded: bool
    timeout: float | None = None
    all_or_nothing: bool = False


class MetricValue(NamedTuple):
    """A metric's value, which may be empty, or why it failed."""

    value: float | None
    error: str | None = None


class Outcome(NamedTuple):
    """A row of the trials table, with the trial's rounds and arms if they are kept."""

    seed: int
    status: str
    regret: float | None = None
    converged: bool | None = None
    convergence_time: int | None = None
    optimal_from: int | None = None
    wrong_capacities: int | None = None
    best_value: float | None = None
    seconds: float | None = None
    error: str | None = None
    diagnostics: dict[str, float] | None = None
    details: dict[str, dict[str, Any]] | None = None
    recovery_time: float | None = None
    metrics: dict[str, MetricValue] | None = None  # by version
    libraries: dict[str, dict[str, str]] | None = None  # by a plugin's version, where it played
    exhausted: bool = False  # whether it ran out of memory or files, so that its process is spent

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "timeout")


class Batch(NamedTuple):
    """Finished trials of the work at index `work`, and what the policy printed meanwhile."""

    work: int
    outcomes: list[Outcome]
    printed: str = ""

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain tuples pickle several times as fast."""
        return _batch, (self.work, [*map(tuple, self.outcomes)], self.printed)


def _batch(work: int, rows: list[tuple[Any, ...]], printed: str) -> Batch:
    return Batch(work, [*map(Outcome._make, rows)], printed)


class Status(NamedTuple):
    """The round that a long trial had come to at some moment, on the clock of its machine.

    `stuck_at` has the user's lines of its stack, once it has stood still for long.
    """

    work: int
    seed: int
    round: int
    moment: float
    stuck_at: str = ""


Watcher = Callable[[Status], object]

Event = Batch | str
"""What a back end yields: a batch, or a notice for the user."""

Events = Generator[Event, None, None]
