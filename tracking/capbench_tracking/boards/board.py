"""A scenario's leaderboards: their settings, their rows and the trials of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from capbench_tracking.boards.sign_flips import LEAST_SEEDS
from capbench_tracking.measures import Measure
from capbench_tracking.ranking import Declarations
from capbench_tracking.records import MetricRecord, PolicyRecord, Request, Seeds, SettingRecord
from capbench_tracking.store import parts
from capbench_tracking.store.entry import StoredEntry
from capbench_tracking.store.experiment import Experiment

T = TypeVar("T")
OLD_CODE = " (old code)"


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Whose board, and what narrows or widens it.

    Two files may share a scenario's name, so requests made from `files` come before others.
    """

    owner: str
    policies: Sequence[str] = ()
    seeds: Sequence[int] | None = None
    everything: bool = False
    latest: bool = False
    files: Sequence[str] = ()
    metric: str | None = None  # by default each scenario's objective


@dataclass(frozen=True, eq=False)
class Row:
    """An entry on a board. `name` is its label, with what tells it from others of that label."""

    name: str
    request: Request  # the last that asked for it
    policy: PolicyRecord
    seeds: Seeds
    trials: pd.DataFrame
    entry: StoredEntry | None
    outdated: bool  # whether it has been run with other code or inputs since
    metric_errors: dict[str, pd.Series]  # by column, for the trials that lack its value
    in_other_world: bool = False  # whether its environment had other inputs than the board's
    inputs_mark: str = ""  # tells it from rows that differ from it only in their inputs

    @property
    def owner(self) -> str:
        return self.request.owner

    @property
    def title(self) -> str:
        """Its name as people read it."""
        return self.name + OLD_CODE if self.outdated else self.name

    @property
    def names(self) -> set[str]:
        """All that a user may call it."""
        return {self.name, self.title, self.policy.label}

    @cached_property
    def problem(self) -> str | None:
        """Why it cannot be ranked, if it cannot."""
        if self.in_other_world:
            return "its environment had other inputs"
        counts, total = self.trials["status"].value_counts(), len(self.seeds)
        words = {"failed": "failed", "timeout": "timed out", "skipped": "skipped"}
        reasons = [f"{counts[s]:,} of {total:,} {w}" for s, w in words.items() if s in counts]
        if len(self.trials) < total:
            reasons.append(f"lacks {total - len(self.trials):,} of {total:,} seeds")
        if not reasons:
            return None
        errors = self.trials["error"].dropna()
        return ", ".join(reasons) + (f": {errors.iloc[0].splitlines()[0]}" if len(errors) else "")

    @property
    def failures(self) -> pd.DataFrame:
        """The trials that failed or timed out."""
        return self.trials[self.trials["status"].isin(["failed", "timeout"])]

    def column(self, name: str) -> np.ndarray:
        """A column of the trials as floats, NaN for empty."""
        return np.asarray(self.trials[name].to_numpy(np.float64, na_value=np.nan))

    def details(self, table: parts.Table) -> pd.DataFrame:
        """The `rounds` or `arms` of those of its `ok` trials that have them."""
        rows = self.entry.read(table) if self.entry else parts.merge(table, [])
        return rows[rows["seed"].isin(self.trials["seed"][self.trials["status"] == "ok"])]


@dataclass(frozen=True, kw_only=True, eq=False)
class SettingBoard:
    scenario: str
    setting: SettingRecord
    seeds: Seeds
    rows: list[Row]
    measure: Measure
    declarations: Declarations
    metrics: Sequence[MetricRecord]

    @property
    def title(self) -> str:
        name = self.setting.name
        return self.scenario if name == "default" else f"{self.scenario}: {name}"

    @cached_property
    def metric_columns(self) -> list[str]:
        """The scenario's metrics, and then its environment's own measures."""
        stored = (name for row in self.rows for name in row.trials if name.startswith("metrics."))
        return list(dict.fromkeys([*(metric.column for metric in self.metrics), *stored]))

    @property
    def has_too_few_seeds(self) -> bool:
        """Whether it has rows to separate, and no values could do so."""
        return len(self.seeds) < LEAST_SEEDS and len(self.rows) > 1

    @property
    def ranked(self) -> list[Row]:
        """The rows that have an `ok` trial, with the measure, for every seed."""
        return [row for row in self.rows if self.problem(row) is None]

    def values(self, row: Row) -> np.ndarray:
        """A row's measure by seed, NaN for empty."""
        name = self.measure.column
        values = row.column(name) if name in row.trials else np.full(len(row.trials), np.nan)
        if not self.measure.may_be_never:
            return values
        could = ~np.isnan(row.column("converged" if name == "convergence_time" else "regret"))
        return np.where(np.isnan(values) & could, self.setting.horizon + 1, values)

    def scores(self, rows: Sequence[Row]) -> np.ndarray:
        """The measure by row and seed, with its sign such that less is better."""
        values = np.array([self.values(row) for row in rows])
        return -values if self.measure.better == "higher" else values

    def problem(self, row: Row) -> str | None:
        """Why a row cannot be ranked, if it cannot."""
        if row.problem or not (empty := np.isnan(self.values(row)).sum()):
            return row.problem
        errors = row.metric_errors.get(self.measure.column, ())
        cause = f": {next(iter(errors)).splitlines()[0]}" if len(errors) else ""
        return f"has no {self.measure.title} on {empty:,} of {len(self.seeds):,} seeds{cause}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Board:
    """A scenario's leaderboards. `request` is the one that chose its settings and seeds."""

    experiment: Experiment
    request: Request
    settings: list[SettingBoard]
    selection: Selection

    @property
    def rows(self) -> list[Row]:
        return [row for setting in self.settings for row in setting.rows]

    def is_latest(self, row: Row) -> bool:
        """Whether `request` asked for a row."""
        return (row.policy.label, row.policy.version) in self.request.versions


def once(work: Callable[[SettingBoard], T]) -> Callable[[SettingBoard], T]:
    """Keep what `work` makes of a setting's board for as long as that board lives."""
    known: WeakKeyDictionary[SettingBoard, T] = WeakKeyDictionary()
    return lambda board: known[board] if board in known else known.setdefault(board, work(board))
