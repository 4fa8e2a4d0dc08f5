"""A setting's leaderboard: each row's figures and rank."""

from dataclasses import dataclass, field

import numpy as np

from capbench_tracking.boards import statistics
from capbench_tracking.boards.board import Row, SettingBoard, once


@dataclass(frozen=True, kw_only=True)
class Figures:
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


@dataclass(frozen=True)
class Standing:
    row: Row
    figures: Figures
    diagnostics: dict[str, float] = field(default_factory=dict)


@once
def standings(board: SettingBoard) -> list[Standing]:
    """The ranked rows by mean regret, then the others."""
    return _ranked(board) + [_unranked(row) for row in board.rows if row.problem]


def _ranked(board: SettingBoard) -> list[Standing]:
    rows = sorted(board.ranked, key=lambda row: (row.column("regret").mean(), row.name))
    if not rows:
        return []
    regrets = np.array([row.column("regret") for row in rows])
    leader = float(regrets[0].mean())
    found = []
    for row, regret, rank in zip(rows, regrets, statistics.ranks(regrets), strict=True):
        mean, half = float(regret.mean()), float(statistics.half_width(regret))
        best = float(row.column("best_value").mean()) * board.setting.horizon
        converged = row.column("converged")
        has_bounds = not np.isnan(converged).all()
        figures = Figures(
            rank=rank,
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
            wrong_capacities=float(np.nanmean(row.column("wrong_capacities")))
            if has_bounds
            else None,
            seconds=float(row.column("seconds").mean()),
        )
        reported = row.trials.filter(regex=r"^diagnostics\.").mean().dropna()
        found.append(Standing(row, figures, {name: float(v) for name, v in reported.items()}))
    return found


def _unranked(row: Row) -> Standing:
    seeds = int((row.trials["status"] == "ok").sum())
    return Standing(row, Figures(seeds=seeds, failed=len(row.failures), note=row.problem))
