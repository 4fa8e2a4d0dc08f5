"""Leaderboards as cells of text, for every format that people read."""

import itertools
import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from capbench_tracking.boards.board import OLD_CODE, Board, SettingBoard
from capbench_tracking.boards.measures import REGRET
from capbench_tracking.boards.overall import Overall, overall
from capbench_tracking.boards.standings import Figures, Measured, Standing, standings

DASH = "-"
_OLD_CODE_NOTE = "Old code: that policy has been edited since. Run the row again to compare fairly."


@dataclass(frozen=True)
class Sheet:
    """A table of plain text. A row has its cells by the names in `header`, and lacks the empty.

    Attributes:
        text_columns: the columns that are set flush left.
        parts: the columns of narrower tables, for where the whole does not fit.
    """

    title: str
    header: Sequence[str]
    rows: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    text_columns: Sequence[str] = ()
    parts: tuple[Sequence[str], ...] = ()

    def cells(self, columns: Sequence[str]) -> list[list[str]]:
        return [[row.get(name, DASH) for name in columns] for row in self.rows]


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(
        repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") and c not in "\n\t" else c
        for c in text
    )


def number(value: Any, longest: float = 1e9) -> str:
    """At least three significant digits, and all the whole ones."""
    if pd.isna(value):
        return DASH
    size = abs(value)
    if size >= longest or 0 < size < 1e-3:
        return f"{value:.2e}"
    decimals = max(0, 2 - math.floor(math.log10(size))) if size else 0
    return f"{value:,.{decimals}f}"


def _percent(share: float | None, decimals: int) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return DASH
    if share < -9.99:  # plays that cost far more than they earn
        return "<-999%"
    step, shown = 10**-decimals, round(100 * share, decimals)
    if shown == 100 and share < 1:
        return f">{100 - step:.{decimals}f}%"
    return f"<{step}%" if shown == 0 < share else f"{shown:.{decimals}f}%"


def _round(median: float | None, horizon: int) -> str:
    return f">{horizon}" if median is None else f"{median:.1f}".removesuffix(".0")


def convergence(figures: Figures, horizon: int) -> str:
    """The median convergence time, `>T` if it lies past the horizon, a dash with no bounds."""
    return DASH if figures.converged is None else _round(figures.convergence_time, horizon)


