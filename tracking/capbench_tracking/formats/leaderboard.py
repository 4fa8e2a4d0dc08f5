"""One setting's leaderboard as a sheet."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from capbench_tracking.boards.board import Row, SettingBoard
from capbench_tracking.boards.places import TOO_FEW_SEEDS, round_seeds
from capbench_tracking.boards.standings import MeasureStats, RowStats, Standing, standings
from capbench_tracking.boards.statistics import Floats, half_width
from capbench_tracking.formats.sheets import (
    DASH,
    Sheet,
    column_format,
    duration,
    interval,
    number,
    parameter_list,
    percent,
    round_or_later,
    seeds_counted,
    span,
)
from capbench_tracking.measures import HEADED, REGRET, VALUE

Formats = Mapping[str, Callable[[Any], str]]
"""By column, how its numbers are written."""

_OLD_CODE_NOTE = "Old code: that policy, or what it reads, has changed since. Run the row again."
_LEAST_FOR_MEDIAN = 6  # seeds, for an interval


def convergence(stats: RowStats, horizon: int) -> str:
    """The median convergence time, `>T` if it lies past the horizon, a dash with no bounds."""
    return (
        DASH if stats["converged"] is None else round_or_later(stats["convergence_time"], horizon)
    )


def _stats_cells(stats: RowStats, horizon: int, formats: Formats) -> dict[str, str]:
    regret = formats["regret"]
    cells = {
        "place": str(stats["place"]),
        "range": span(stats["place_best"] or 0, stats["place_worst"] or 0),
        "95% interval": interval(stats["regret_low"], stats["regret_high"], regret),
        "ratio": number(stats["ratio"], 1e6),
        "value": formats["value"](stats["value"]),
        "median": regret(stats["regret_median"]),
        "worst": regret(stats["regret_worst"]),
        "time": duration(stats["seconds"] or 0),
    }
    if stats["regret"] is not None:
        cells |= {"regret": regret(stats["regret"]), "of best": percent(stats["share_of_best"], 1)}
    if stats["regret"] is not None and stats["regret_high"] is not None:
        cells["±"] = regret(stats["regret_high"] - stats["regret"])  # for where room is short
    cells |= {
        m.heading: formats[m.column](stats[m.column]) for m in HEADED if stats[m.column] is not None
    }
    if stats["converged"] is not None:
        cells["converged"] = percent(stats["converged"], 0)
        cells["conv. time"] = convergence(stats, horizon)
    if stats["wrong_capacities"] is not None:
        cells["wrong"] = f"{stats['wrong_capacities']:.2g}"
    if stats["converged"] is not None and stats["seeds"] >= _LEAST_FOR_MEDIAN:
        ends = stats["convergence_time_low"], stats["convergence_time_high"]
        cells["its interval"] = " to ".join(dict.fromkeys(round_or_later(e, horizon) for e in ends))
    return cells


def _measured_cells(
    measured: MeasureStats, horizon: int, written: Callable[[Any], str]
) -> dict[str, str]:
    """Where some trials never got there, the true mean is at least the one that we know."""
    cells = {
        "mean": (">=" if measured.never else "") + written(measured.mean),
        "95% interval": interval(
            None if measured.never == 1 else measured.low, measured.high, written
        ),
        "median": written(measured.median),
        "±": written(measured.high and measured.high - measured.mean),
    }
    if measured.never is not None:
        cells |= {
            "median": round_or_later(measured.median, horizon),
            "never": percent(measured.never, 0),
        }
    return cells


def format_of(columns: Sequence[Floats]) -> Callable[[Any], str]:
    """How to write the means of some rows, given each one's values by seed."""
    return column_format((values.mean(), half_width(values)) for values in columns)


def _formats(board: SettingBoard, shown: Sequence[Standing]) -> Formats:
    rows = [standing.row for standing in shown if standing.stats["place"]]
    names = ["regret", "value", *(m.column for m in HEADED), *board.metric_columns]
    formats = {n: format_of([row.column(n) for row in rows if n in row.trials]) for n in names}
    return formats | {"mean": format_of([board.values(row) for row in rows])}


