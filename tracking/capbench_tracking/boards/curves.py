"""Regret and bounds over time, averaged over seeds."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from capbench_tracking.boards.board import Row, SettingBoard, once
from capbench_tracking.boards.standings import standings
from capbench_tracking.boards.statistics import Floats, half_width
from capbench_tracking.records import Seeds


@dataclass(frozen=True)
class Curve:
    """Means by round. `band` is half the 95% interval of the regret; NaN stands for empty."""

    row: Row
    rounds: Floats
    regret: Floats
    band: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Curves:
    """The ranked entries' curves in rank order, all over the same seeds."""

    seeds: Seeds
    curves: list[Curve]
    capacity: float | None  # the mean total capacity


@once
def curves_of(board: SettingBoard) -> Curves:
    """Over the seeds whose rounds every ranked entry has kept."""
    rows = [standing.row for standing in standings(board) if standing.figures.rank]
    tables = [row.details("rounds") for row in rows]
    seeds = reduce(np.intersect1d, [table["seed"].unique() for table in tables], board.seeds)
    if not rows or not len(seeds):
        return Curves(seeds[:0], [], None)
    curves = []
    for row, table in zip(rows, tables, strict=True):
        table = table[table["seed"].isin(seeds)]
        rounds, regret, lower, upper = (
            table[name].to_numpy(np.float64).reshape(len(seeds), -1)
            for name in ("round", "regret", "lower", "upper")
        )
        means = (values.mean(axis=0) for values in (lower, upper))
        curves.append(Curve(row, rounds[0], regret.mean(axis=0), half_width(regret), *means))
    arms = rows[0].details("arms")
    capacity = float(arms["capacity"][arms["seed"].isin(seeds)].sum()) / len(seeds)
    return Curves(seeds, curves, capacity or None)
