"""The concurrency, throughput and latency in each row of one table."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from capbench.common import limits
from capbench.errors import InputError
from capbench.loadtest.files import Row
from capbench.loadtest.numerals import MARKS, cell_number, decimal_mark, number
from capbench.loadtest.selection import condition, steady, without_remarks
from capbench.loadtest.table import Table, key, keys_of
from capbench.loadtest.text import folded, listed, natural, quoted
from capbench.loadtest.tools import RATE, Tool, Way, field, tool_of


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The flags of `capbench fit` that say how to read."""

    arm_columns: Sequence[str] = ()
    arm_pattern: str | None = None
    plays_column: str | None = None
    reward_column: str | None = None
    latency_column: str | None = None
    latency_target: float | None = None
    where: Sequence[str] = ()
    decimal: str | None = None

    @property
    def filters(self) -> list[str]:
        """The columns that pick out rows."""
        return [*self.arm_columns, *(condition(text)[0] for text in self.where)]

    @property
    def named(self) -> list[str]:
        figures = (self.plays_column, self.reward_column, self.latency_column)
        return [*self.filters, *(name for name in figures if name is not None)]

    def lacking(self, keys: set[str]) -> list[str]:
        """The named columns that a header lacks, and "" if it has no plays and rewards."""
        missing = [name for name in self.named if key(name) not in keys]
        is_known = (self.plays_column and self.reward_column) or tool_of(keys)
        return missing if is_known else [*missing, ""]


class Point(NamedTuple):
    """`load` is what the tool was set to, which repeats share. `latency` is NaN if unknown."""

    row: Row
    plays: float
    reward: float
    latency: float
    load: object


class ArmPoints(NamedTuple):
    """A table's points, and the names of what they hold."""

    table: Table
    tool: Tool | None
    points: list[Point]
    plays: str
    reward: str
    latency: str
    used: set[int]


def measure(table: Table, choices: Choices, warnings: list[str]) -> ArmPoints:
    tool, arm_at = tool_of(keys_of(table.header)), [*map(table.column, choices.arm_columns)]
    ways, reward, latency = _ways(table, tool, choices)
    at = {name: table.column(name) for way in (*ways, reward) for name in way.fields}
    rate_at = table.column(RATE) if tool and table.has(RATE) else None
    plays_at, reward_at = at[ways[0].fields[0]], at[reward.fields[0]]
    if len({*arm_at, plays_at, reward_at}) < len(arm_at) + 2:
        raise InputError("--arm-column, --plays-column and --reward-column name one column twice")
    table.rows = without_remarks(table, arm_at, list(at.values()), warnings)
    if tool and tool.window and reward is tool.reward:
        _keep_steady(table, tool, choices, arm_at, warnings)
    timed = [table.column(latency)] if latency else []
    is_asked_for = bool(choices.latency_column or choices.latency_target)
    columns = [*at.values(), *(timed if is_asked_for else [])]
    mark = MARKS[choices.decimal] if choices.decimal else decimal_mark(table, table.rows, columns)

    def figure(way: Way, row: Row) -> float:
        values = [cell_number(table, row, at[name], mark) for name in way.fields]
        try:
            return way.formula(*values)
        except ZeroDivisionError:
            raise InputError(f"{table.source}:{row.line}: the run lasted no time") from None

    points = []
    taken: dict[str, None] = {}
    for row in table.rows:
        rate = None if rate_at is None else number(row.cells[rate_at], mark)
        usable = [w for w in ways if all(row.cells[at[name]] for name in w.fields)]
        way = next((w for w in usable if not (w.unless and rate is not None)), ways[0])
        if not usable and len(ways) > 1:
            raise _no_concurrency(f"{table.source}:{row.line}")
        plays, seen = figure(way, row), figure(reward, row)
        _check(table, row, at[way.fields[0]], reward_at, plays, seen)
        if not (tool or choices.decimal):
            _check_thousands(table, row, plays_at, plays)
        took = (
            _latency(table, row, timed[0], mark, is_asked_for and seen != 0) if timed else math.nan
        )
        warnings += _shortfall(table, row, plays, mark) if tool else []
        load = plays if rate_at is None or way.unless else ("rate", row.cells[rate_at])
        points.append(Point(row, plays, seen, took, load))
        taken[_said(table, way)] = None
    names = " or ".join(taken), _said(table, reward), latency
    return ArmPoints(table, tool, points, *names, {*arm_at, *at.values(), *timed})


