"""The columns that a leaderboard can rank by."""

from collections.abc import Sequence
from dataclasses import dataclass

from capbench_tracking.records import MetricRecord


@dataclass(frozen=True)
class Measure:
    """A column of the trials. Where it may be "never", that counts as round T + 1."""

    column: str
    higher_is_better: bool = False
    may_be_never: bool = False

    @property
    def title(self) -> str:
        return self.column.removeprefix("metrics.")

    @property
    def direction(self) -> str:
        return f"{'higher' if self.higher_is_better else 'lower'} is better"


REGRET = Measure("regret")
BUILT_IN = (
    REGRET,
    Measure("convergence_time", may_be_never=True),
    Measure("optimal_from", may_be_never=True),
    Measure("converged", higher_is_better=True),
    *map(Measure, ("wrong_capacities", "recovery_time", "seconds")),
)


def measures_of(metrics: Sequence[MetricRecord]) -> dict[str, Measure]:
    """What a board has, by name. A metric goes by its column, and by its label if that is free."""
    own = [Measure(metric.column, metric.better == "higher") for metric in metrics]
    return {m.title: m for m in own} | {m.column: m for m in (*BUILT_IN, *own)}


def measure_named(name: str, metrics: Sequence[MetricRecord]) -> Measure:
    """A diagnostic, or a metric that this board lacks, is taken to be better when lower."""
    return measures_of(metrics).get(name) or Measure(name)
