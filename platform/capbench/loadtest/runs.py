"""The one pipeline from any tool's table to its runs: a load, a throughput and so on for each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from capbench.common import limits
from capbench.errors import InputError
from capbench.loadtest.choices import Choices
from capbench.loadtest.selection import without_remarks
from capbench.loadtest.tools import Formulas, Tool
from capbench.tables.cells import decimal_mark, numbers, unit_in
from capbench.tables.table import Table, key
from capbench.tables.text import folded, listed, printable

SIZES = "input tokens", "output tokens"  # columns that we add, for --where and --arm-column
_FIELD = re.compile(r"\{(.+?)\}")


class Runs(NamedTuple):
    """`figures` has a row for each of the table's, and `names` says where each column is from."""

    table: Table
    tool: Tool
    figures: pd.DataFrame
    names: dict[str, str]
    time_unit: str | None
    reward_unit: str | None  # known only for a tool's own throughput

    @property
    def said(self) -> str:
        titles = {"load": "Concurrency", "reward": "Throughput", "latency": "Latency"}
        units = {"latency": f", in {self.time_unit}" if self.time_unit else ""}
        parts = [
            f"{t}: {self.names[k]}{units.get(k, '')}." for k, t in titles.items() if self.names[k]
        ]
        return printable(
            " ".join([f"Read as the output of {self.tool.name}.", *parts, self.tool.note]).rstrip()
        )


def _usable(table: Table, formulas: Formulas) -> list[str]:
    return [each for each in formulas if all(map(table.has, _FIELD.findall(each)))]


def _figure(
    table: Table, formulas: Formulas, mark: str, needed: object = False
) -> tuple[pd.Series, str]:
    """By the first formula that gives each row a number, and the formulas that did."""
    found, used, usable = np.full(len(table.cells), np.nan), list[str](), _usable(table, formulas)
    for formula in usable:
        must = np.isnan(found) & np.asarray(needed) & (formula == usable[-1])
        fields = [numbers(table, name, mark, must).to_numpy() for name in _FIELD.findall(formula)]
        expression = _FIELD.sub("{}", formula).format(*(f"f{n}" for n in range(len(fields))))
        with np.errstate(all="ignore"):
            values = pd.eval(
                expression, "pandas", "python", {f"f{n}": f for n, f in enumerate(fields)}
            )
        if (fills := np.isnan(found) & np.isfinite(values)).any():
            found[fills] = values[fills]
            used.append(_FIELD.sub(r"\1", formula))
    return pd.Series(found, table.cells.index), " or ".join(used)


def with_sizes(tables: Sequence[tuple[Table, Tool]]) -> list[Table]:
    """With the tokens of a request, where sizes that chance could explain share one value."""
    found = [table for table, _ in tables]
    for name, field in zip(SIZES, ("input_tokens", "output_tokens"), strict=True):
        sizes = [_figure(table, getattr(tool, field), ".")[0] for table, tool in tables]
        counts = pd.concat(_figure(table, tool.completed, ".")[0] for table, tool in tables)
        labels, first, margin = {}, 0.0, 0.0
        for size, count in sorted(
            pair for pair in zip(pd.concat(sizes), counts.fillna(1000), strict=True) if pair[0] > 0
        ):
            if size > first * (1.1 + max(margin, 3 / max(count, 1) ** 0.5)):
                first, margin = size, 3 / max(count, 1) ** 0.5
            labels[size] = f"{first:.0f}"
        found = [
            replace(t, cells=t.cells.assign(**{name: own.map(labels).astype(object).fillna("")}))
            if own.notna().any() and not t.has(name)
            else t
            for t, own in zip(found, sizes, strict=True)
        ]
    return found


def _windows(table: Table, tool: Tool, choices: Choices) -> Table:
    """A log as a table with a row for each window of each arm."""
    assert tool.windows
    table = tool.rows(table, choices) if tool.rows else table
    arms = pd.Series("", table.cells.index)
    for name in choices.arm_columns:
        arms += table.text(name).map(folded) + "\n"
    parts = []
    for own in (table.rows(arms == arm) for arm in arms.unique()):
        found = dict(tool.windows(own, choices))
        figures = pd.DataFrame(found.values(), own.cells.index[list(found)], dtype=float)
        kept = [name for name in own.cells if key(name) not in map(key, figures)]
        parts += (
            [
                own.cells[kept]
                .iloc[list(found)]
                .assign(**{n: figures[n].to_numpy() for n in figures})
            ]
            if found
            else []
        )
    if not parts:
        what = (
            "number of users above 0 for 6 seconds"
            if tool.in_flight
            else "load steady for 40 requests and four latencies"
        )
        raise InputError(f"{table.source}: {tool.name} shows no {what}. Hold each step longer")
    return replace(table, cells=pd.concat(parts))


