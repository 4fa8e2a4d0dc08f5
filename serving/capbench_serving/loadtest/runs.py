"""The one pipeline from any tool's table to its runs: a load, a throughput and so on for each."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from capbench import InputError, toolkit
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.formulas import Computed, compute, fields_in, of_column, usable
from capbench_serving.loadtest.selection import without_remarks
from capbench_serving.loadtest.tools import Tool
from capbench_serving.tables.cells import decimal_mark, unit_in
from capbench_serving.tables.table import Table, key
from capbench_serving.tables.text import folded, listed, printable

_WELL_BELOW_CAP = 0.7


class Runs(NamedTuple):
    """`figures` has a row for each of the table's, and `names` says where each column is from."""

    table: Table
    tool: Tool
    figures: pd.DataFrame
    names: dict[str, str]
    time_unit: str | None
    reward_unit: str | None  # known only for a tool's own throughput

    @property
    def description(self) -> str:
        """How the table was read, for the user."""
        sentences = [f"Read as the output of {self.tool.name}."]
        if self.names["load"]:
            sentences.append(f"Concurrency: {self.names['load']}.")
        if self.names["reward"]:
            sentences.append(f"Throughput: {self.names['reward']}.")
        if self.names["latency"]:
            unit = f", in {self.time_unit}" if self.time_unit else ""
            sentences.append(f"Latency: {self.names['latency']}{unit}.")
        return printable(" ".join([*sentences, self.tool.note]).rstrip())


def runs_of(table: Table, tool: Tool, choices: Choices, warnings: list[str]) -> Runs:
    formulas = _as_chosen(tool, choices)
    if tool.windows:
        table = _windows(table, tool, choices)
    _check_columns(table, formulas, choices)
    fields = fields_in(usable(table, (*formulas.load, *tool.cap, *formulas.reward)))
    asked = [choices.latency_column]
    if not tool.windows:
        table = without_remarks(table, next(iter(choices.arm_columns), None), fields, warnings)
        asked.append(choices.error_column)
    mark = choices.mark or decimal_mark(table, [*fields, *filter(None, asked)])

    computed = _figures(table, formulas, choices, mark)
    figures = pd.DataFrame(
        {name: each.values.to_numpy() for name, each in computed.items()}, table.cells.index
    )
    names = {name: each.origin for name, each in computed.items()}
    names["load"] = names["load"] or names["cap"]
    figures["load"] = _load_or_cap(table, figures, warnings)
    _check_loads(table, figures, fields[0], fields_in(formulas.reward)[0])
    if not (choices.mark or tool.name):
        _refuse_unclear_thousands(table, figures["load"], fields[0])
    if choices.needs_latency and (figures["latency"] < 0).any():
        table.refuse(names["latency"], figures["latency"] < 0, "is negative. Did the run fail?")
    figures["latency"] = figures["latency"].where(figures["latency"] > 0)
    reward_unit = tool.unit if _is_tools_reward(tool, choices) else None
    time_unit = _time_unit(names["latency"], tool, choices)
    return Runs(table, tool, figures, names, time_unit, reward_unit)


def _is_tools_reward(tool: Tool, choices: Choices) -> bool:
    """Whether the throughput is the one that a known tool reports, named by a flag or not."""
    if not choices.reward_column:
        return bool(tool.name)
    return key(*of_column(choices.reward_column)) in map(key, tool.reward)


def _as_chosen(tool: Tool, choices: Choices) -> Tool:
    """The tool with the formulas to use. A flag takes the place of the tool's own."""
    chosen = tool
    if choices.for_queues:
        chosen = tool._replace(
            load=tool.in_flight or tool.load,
            reward=tool.whole_reward or tool.reward,
            latency=tool.whole_latency or tool.latency,
        )
    if choices.plays_column:
        chosen = chosen._replace(load=of_column(choices.plays_column), cap=())
    if choices.reward_column and not _is_tools_reward(tool, choices):
        chosen = chosen._replace(reward=of_column(choices.reward_column))
    if choices.latency_column:
        chosen = chosen._replace(latency=of_column(choices.latency_column))
    if choices.error_column and not tool.is_log_of_requests:  # whose windows count the errors
        chosen = chosen._replace(errors=of_column(choices.error_column))
    return chosen


def _windows(table: Table, tool: Tool, choices: Choices) -> Table:
    """A log as a table with a row for each window of each arm."""
    assert tool.windows
    if tool.rows:
        table = tool.rows(table, choices)
    arms = pd.Series("", table.cells.index)
    for name in choices.arm_columns:
        arms += table.text(name).map(folded) + "\n"
    parts = []
    for arm in arms.unique():
        log = table.rows(arms == arm)
        if windows := dict(tool.windows(log, choices)):
            figures = pd.DataFrame(windows.values(), dtype=float)
            others = [name for name in log.cells if key(name) not in map(key, figures)]
            first_rows = log.cells[others].iloc[list(windows)]
            parts.append(first_rows.assign(**{name: figures[name].to_numpy() for name in figures}))
    if not parts:
        lacking = "number of users above 0 for 6 seconds"
        if tool.is_log_of_requests:
            lacking = "load steady for 40 requests and four latencies"
        raise InputError(f"{table.source}: {tool.name} shows no {lacking}. Hold each step longer")
    return replace(table, cells=pd.concat(parts))


