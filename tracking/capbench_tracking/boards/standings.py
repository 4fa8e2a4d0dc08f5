"""A setting's leaderboard: each row's figures and place, and the rows to show if room is short."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from capbench_tracking.boards import statistics
from capbench_tracking.boards.board import Board, Row, SettingBoard, once
from capbench_tracking.boards.places import Place, places
from capbench_tracking.measures import REGRET, SUMMARISED, Measure, with_note

_OF_REGRET = ("regret", "regret_low", "regret_high", "regret_median", "regret_worst")
OF_PLACE = ("place", "place_best", "place_worst", "seeds_to_narrow")
COUNTS = ("rank", "seeds", "failed", *OF_PLACE)
COLUMNS = [
    *("rank", "seeds", "failed", *_OF_REGRET, "ratio", "share_of_best"),
    *with_note([measure.column for measure in SUMMARISED], "note"),
    *(*OF_PLACE, "convergence_time_low", "convergence_time_high"),
]

RowStats = dict[str, Any]
"""A value or None for each of `COLUMNS`. A row that is not ranked has only counts and a note."""


@dataclass(frozen=True, kw_only=True)
class MeasureStats:
    """The figures of the measure that ranks a board. `never` is the share of such trials."""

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
    measured: MeasureStats | None = None  # unless the board is ranked by regret


@once
def standings(board: SettingBoard) -> list[Standing]:
    """The ranked rows by the mean of the measure, then the others."""
    rows = sorted(board.ranked, key=lambda row: (board.scores([row]).mean(), row.name))
    leader = min((float(row.column("regret").mean()) for row in rows), default=0)
    placed = zip(rows, places(board.scores(rows)) if rows else (), strict=True)
    found = [_ranked(board, row, place, leader) for row, place in placed]
    for row in board.rows:
        if why := board.problem(row):
            counts = {
                "seeds": int((row.trials["status"] == "ok").sum()),
                "failed": len(row.failures),
            }
            found.append(Standing(row, {**dict.fromkeys(COLUMNS), **counts, "note": why}))
    return found


def _measured(values: statistics.Floats, measure: Measure, horizon: int) -> MeasureStats:
    mean, half = float(values.mean()), float(statistics.half_width(values))
    never = (values > horizon) & measure.may_be_never
    return MeasureStats(
        mean=mean,
        low=max(mean - half, 0.0 if values.min() >= 0 else -np.inf) if len(values) > 1 else None,
        high=mean + half if len(values) > 1 else None,
        median=statistics.censored_median(np.where(never, np.nan, values)),
        never=float(never.mean()) if measure.may_be_never else None,
    )


def _over_seeds(measure: Measure, values: statistics.Floats) -> float | None:
    if measure.may_be_never:
        return statistics.censored_median(values)
    known = values[~np.isnan(values)]
    is_enough = len(known) == len(values) or (len(known) and measure.over_seeds != "mean")
    return float(known.mean()) if is_enough else None


def _of_regret(row: Row, horizon: int, leader: float) -> RowStats:
    regrets, best = row.column("regret"), row.column("best_value").mean() * horizon
    if np.isnan(regrets).any():
        return dict.fromkeys((*_OF_REGRET, "ratio", "share_of_best"))
    regret = _measured(regrets, REGRET, horizon)
    return {
        "regret": regret.mean,
        "regret_low": regret.low,
        "regret_high": regret.high,
        "regret_median": regret.median,
        "regret_worst": float(regrets.max()),
        "ratio": 1.0 if regret.mean == leader else regret.mean / leader if leader else None,
        "share_of_best": float(1 - regret.mean / best) if best > 0 else None,
    }


def _ranked(board: SettingBoard, row: Row, place: Place, leader: float) -> Standing:
    horizon = board.setting.horizon
    earliest, latest = statistics.median_interval(row.column("convergence_time"))
    stats = {
        "rank": place.rank,
        "seeds": len(row.trials),
        "failed": 0,
        **_of_regret(row, horizon, leader),
        **{m.column: _over_seeds(m, row.column(m.column)) for m in SUMMARISED},
        "note": None,
        "place": place.place,
        "place_best": place.best,
        "place_worst": place.worst,
        "seeds_to_narrow": place.seeds,
        "convergence_time_low": earliest,
        "convergence_time_high": latest,
    }
    # A mean over only some seeds could not be compared with another row's.
    own = row.trials.filter(regex=r"^(diagnostics|metrics)\.").mean(skipna=False)
    means = {name: float(mean) for name, mean in own.dropna().items()}
    if board.measure is REGRET:
        return Standing(row, stats, means)
    return Standing(row, stats, means, _measured(board.values(row), board.measure, horizon))


def _family_of(title: str) -> str:
    """The same for labels that differ only in their parameters, as those of a sweep do."""
    stem, bracket, _ = title.partition("(")
    return stem + bracket


def shortlist(
    boards: Sequence[Board],
    most: int,
    most_of_latest: int = 0,
    among: Collection[str] | None = None,
) -> set[str]:
    """Up to `most` titles, or all of the latest requests' if those are at most `most_of_latest`.

    The latest requests' policies come first. Within those and within the older ones, the best of
    each family comes before the second best of any, so that a sweep does not crowd out the rest.
    """
    shares: dict[str, list[float]] = {}
    for setting in (setting for board in boards for setting in board.settings):
        for place, standing in enumerate(standings(setting), 1):
            if among is None or standing.row.title in among:
                shares.setdefault(standing.row.title, []).append(place / len(setting.rows))
    latest = {r.title for board in boards for r in board.rows if board.is_latest(r)}
    seen, turns = Counter[tuple[bool, str]](), {}
    for title in sorted(shares, key=lambda title: sum(shares[title]) / len(shares[title])):
        group = title not in latest, _family_of(title)
        turns[title] = title not in latest, seen[group]
        seen[group] += 1
    wanted = len(latest & shares.keys())
    room = wanted if most < wanted <= most_of_latest else most
    return set(sorted(turns, key=turns.__getitem__)[:room])