def _duration(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _interval(low: Any, high: Any) -> str:
    return DASH if pd.isna(low) else f"{number(low)} to {number(high)}"


def _figure_cells(figures: Figures, horizon: int) -> dict[str, str]:
    return {
        "rank": str(figures.rank),
        "regret": number(figures.regret),
        "95% interval": _interval(figures.regret_low, figures.regret_high),
        "ratio": number(figures.ratio, 1e6),
        "of best": _percent(figures.share_of_best, 1),
        "median": number(figures.regret_median),
        "worst": number(figures.regret_worst),
        "converged": _percent(figures.converged, 0),
        "conv. time": convergence(figures, horizon),
        "wrong": DASH if figures.wrong_capacities is None else f"{figures.wrong_capacities:.2g}",
        "time": _duration(figures.seconds or 0),
    }


def _measured_cells(measured: Measured, horizon: int) -> dict[str, str]:
    """Where some trials never got there, the true mean is at least the one that we know."""
    cells = {"mean": f">={number(measured.mean)}" if measured.never else number(measured.mean)}
    cells["95% interval"] = DASH if measured.never == 1 else _interval(measured.low, measured.high)
    cells["median"] = number(measured.median)
    if measured.never is not None:
        cells |= {"median": _round(measured.median, horizon), "never": _percent(measured.never, 0)}
    return cells


def _cells(board: SettingBoard, standing: Standing) -> dict[str, str]:
    cells, horizon = {"policy": standing.row.title}, board.setting.horizon
    if standing.figures.rank is None:
        return cells
    cells |= _figure_cells(standing.figures, horizon)
    if standing.figures.recovery_time is not None:
        cells["recovery"] = number(standing.figures.recovery_time)
    cells |= {m.column: number(standing.means.get(m.column)) for m in board.metrics}
    return cells | (_measured_cells(standing.measured, horizon) if standing.measured else {})


def _notes(board: SettingBoard) -> Iterator[str]:
    for standing in standings(board):
        if standing.figures.rank is None:
            yield f"{standing.row.title} is not ranked: {str(standing.figures.note)[:300]}"
            continue
        for column, errors in standing.row.metric_errors.items():
            if len(errors) and board.measure is REGRET:
                cause = errors.iloc[0].splitlines()[0][:300]
                yield f"{standing.row.title} has no {column}: {cause}"
    if any(row.outdated for row in board.rows):
        yield _OLD_CODE_NOTE
    if any(standing.measured and standing.measured.never for standing in standings(board)):
        yield f"A trial that never got there counts as round {board.setting.horizon + 1:,}."
    ranks = [standing.figures.rank for standing in standings(board) if standing.figures.rank]
    if len(board.seeds) == 1:
        yield "One seed gives no interval, and cannot separate policies."
    elif len(set(ranks)) < len(ranks):
        yield "Entries share a rank where a paired test cannot separate them."


def setting_sheet(board: SettingBoard) -> Sheet:
    """One setting's leaderboard."""
    horizon, seeds, measure = board.setting.horizon, len(board.seeds), board.measure
    rows = [_cells(board, standing) for standing in standings(board)]
    title = f"{board.title} ({seeds:,} seed{'s' * (seeds > 1)}, horizon {horizon:,})"
    own = ["recovery"] if any("recovery" in row for row in rows) else []
    groups = [
        ["regret", "95% interval", "ratio", "of best"],
        ["median", "worst", "converged", "conv. time", "wrong", "time"],
        own + [metric.column for metric in board.metrics],
    ]
    if measure is not REGRET:
        title += f", by {measure.title}: {measure.direction}"
        never = ["never"] if measure.may_be_never else []
        groups = [["mean", "95% interval", "median", *never], ["regret", "of best"]]
    header = ["rank", "policy", *itertools.chain(*groups)]
    parts = tuple(["rank", "policy", *group] for group in groups if group)
    return Sheet(title, header, rows, list(_notes(board)), ["policy"], parts)


def overall_sheet(found: Overall) -> Sheet:
    """The table across settings."""
    ratio = "regret ratio (geometric mean)"
    rows = [
        {
            "policy": row.policy + OLD_CODE if row.outdated else row.policy,
            "mean rank": f"{row.mean_rank:.2f}",
            "wins": f"{row.wins} of {row.settings}",
            ratio: number(row.regret_ratio),
        }
        for row in found.table.itertuples()
    ]
    return Sheet("Overall", ["policy", "mean rank", "wins", ratio], rows, found.notes, ["policy"])


def leaderboard_sheets(boards: Sequence[Board]) -> list[Sheet]:
    """Every setting's leaderboard, then the overall table if there are several."""
    sheets = [setting_sheet(setting) for board in boards for setting in board.settings]
    return [*sheets, overall_sheet(overall(boards))] if len(sheets) > 1 else sheets


def comparison_sheet(table: pd.DataFrame) -> Sheet:
    """The table of `compare`."""
    a, b = table["a"].iloc[0], table["b"].iloc[0]
    rows, notes = [], []
    for row in table.itertuples():
        setting = (
            row.setting if table["scenario"].nunique() == 1 else f"{row.scenario}: {row.setting}"
        )
        rows.append({"setting": setting})
        if pd.notna(row.note):
            notes.append(f"{setting}: {row.note[:300]}")
            continue
        rows[-1] |= {
            "A - B": number(row.difference),
            "95% interval": _interval(row.difference_low, row.difference_high),
            "better": "tie" if pd.isna(row.better) else "A" if row.better == a else "B",
            "seeds": f"{row.seeds:,}",
            "A": number(row.mean_a),
            "B": number(row.mean_b),
            "p": DASH if pd.isna(row.p_value) else f"{row.p_value:.2g}",
        }
    main, more = ["setting", "A - B", "95% interval", "better"], ["seeds", "A", "B", "p"]
    a, b = (
        n + OLD_CODE if table[f"outdated_{side}"].any() else n for side, n in (("a", a), ("b", b))
    )
    metric = table["metric"].iloc[0].removeprefix("metrics.")
    title = f"Paired difference in {metric}: A is {a}, B is {b}"
    return Sheet(title, main + more, rows, notes, ["setting"], (main, ["setting", *more]))
