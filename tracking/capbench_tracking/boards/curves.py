"""Regret and bounds over time, averaged over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from capbench_tracking.boards.board import Row, SettingBoard, once
from capbench_tracking.boards.standings import standings
from capbench_tracking.boards.statistics import Floats, half_width
from capbench_tracking.records import Seeds


@dataclass(frozen=True)
class Curve:
    """Means by round. `band` is half the 95% interval of the regret; NaN stands for empty.

    `best` is the cumulative best value, which only worlds other than a static instance keep.
    """

    row: Row
    rounds: Floats
    regret: Floats
    band: Floats
    lower: Floats
    upper: Floats
    best: Floats
    value: Floats


@dataclass(frozen=True)
class Curves:
    """The ranked entries' curves in rank order, all over the same seeds."""

    seeds: Seeds
    curves: list[Curve]
    capacity: float | None  # the mean total capacity, where it stays the same
    changes: Sequence[float] = ()  # the rounds in which an arm changes on most seeds


@once
def curves_of(board: SettingBoard) -> Curves:
    """Over the seeds whose rounds the ranked entries have kept. One that has none is left out."""
    tables = {s.row: s.row.details("rounds") for s in standings(board) if s.stats["rank"]}
    kept = {row: table["seed"].unique() for row, table in tables.items()}
    seeds = board.seeds
    for row in sorted(kept, key=lambda row: -len(kept[row])):
        if len(shared := np.intersect1d(seeds, kept[row])):
            seeds = shared
        else:
            del tables[row]
    if not tables:
        return Curves(seeds[:0], [], None)
    curves = []
    for row, table in tables.items():
        table = table[table["seed"].isin(seeds)]
        rounds, regret, lower, upper, best, value, changed = (
            table[name].to_numpy(np.float64).reshape(len(seeds), -1)
            for name in ("round", "regret", "lower", "upper", "best_total", "value", "changed_at")
        )
        means = (values.mean(axis=0) for values in (lower, upper, best, value))
        curves.append(Curve(row, rounds[0], regret.mean(axis=0), half_width(regret), *means))
    if np.isfinite(changed).any():
        rounds, counts = np.unique(
            np.concatenate(list(map(np.unique, changed))), return_counts=True
        )
        return Curves(
            seeds, curves, None, rounds[(2 * counts > len(seeds)) & (rounds > 0)].tolist()
        )
    for arms in (row.details("arms") for row in tables):
        if np.isin(seeds, arms["seed"]).all():
            capacity = float(arms["capacity"][arms["seed"].isin(seeds)].sum()) / len(seeds)
            return Curves(seeds, curves, capacity or None)
    return Curves(seeds, curves, None)
