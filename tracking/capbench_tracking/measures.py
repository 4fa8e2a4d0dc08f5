"""Every measure of a trial, declared once. A new one needs only a line in `MEASURES`.

The simulator works each out, the store gives it a column, and boards, tables, reports and MLflow
show it and can rank by it. It stands in this package because the boards may import no other.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from capbench_tracking.quantity import Direction, Quantity

# A user's columns begin with one of the first two. The third tells ours from theirs in a name.
METRICS = "metrics."
DIAGNOSTICS = "diagnostics."
OURS = "capbench."

Totals = Mapping[str, Any]
"""What the simulator has counted in a trial: see `TOTALS` in its ledger."""


@dataclass(frozen=True)
class Measure:
    """A column of the trials.

    Attributes:
        of: its value for one trial, or None for empty.
        better: which way a board ranks by it. None if it describes the world, not the policy,
            or if it is a user's and nobody has said.
        over_seeds: a board's figure. A `mean` is empty if any trial's value is. A `median` is of
            rounds that may never come, and a board that ranks by it counts those as T + 1.
        heading, meaning: for a table's column, and the report's key to it. Without a heading, the
            tables lay it out by themselves.
        quantity: what the environment declares about it.
        is_shadowed: whether it is ours, and the user has a measure of the same name.
    """

    column: str
    unit: str = ""
    of: Callable[[Totals], Any] = lambda totals: None
    kind: type = float
    better: Direction | None = "lower"
    over_seeds: Literal["mean", "mean of those that have it", "median"] = "mean"
    heading: str = ""
    meaning: str = ""
    quantity: Quantity | None = None
    is_shadowed: bool = False

    @property
    def title(self) -> str:
        """The shortest name for it that could mean no other column."""
        if self.is_shadowed:
            return OURS + self.column
        name = self.column.removeprefix(METRICS)
        return self.column if _could_mean_another(name) else name

    @property
    def caption(self) -> str:
        """Its name and unit as the environment declares them, or else its title."""
        quantity = self.quantity
        if quantity is None:
            return self.title
        caption = self.title if _could_mean_another(quantity.name) else quantity.name
        if quantity.unit:
            caption += f" ({quantity.unit})"
        if quantity.per_round:
            caption += " summed over rounds"
        return caption

    @property
    def direction(self) -> str:
        return f"{self.better} is better" if self.better else "no direction is declared"

    @property
    def may_be_never(self) -> bool:
        return self.over_seeds == "median"


REGRET = Measure("regret", "reward", lambda t: t["regret"])
VALUE = Measure("value", "reward", lambda t: t["total_value"], better="higher")
MEASURES = (
    REGRET,
    Measure(
        "converged",
        "share",
        lambda t: t["all_met_since"] > 0 if t["is_judged"] else None,
        kind=bool,
        better="higher",
        over_seeds="mean of those that have it",
    ),
    Measure(
        "convergence_time",
        "rounds",
        lambda t: t["all_met_since"] or None,
        kind=int,
        over_seeds="median",
    ),
    Measure(
        "optimal_from",
        "rounds",
        lambda t: t["last_miss"] + 1 if t["has_best"] and t["last_miss"] < t["round"] else None,
        kind=int,
        over_seeds="median",
    ),
    Measure("wrong_capacities", "arms", lambda t: t["wrong"] if t["is_judged"] else None, int),
    Measure(
        "best_value",
        "reward a round",
        lambda t: t["best_value"] if t["has_best"] else None,
        better=None,
    ),
    Measure("seconds", "seconds", lambda t: t["seconds"]),
    Measure(
        "recovery_time",
        "rounds",
        lambda t: t["recovering"] / t["episodes"] if t["episodes"] and t["has_best"] else None,
        over_seeds="mean of those that have it",
        heading="recovery",
        meaning="After an arm changes, the rounds up to the next change whose value is below 99% "
        "of the best: the mean over changes and trials.",
    ),
    VALUE,
)
SUMMARISED = [measure for measure in MEASURES if measure.better and measure is not REGRET]
"""Those that have one figure on a leaderboard. Regret has several."""
HEADED = [measure for measure in SUMMARISED if measure.heading]


def _could_mean_another(name: str) -> bool:
    """Whether a user's name for a measure reads as one of our columns, or as another's in full."""
    is_ours = any(name == measure.column for measure in MEASURES)
    return is_ours or name.startswith((METRICS, DIAGNOSTICS, OURS))


def with_note(columns: Sequence[str], note: str) -> list[str]:
    """A table's columns, with the one for text where every release has had it."""
    place = columns.index("seconds") + 1
    return [*columns[:place], note, *columns[place:]]


def _row(first: str, *rest: str) -> np.dtype[Any]:
    return np.dtype([(first, "i8"), *((name, "f8") for name in rest)])


# The rows of a trial's two tables. NaN stands for empty.
ROUND_ROW = _row("round", "regret", "lower", "upper", "best_total", "changed_at", "value")
ARM_ROW = _row("arm", "capacity", "utility", "best_plays", "lower", "upper", "convergence_time")


def result_of(trials: Any) -> Any:
    """What tells one play of a trial from another: its regret, or without one its value."""
    if isinstance(trials, Mapping):
        return trials.get("value") if trials.get("regret") is None else trials["regret"]
    return trials["regret"].fillna(trials["value"])
