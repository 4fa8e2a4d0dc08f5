"""What a load test measured: for each arm, its rewards, latency and errors at each load."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from capbench import InputError, toolkit
from capbench_serving.loadtest.arms import arm_names, file_names
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.comparable import check_comparable
from capbench_serving.loadtest.runs import Runs, runs_of
from capbench_serving.loadtest.selection import select
from capbench_serving.loadtest.sizes import SIZES, with_sizes
from capbench_serving.loadtest.tools import PLAIN, tool_of
from capbench_serving.tables.files import files_in
from capbench_serving.tables.table import NoTable, Table, key, read_tables
from capbench_serving.tables.text import listed, natural, printable

Points = dict[float, list[float]]
"""Measurements by rising load."""

_ONE_LOAD = 1.05  # measured loads within this ratio are repeats
_UNKNOWN = (
    "is from no tool that we know, so give --plays-column and --reward-column, or for a row a "
    "request --start-column and --duration-column."
)


@dataclass(frozen=True)
class LoadTest:
    """The arms in order of their names, whatever the order of the rows."""

    arms: dict[str, Points]
    latencies: dict[str, Points]
    errors: dict[str, Points]
    request_size: float | None  # the tokens of an answer, where the tool says
    plays_name: str
    reward_name: str
    latency_name: str
    time_unit: str | None  # of the latency
    is_from_a_tool: bool  # whether the unit of the reward is known
    files: list[Path]
    descriptions: list[str]  # for each tool that was recognised, the fields that were used
    warnings: list[str]


def read_load_test(paths: Sequence[Path], choices: Choices) -> LoadTest:
    warnings: list[str] = []
    files, tables = _tables(paths, choices, warnings)
    tools = [tool_of(table.keys, choices) or PLAIN for table in tables]
    tables = select(with_sizes(tables, tools), choices.where, warnings)
    pairs = zip(tables, tools, strict=True)
    measured = [
        runs_of(table, tool, choices, warnings) for table, tool in pairs if len(table.cells)
    ]
    if not any((each.figures["load"] > 0).any() for each in measured):
        raise InputError(f"{tables[0].source}: has no row with a load above 0 below its header")
    _check_units(measured, choices)
    runs = pd.concat([m.figures.assign(source=m.table.source) for m in measured], ignore_index=True)
    runs["arm"] = arm_names(measured, files, choices, warnings)
    if idle := sorted(set(runs["arm"]) - set(runs["arm"][runs["load"] > 0])):
        warnings.append(f"left out, since never measured with a play: {listed(idle)}")
    runs = runs[runs["load"] > 0].copy()
    runs["load"] = runs.groupby("arm")["load"].transform(_with_repeats_together)
    check_comparable(measured, runs, choices, warnings)
    arms = sorted(runs.groupby("arm"), key=lambda pair: (natural(pair[0]), pair[0]))
    if len(arms) > toolkit.MOST_ARMS:
        raise InputError(f"there are {len(arms):,} arms; the limit is {toolkit.MOST_ARMS:,}")
    one_load_each = all(own["load"].nunique() == 1 for _, own in arms)
    if one_load_each and len(arms) > 1 and len(files) > 1 and not choices.arm_pattern:
        warnings.append("each arm has one load. Group the files of one arm with --arm-pattern")

    def points(column: str) -> dict[str, Points]:
        by_load = ((name, own.dropna(subset=column).groupby("load")[column]) for name, own in arms)
        return {name: {load: sorted(values) for load, values in own} for name, own in by_load}

    first = measured[0]
    is_one_latency = len({each.names["latency"] for each in measured}) == 1
    has_size = first.reward_unit and runs["size"].count()
    return LoadTest(
        arms=points("reward"),
        latencies=points("latency") if is_one_latency else {name: {} for name, _ in arms},
        errors=points("errors"),
        request_size=float(runs["size"].median()) if has_size else None,
        plays_name=first.names["load"] if len(first.names["load"]) < 30 else "concurrency",
        reward_name=first.reward_unit or first.names["reward"],
        latency_name=first.names["latency"] if is_one_latency else "",
        is_from_a_tool=bool(first.reward_unit),
        time_unit=first.time_unit,
        files=list(dict.fromkeys(each.table.path for each in measured)),
        descriptions=list(dict.fromkeys(each.description for each in measured if each.tool.name)),
        warnings=warnings,
    )


def _tables(
    paths: Sequence[Path], choices: Choices, warnings: list[str]
) -> tuple[dict[Path, str], list[Table]]:
    """The files' names as arms, and their tables. A folder may also hold other files."""

    def lacking(keys: set[str]) -> list[str]:
        tool = tool_of(keys, choices)
        if tool and tool.refusal:
            return []
        added = set(map(key, SIZES)) if tool and tool.output_tokens else set()
        missing = [name for name in choices.named if key(name) not in keys | added]
        return missing if tool else [*missing, ""]

    files = files_in(paths)
    tables: list[Table] = []
    refusals: dict[Path, InputError] = {}
    if not files:
        raise InputError(f"{printable(str(paths[0]))}: holds no CSV, JSON, Markdown or workbook")
    matching = file_names(list(files), choices.arm_pattern)
    if others := [str(path) for path in files if path not in matching]:
        warnings.append(f"left out, since --arm-pattern does not match: {listed(others, 3)}")
    for path in matching:
        try:
            own = read_tables(path, lacking, _UNKNOWN, warnings)
            if refusal := (tool_of(own[0].keys, choices) or PLAIN).refusal:
                raise NoTable(f"{own[0].source}: {refusal}")
            tables += own
        except NoTable as error:
            if files[path]:
                raise
            refusals[path] = error
    if not tables:
        raise next(iter(refusals.values()))
    if refusals:
        warnings.append(f"left out, for lack of the columns: {listed([*map(str, refusals)])}")
    return file_names(list(dict.fromkeys(t.path for t in tables)), choices.arm_pattern), tables


def _check_units(measured: Sequence[Runs], choices: Choices) -> None:
    """Tools count in different units, and mean different things by latency."""
    units = {m.reward_unit: m.table.source for m in measured if m.reward_unit}
    timed = {m.names["latency"]: m.table.source for m in measured if choices.latency_target}
    for kinds, flag in ((units, "--reward-column"), (timed, "--latency-column")):
        if len(kinds) > 1:
            both = " and ".join(f"{kind} in {source}" for kind, source in [*kinds.items()][:2])
            raise InputError(f"{both} cannot be compared. Name a column of both with {flag}")


def _with_repeats_together(loads: pd.Series) -> pd.Series:
    """Repeats of a run never measure quite the same load, so close fractions get their mean."""
    group_of, first = {}, 0.0  # a group is known by its least load
    for load in sorted(loads):
        are_whole = load % 1 == first % 1 == 0  # then they were set, and differ on purpose
        if are_whole or load > first * _ONE_LOAD:
            first = load
        group_of[load] = first
    means = loads.groupby(loads.map(group_of)).transform("mean")
    return means.map(lambda load: float(f"{load:.4g}" if load % 1 else load))
