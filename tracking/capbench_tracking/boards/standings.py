"""A setting's leaderboard: each row's figures and place."""

from dataclasses import dataclass, field

import numpy as np

from capbench_tracking.boards import statistics
from capbench_tracking.boards.board import Row, SettingBoard, once
from capbench_tracking.boards.measures import REGRET
from capbench_tracking.boards.places import places


@dataclass(frozen=True, kw_only=True)
class RowStats:
    """The leaderboard's own columns. An entry that is not ranked has no figures but its counts."""

    rank: int | None = None
    seeds: int
    failed: int
    regret: float | None = None
    regret_low: float | None = None
    regret_high: float | None = None
    regret_median: float | None = None
    regret_worst: float | None = None
    ratio: float | None = None
    share_of_best: float | None = None
    converged: float | None = None
    convergence_time: float | None = None
    optimal_from: float | None = None
    wrong_capacities: float | None = None
    seconds: float | None = None
    note: str | None = None
    recovery_time: float | None = None
    place: int | None = None
    place_best: int | None = None
    place_worst: int | None = None
    seeds_to_narrow: int | None = None
    convergence_time_low: float | None = None
    convergence_time_high: float | None = None


@dataclass(frozen=True, kw_only=True)
class MeasureStats:
    """The figures of a measure other than regret. `never` is the share of such trials."""

    mean: float
    low: float | None
    high: float | None
    median: float | None
    never: float | None


@dataclass(frozen=True)
class Standing:
    """`means` has each diagnostic and metric that all of its trials have."""

    row: Row
    stats: RowStats
    means: dict[str, float] = field(default_factory=dict)
    measured: MeasureStats | None = None


@once
def standings(board: SettingBoard) -> list[Standing]:
    """The ranked rows by the mean of the measure, then the others."""
    problems = {row: board.problem(row) for row in board.rows}
    return _ranked(board) + [_unranked(row, why) for row, why in problems.items() if why]


def _measured(board: SettingBoard, row: Row) -> MeasureStats | None:
    if board.measure is REGRET:
        return None
    values = board.values(row)
    mean, half = float(values.mean()), float(statistics.half_width(values))
    never = (values > board.setting.horizon) & board.measure.may_be_never
    return MeasureStats(
        mean=mean,
        low=max(mean - half, 0.0 if values.min() >= 0 else -np.inf) if len(values) > 1 else None,
        high=mean + half if len(values) > 1 else None,
        median=statistics.censored_median(np.where(never, np.nan, values)),
        never=float(never.mean()) if board.measure.may_be_never else None,
    )


def _ranked(board: SettingBoard) -> list[Standing]:
    rows = sorted(board.ranked, key=lambda row: (board.scores([row]).mean(), row.name))
    if not rows:
        return []
    regrets = np.array([row.column("regret") for row in rows])
    leader = min(float(regret.mean()) for regret in regrets)
    found = []
    for row, regret, place in zip(rows, regrets, places(board.scores(rows)), strict=True):
        mean, half = float(regret.mean()), float(statistics.half_width(regret))
        best = float(row.column("best_value").mean()) * board.setting.horizon
        converged, recovery = row.column("converged"), row.column("recovery_time")
        wrong = float(row.column("wrong_capacities").mean())
        has_bounds = not np.isnan(converged).all()
        earliest, latest = statistics.median_interval(row.column("convergence_time"))
        stats = RowStats(
            rank=place.rank,
            place=place.place,
            place_best=place.best,
            place_worst=place.worst,
            seeds_to_narrow=place.seeds,
            convergence_time_low=earliest,
            convergence_time_high=latest,
            seeds=len(regret),
            failed=0,
            regret=mean,
            regret_low=max(mean - half, 0.0) if len(regret) > 1 else None,
            regret_high=mean + half if len(regret) > 1 else None,
            regret_median=float(np.median(regret)),
            regret_worst=float(regret.max()),
            ratio=1.0 if mean == leader else mean / leader if leader else None,
            share_of_best=1 - mean / best if best > 0 else None,
            converged=float((converged == 1).mean()) if has_bounds else None,
            convergence_time=statistics.censored_median(row.column("convergence_time")),
            optimal_from=statistics.censored_median(row.column("optimal_from")),
            wrong_capacities=None if np.isnan(wrong) else wrong,
            seconds=float(row.column("seconds").mean()),
            recovery_time=None if np.isnan(recovery).all() else float(np.nanmean(recovery)),
        )
        # A mean over only some seeds could not be compared with another row's.
        own = row.trials.filter(regex=r"^(diagnostics|metrics)\.").mean(skipna=False)
        means = {name: float(mean) for name, mean in own.dropna().items()}
        found.append(Standing(row, stats, means, _measured(board, row)))
    return found


def _unranked(row: Row, why: str) -> Standing:
    seeds = int((row.trials["status"] == "ok").sum())
    return Standing(row, RowStats(seeds=seeds, failed=len(row.failures), note=why))