def _ways(table: Table, tool: Tool | None, choices: Choices) -> tuple[list[Way], Way, str]:
    """A tool's own, where no flag says otherwise. Its throughput never counts failures."""
    ways = [field(choices.plays_column)] if choices.plays_column else []
    reward, latency = field(choices.reward_column or ""), choices.latency_column or ""
    if tool:
        ways = ways or [way for way in tool.plays if all(map(table.has, way.fields))]
        if key(reward.fields[0]) in ("", key(tool.reward.fields[0])):
            reward = tool.reward
        if choices.latency_target or not (choices.plays_column and choices.reward_column):
            latency = latency or next(filter(table.has, tool.latency), "")
    if not ways:
        raise _no_concurrency(table.source)
    if choices.latency_target is not None and not latency:
        alike = [name for name in table.header if re.search(r"(?i)latency|ttft|tpot|ms\b", name)]
        usual = f", which lacks the usual {quoted(tool.latency[0])}" if tool else ""
        raise InputError(
            f"--latency-target needs --latency-column for {table.source}{usual}. "
            f"It has {listed(alike or table.header, 30)}"
        )
    return ways, reward, latency


def _no_concurrency(place: str) -> InputError:
    return InputError(
        f"{place}: has no concurrency. Little's law would need 'completed', 'duration' and a mean "
        "latency. Name a column with --plays-column"
    )


def _said(table: Table, way: Way) -> str:
    spelled = [table.header[table.column(name)] for name in way.fields]
    names = [
        own if key(own) == key(name) else name
        for own, name in zip(spelled, way.fields, strict=True)
    ]
    return f"{way.said} {', '.join(names[:-1])} and {names[-1]}" if way.said else names[0]


def _keep_steady(
    table: Table, tool: Tool, choices: Choices, arm_at: list[int], warnings: list[str]
) -> None:
    name, total = tool.totals or ("", "")
    series: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)
    if table.has(name) and key(name) not in map(key, choices.filters):
        column = table.column(name)
        table.rows = [row for row in table.rows if row.cells[column] == total] or table.rows
    for row in table.rows:
        series[tuple(folded(row.cells[column]) for column in arm_at)].append(row)
    at = table.column(tool.plays[0].fields[0]), table.column(tool.reward.fields[0])
    loads = {row.cells[at[0]] for row in table.rows if number(row.cells[at[1]], ".") != 0}
    table.rows = [row for rows in series.values() for row in steady(rows, *at, tool.window)]
    if brief := sorted(loads - {"0", *(row.cells[at[0]] for row in table.rows)}, key=natural):
        warnings.append(
            f"{table.source}: left out the loads {listed(brief)}, which were held for no more "
            f"than {tool.window} rows. Its rate needs longer to settle"
        )


def _latency(table: Table, row: Row, column: int, mark: str, is_needed: bool) -> float:
    """NaN where there is none. A run that served nothing may give it as 0."""
    took = cell_number(table, row, column, mark) if is_needed else number(row.cells[column], mark)
    if is_needed and took and took < 0:
        raise InputError(f"{table.place(row, column)}: is negative. Does it mark a failed run?")
    return took if took is not None and (is_needed or took > 0) else math.nan


def _shortfall(table: Table, row: Row, plays: float, mark: str) -> list[str]:
    """A warning on a run whose requests failed, or were too few for its concurrency."""
    done, sent = (
        number(row.cells[table.column(name)], mark) if table.has(name) else None
        for name in ("completed", "num_prompts")
    )
    if done is None or done >= max(0.95 * (sent or 0), plays, 1):
        return []
    then = f"so the load was not {plays:.4g}" if plays else "so the run is left out"
    of = f" of {sent:,.0f}" if sent else ""
    return [f"{table.source}:{row.line}: only {done:,.0f}{of} requests completed, {then}"]


def _check_thousands(table: Table, row: Row, column: int, plays: float) -> None:
    """Among whole loads, `1.024` is more likely a thousand than a fraction."""

    def is_clear(cell: str) -> bool:
        return (number(cell, ".") is None) != (number(cell, ",") is None)

    if plays % 1 and not any(is_clear(other.cells[column]) for other in table.rows):
        raise InputError(
            f"{table.place(row, column)}: {quoted(row.cells[column])} could be thousands or a "
            "fraction. Write it without its mark, or give --decimal"
        )


def _check(
    table: Table, row: Row, plays_at: int, reward_at: int, plays: float, reward: float
) -> None:
    if not 0 <= plays <= limits.PLAYS:
        raise InputError(
            f"{table.place(row, plays_at)}: {quoted(row.cells[plays_at])} is not a number "
            f"of plays from 0 to {limits.PLAYS:,}"
        )
    pair = ",".join(row.cells[reward_at : reward_at + 2])
    if row.overlong and table.delimiter == "," and re.fullmatch(r"-?\d+,\d+(\.\d+)?", pair):
        raise InputError(
            f"{table.place(row, reward_at)}: the row has more cells than the header, so "
            f"{quoted(pair)} may be one number. Put it in quotes, or delete the row's last comma"
        )
    if plays == 0 and reward != 0:
        raise InputError(
            f"{table.place(row, reward_at)}: is {quoted(row.cells[reward_at])} at no plays, "
            "where every arm gives 0. Delete the row"
        )