def _cells(board: SettingBoard, standing: Standing, formats: Formats) -> dict[str, str]:
    cells, horizon = {"policy": standing.row.title}, board.setting.horizon
    if standing.stats["place"] is None:
        return cells
    cells |= _stats_cells(standing.stats, horizon, formats)
    cells |= {name: formats[name](standing.means.get(name)) for name in board.metric_columns}
    if standing.measured:
        cells |= _measured_cells(standing.measured, horizon, formats["mean"])
    return cells


def tuned_notes(rows: Iterable[Row]) -> list[str]:
    """The values that each tuned row runs with. Each note begins with the row's title."""
    values = {row.title: parameter_list(row.policy.tuned_values) for row in rows}
    return [f"{title} runs with {own}." for title, own in values.items() if own]


def _notes(board: SettingBoard, shown: Sequence[Standing]) -> Iterator[str]:
    for standing in shown:
        if standing.stats["place"] is None:
            yield f"{standing.row.title} is not ranked: {str(standing.stats['note'])[:300]}"
            continue
        for column, errors in standing.row.metric_errors.items():
            empty = int(standing.row.trials[column].isna().sum())
            if len(errors) and board.measure is REGRET:
                cause = errors.iloc[0].splitlines()[0][:300]
                yield f"{standing.row.title} has no {column}: {cause}"
            elif 0 < empty < len(board.seeds) and board.measure is REGRET:
                seeds = f"{empty:,} of {len(board.seeds):,} seeds"
                yield f"{standing.row.title} has no mean of {column}: it is empty on {seeds}."
    yield from tuned_notes(standing.row for standing in shown)
    if any(standing.row.outdated for standing in shown):
        yield _OLD_CODE_NOTE
    if any(standing.measured and standing.measured.never for standing in shown):
        yield f"A trial that never got there counts as round {board.setting.horizon + 1:,}."
    wide = [s.stats for s in shown if s.stats["place_best"] != s.stats["place_worst"]]
    if len(board.seeds) == 1:
        yield "One seed gives no interval."
    if board.has_too_few_seeds:
        yield TOO_FEW_SEEDS
    elif wide:
        needed = round_seeds([f["seeds_to_narrow"] for f in wide if f["seeds_to_narrow"]])
        hint = f"About {needed:,} seeds would narrow it." if needed else "Some means are equal."
        yield f"The range has the places that the tests leave open. {hint}"
    if hidden := len(board.rows) - len(shown):
        yield more_rows(hidden)


def more_rows(count: int) -> str:
    return f"Not shown: {count:,} more. `capbench leaderboard` has all rows."


def setting_sheet(board: SettingBoard, only: Collection[str] | None = None) -> Sheet:
    """One setting's leaderboard. With `only` some titles, their places are still among all."""
    horizon, seeds, measure = board.setting.horizon, len(board.seeds), board.measure
    shown = [s for s in standings(board) if only is None or s.row.title in only]
    formats = _formats(board, shown)
    rows = [_cells(board, standing, formats) for standing in shown]
    title = f"{board.title} ({seeds_counted(seeds)}, horizon {horizon:,})"

    def filled(*names: str) -> list[str]:
        return [name for name in names if any(name in row for row in rows)]

    first, headings = ["regret", "95% interval", "ratio", "of best"], (m.heading for m in HEADED)
    others = [
        filled("conv. time", "its interval", "converged", "wrong"),
        ["median", "worst", "time", *filled(*headings), *board.metric_columns],
    ]
    if measure is not REGRET:
        title += f", by {measure.caption}: {measure.direction}"
        first = ["mean", "95% interval", "median", *(["never"] if measure.may_be_never else [])]
        rest = filled("regret", "of best") or ([] if measure.column == VALUE.column else ["value"])
        others = [rest, [name for name in board.metric_columns if name != measure.column]]
    first = ["place", "range", "policy", *first]
    return Sheet(
        title,
        [*first, *itertools.chain(*others)],
        rows,
        list(_notes(board, shown)),
        ["policy"],
        (first, *(["policy", *group] for group in others if group)),
        key=board.title,
        runs={
            place: (standing.row.entry.run.experiment, standing.row.entry.run.id)
            for place, standing in enumerate(shown)
            if standing.row.entry
        },
    )