def _check_columns(table: Table, formulas: Tool, choices: Choices) -> None:
    named = [*choices.arm_columns, *filter(None, (choices.plays_column, choices.reward_column))]
    if len(set(map(table.column, named))) < len(named):
        raise InputError("--arm-column, --plays-column and --reward-column name one column twice")
    if choices.needs_latency and not usable(table, formulas.latency):
        alike = [name for name in table.cells if re.search(r"(?i)latency|ttft|tpot|ms\b", name)]
        cause = f"--latency-target needs --latency-column for {table.source}"
        raise InputError(f"{cause}. It has {listed(alike or list(table.cells), 30)}")


def _figures(table: Table, formulas: Tool, choices: Choices, mark: str) -> dict[str, Computed]:
    # One column must not mix two kinds of latency, so all rows take the first kind that any has.
    kinds = ((each,) for each in formulas.latency if compute(table, (each,), mark).origin)
    latency = next(kinds, formulas.latency)
    reward = compute(table, formulas.reward, mark, needed=True)
    must_have_latency = choices.needs_latency & (reward.values != 0)
    return {
        "load": compute(table, formulas.load, mark, needed=not formulas.cap),
        "reward": reward,
        "latency": compute(table, latency, mark, needed=must_have_latency),
        "errors": compute(table, formulas.errors, mark, needed=bool(choices.error_column)),
        "size": compute(table, formulas.output_tokens, mark),
        "cap": compute(table, formulas.cap, mark),
    }


def _time_unit(latency: str, tool: Tool, choices: Choices) -> str | None:
    column = choices.latency_column
    is_tools = column is None or of_column(column)[0] in tool.latency
    known = unit_in(latency) or (is_tools and tool.time_unit)
    # In a log, the flag is for the columns of the requests.
    if known and choices.time_unit not in (None, known) and not choices.duration_column:
        raise InputError(f"--time-unit does not apply: the latency and its target are in {known}")
    return known or choices.time_unit


def _is_closed(table: Table) -> pd.Series:
    """For each run, whether nothing but a cap held its requests back."""
    is_closed = pd.Series(True, table.cells.index)
    if table.has("request_rate"):
        is_closed &= table.text("request_rate").str.casefold().isin(["inf", "infinity", ""])
    if table.has("ramp_up_strategy"):
        is_closed &= table.text("ramp_up_strategy") == ""
    return is_closed


def _load_or_cap(table: Table, figures: pd.DataFrame, warnings: list[str]) -> pd.Series:
    """A cap is the load only if nothing paced the requests, and the file has nothing better."""
    cap = figures["cap"].where(_is_closed(table))
    all_failed = (figures["load"] == 0) & (figures["errors"] > 0)
    load = figures["load"].mask(all_failed & cap.notna())
    for line in figures.index[all_failed & cap.isna()]:
        warnings.append(f"{table.source}:{line}: no request completed, so the run is left out")
    for line, run in figures[load < _WELL_BELOW_CAP * cap].iterrows():
        warnings.append(
            f"{table.source}:{line}: only {run['load']:.3g} of {run['cap']:g} requests were in "
            "flight on average, so that is its load. Did many fail, or were too few sent?"
        )
    load = load.where(load.notna(), cap)
    if load.isna().any():
        raise InputError(
            f"{table.source}:{load.isna().idxmax()}: has no concurrency. Little's law would need "
            "'completed', 'duration' and a mean latency. Name a column with --plays-column"
        )
    return load


def _check_loads(table: Table, figures: pd.DataFrame, load: str, reward: str) -> None:
    """`load` and `reward` are the columns to blame."""
    cause = f"{{}} is not a number of plays from 0 to {toolkit.MOST_PLAYS:,}"
    table.refuse(load, ~figures["load"].between(0, toolkit.MOST_PLAYS), cause)
    cause = "is {} at no plays, where every arm gives 0. Delete the row"
    table.refuse(reward, (figures["load"] == 0) & (figures["reward"] != 0), cause)


def _refuse_unclear_thousands(table: Table, loads: pd.Series, column: str) -> None:
    """Among whole loads, `1.024` is more likely a thousand than a fraction."""
    is_unclear = table.text(column).str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}").to_numpy(bool)
    is_fraction = np.asarray(loads % 1 > 0)
    if not is_fraction[~is_unclear].any():
        cause = "{} could be thousands or a fraction. Write it plainly, or give --decimal"
        table.refuse(column, is_unclear & is_fraction, cause)
