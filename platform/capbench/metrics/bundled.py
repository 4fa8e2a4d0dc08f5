"""The bundled metrics. The simulator counts them as it goes, so they suit any horizon."""

from capbench.metrics.trace import Trace


def overload(trace: Trace) -> float | None:
    """The plays beyond an arm's capacity, summed over arms and rounds. Empty without capacities."""
    return trace.overload


def moves(trace: Trace) -> float | None:
    """The plays moved between rounds, summed.

    A round counts the plays that arms gain or the plays that arms lose, whichever are more.
    """
    return trace.moves


for _metric in (overload, moves):
    _metric.needs_rounds = False  # type: ignore[attr-defined]
    _metric.better = "lower"  # type: ignore[attr-defined]