def runs_of(table: Table, tool: Tool, choices: Choices, warnings: list[str]) -> Runs:
    """A flag takes the place of the tool's own formulas."""

    def chosen(column: str | None, own: Formulas) -> Formulas:
        return (f"{{{column}}}",) if column else own

    is_tools_reward = key(f"{{{choices.reward_column}}}") in map(key, tool.reward)
    is_tools_reward = bool(tool.name) and (is_tools_reward or not choices.reward_column)
    own_reward = (choices.for_queues and tool.whole_reward) or tool.reward
    queues, is_log = choices.for_queues, tool.windows is not None
    load = chosen(choices.plays_column, (queues and tool.in_flight) or tool.load)
    reward = own_reward if is_tools_reward else chosen(choices.reward_column, ())
    latency = chosen(choices.latency_column, (queues and tool.whole_latency) or tool.latency)
    errors = chosen(None if is_log and not tool.in_flight else choices.error_column, tool.errors)
    table = _windows(table, tool, choices) if is_log else table
    fields = [n for f in _usable(table, (*load, *tool.cap, *reward)) for n in _FIELD.findall(f)]
    named = [*choices.arm_columns, *filter(None, (choices.plays_column, choices.reward_column))]
    if len({*map(table.column, named)}) < len(named):
        raise InputError("--arm-column, --plays-column and --reward-column name one column twice")
    if not is_log:
        table = without_remarks(table, next(iter(choices.arm_columns), None), fields, warnings)
    if choices.latency_target and not queues and not _usable(table, latency):
        alike = [name for name in table.cells if re.search(r"(?i)latency|ttft|tpot|ms\b", name)]
        cause = f"--latency-target needs --latency-column for {table.source}"
        raise InputError(f"{cause}. It has {listed(alike or list(table.cells), 30)}")
    asked = filter(None, (choices.latency_column, None if is_log else choices.error_column))
    mark = choices.mark or decimal_mark(table, [*fields, *asked])

    # One column must not mix two kinds of latency.
    latency = next(((f,) for f in latency if _figure(table, (f,), mark)[1]), latency)
    rewards = _figure(table, reward, mark, True)
    is_timed = bool(choices.latency_column or (choices.latency_target and not queues))
    found = {
        "load": _figure(table, load, mark, not tool.cap or bool(choices.plays_column)),
        "reward": rewards,
        "latency": _figure(table, latency, mark, is_timed & (rewards[0] != 0)),
        "errors": _figure(table, errors, mark, bool(choices.error_column)),
        "size": _figure(table, tool.output_tokens, mark),
        "cap": _figure(table, () if choices.plays_column else tool.cap, mark),
    }
    figures = pd.DataFrame(
        {name: values.to_numpy() for name, (values, _) in found.items()}, table.cells.index
    )
    names = {name: said for name, (_, said) in found.items()}
    _fall_back_on_cap(table, figures, warnings)
    names["load"] = names["load"] or names["cap"]
    _check(table, figures, fields[0], _FIELD.findall(reward[0])[0], choices.mark or tool.name)
    if (figures["latency"] < 0).any() and is_timed:
        table.refuse(names["latency"], figures["latency"] < 0, "is negative. Did the run fail?")
    figures["latency"] = figures["latency"].where(figures["latency"] > 0)
    unit = _time_unit(names["latency"], tool, choices)
    return Runs(table, tool, figures, names, unit, tool.unit if is_tools_reward else None)


def _time_unit(latency: str, tool: Tool, choices: Choices) -> str | None:
    is_tools = choices.latency_column is None or f"{{{choices.latency_column}}}" in tool.latency
    known = unit_in(latency) or (is_tools and tool.time_unit)
    # In a log, the flag is for the columns of the requests.
    if known and choices.time_unit not in (None, known) and not choices.duration_column:
        raise InputError(f"--time-unit does not apply: the latency and its target are in {known}")
    return known or choices.time_unit


def _fall_back_on_cap(table: Table, figures: pd.DataFrame, warnings: list[str]) -> None:
    """A cap is the load only if nothing paced the requests, and the file has nothing better."""
    rate = (
        table.text("request_rate") if table.has("request_rate") else pd.Series("inf", figures.index)
    )
    is_closed = rate.str.casefold().isin(["inf", "infinity", ""]).to_numpy()
    if table.has("ramp_up_strategy"):
        is_closed = is_closed & (table.text("ramp_up_strategy") == "").to_numpy()
    failed = (figures["load"] == 0) & (figures["errors"] > 0)
    figures.loc[failed & is_closed & figures["cap"].notna(), "load"] = np.nan
    for line in figures.index[failed & (figures["load"] == 0)]:
        warnings.append(f"{table.source}:{line}: no request completed, so the run is left out")
    for line, run in figures[is_closed & (figures["load"] < 0.7 * figures["cap"])].iterrows():
        warnings.append(
            f"{table.source}:{line}: only {run['load']:.3g} of {run['cap']:g} requests were in "
            "flight on average, so that is its load. Did many fail, or were too few sent?"
        )
    figures["load"] = figures["load"].where(figures["load"].notna() | ~is_closed, figures["cap"])
    for line in figures.index[figures["load"].isna()][:1]:
        raise InputError(
            f"{table.source}:{line}: has no concurrency. Little's law would need 'completed', "
            "'duration' and a mean latency. Name a column with --plays-column"
        )


def _check(table: Table, figures: pd.DataFrame, load: str, reward: str, is_known: object) -> None:
    cause = f"{{}} is not a number of plays from 0 to {limits.PLAYS:,}"
    table.refuse(load, ~figures["load"].between(0, limits.PLAYS), cause)
    cause = "is {} at no plays, where every arm gives 0. Delete the row"
    table.refuse(reward, (figures["load"] == 0) & (figures["reward"] != 0), cause)
    # Among whole loads, `1.024` is more likely a thousand than a fraction.
    is_unclear = table.text(load).str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}").to_numpy(bool)
    if not is_known and not (figures["load"] % 1)[~is_unclear].any():
        cause = "{} could be thousands or a fraction. Write it plainly, or give --decimal"
        table.refuse(load, is_unclear & (figures["load"] % 1 > 0), cause)
