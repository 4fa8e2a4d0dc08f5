"""What every back end is told, and what it offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from capbench.execution.work import Events, Watcher, Work


@dataclass(frozen=True)
class RaySetup:
    """How work is to run on Ray.

    Attributes:
        site: how a sandbox is set up: its ``folder``, changes to its ``environment``, and either
            its import ``path`` or an ``archive`` of code. ``id`` tells one run's from another's.
        patience: the seconds to wait for a node that can meet a demand.
    """

    site: dict[str, Any]
    embedded: bool
    cpus: int | None
    timeout: float | None
    patience: float


class Backend(Protocol):
    """Somewhere to run trials, any number of times until it is closed."""

    description: str

    def run(self, works: Sequence[Work], watch: Watcher = ...) -> Events:
        """Run all the work. It may begin before the first event is asked for."""

    def close(self) -> None:
        """Leave no process behind."""
