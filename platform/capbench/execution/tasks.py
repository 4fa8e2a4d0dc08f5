"""What a back end is given to play, and what it gives back."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from capbench.parsing.notation import counted
from capbench_tracking.inputs import Reading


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
class Task:
    """Some seeds of one entry, for a back end to play. It needs none of the plugins' code."""

    label: str
    horizon: int
    entry: bytes  # pickled; only the process that plays opens it
    data: Sequence[bytes] = ()  # for each plugin, the zip of the files that its parameters name
    process: str = ""  # trials may share a process only if this is the same
    seeds: Sequence[int]
    needs: Needs
    version: str  # of the policy
    has_succeeded: bool = False  # whether the entry has an `ok` trial already
    timeout: float | None = None  # of a trial, where the run sets none
    all_or_nothing: bool = False  # whether one failure makes its other trials pointless


class MetricValue(NamedTuple):
    """A metric's value, which may be empty, or why it failed."""

    value: float | None
    error: str | None = None


class Outcome(NamedTuple):
    """What came of one trial."""

    seed: int
    status: str
    values: Mapping[str, Any] = {}  # by the columns of the trials table
    error: str | None = None
    rounds: bytes = b""  # rows of `ROUND_ROW`, if they are kept
    arms: bytes = b""  # rows of `ARM_ROW`, likewise
    metrics: Mapping[str, MetricValue] = {}  # by version
    # By the version of each user's plugin, what it has read since the batch's outcome before.
    readings: Mapping[str, Sequence[Reading]] = {}
    exhausted: bool = False  # whether it ran out of memory or files, so that its process is spent

    @property
    def seconds(self) -> float:
        return self.values.get("seconds") or 0.0

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "timeout")


class Batch(NamedTuple):
    """The seeds of a task that one worker plays at a time. It comes back with their outcomes."""

    task: int  # its place among the tasks
    seeds: list[int]
    outcomes: Sequence[Outcome] = ()
    printed: str = ""  # by the plugins
    losses: int = 0  # the workers that have died under its seeds
    alone: bool = False  # whether it needs a node to itself
    dead_metrics: Mapping[str, str] = {}  # by version, why each ended a process on its one seed


class Status(NamedTuple):
    """The round that a long trial had come to at some moment, on the clock of its machine.

    `stuck_at` has the user's lines of its stack, once it has stood still for long.
    """

    task: int
    seed: int
    round: int
    moment: float
    stuck_at: str = ""


Watcher = Callable[[Status], object]

Event = Batch | str
"""What a back end yields: a batch, or a notice for the user."""

Events = Generator[Event, None, None]


@dataclass(frozen=True)
class RaySetup:
    """How tasks are to run on Ray."""

    # How a sandbox is set up: its ``folder``, changes to its ``environment``, and either its import
    # ``path`` or an ``archive`` of code. ``id`` tells one run's from another's.
    site: dict[str, Any]
    embedded: bool
    cpus: int | None
    timeout: float | None
    patience: float  # the seconds to wait for a node that can meet a demand


class Backend(Protocol):
    """Somewhere to run trials, any number of times until it is closed."""

    description: str

    def run(self, tasks: Sequence[Task], watch: Watcher = ...) -> Events:
        """Run all the tasks. It may begin before the first event is asked for."""

    def close(self) -> None:
        """Leave no process behind."""
