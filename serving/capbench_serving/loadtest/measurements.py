"""What a load test measured: for each arm, its rewards, latencies and errors at each load."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from capbench import InputError, toolkit
from capbench_serving.loadtest.arms import arm_names, file_names
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.comparable import check_comparable
from capbench_serving.loadtest.runs import Runs, runs_of
from capbench_serving.loadtest.selection import select
from capbench_serving.loadtest.sizes import with_size_columns
from capbench_serving.loadtest.sources import tables_in
from capbench_serving.loadtest.tools import PLAIN_TABLE, tool_of
from capbench_serving.tables.table import Table
from capbench_serving.tables.text import listed, natural_order
from capbench_serving.tables.times import TimeUnit

Points = dict[float, list[float]]
"""The values of one figure by rising load, with one value for each repeat."""

_REPEAT_RATIO = 1.05  # Measured loads within this ratio are repeats of one load.
_LONGEST_PLAYS_NAME = 29  # A longer one is a formula, which would not fit an axis.


@dataclass(frozen=True)
class Measurements:
    """What was measured of one arm. A load lacks a latency or errors where they are not known."""

    rewards: Points
    latencies: Points = field(default_factory=dict)
    errors: Points = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LoadTest:
    """All that the files of a load test say.

    Attributes:
        arms: in the order of their names, whatever the order of the rows.
        request_size: the tokens of an answer, where the tool says.
        plays_name, reward_name, latency_name: how to show those figures to the user.
        time_unit: that of the latency, if it is known.
        is_reward_unit_known: whether the throughput is a known tool's own.
        files: those that gave any runs.
        descriptions: for each tool that was recognised, the columns that were used.
    """

    arms: dict[str, Measurements]
    request_size: float | None
    plays_name: str
    reward_name: str
    latency_name: str
    time_unit: TimeUnit | None
    is_reward_unit_known: bool
    files: list[Path]
    descriptions: list[str]
    warnings: list[str]


def read_load_test(paths: Sequence[Path], choices: Choices) -> LoadTest:
    """Read some files and folders, and group their runs by arm and load."""
    warnings: list[str] = []
    tables = tables_in(paths, choices, warnings)
    files = list(dict.fromkeys(table.path for table in tables))
    runs_by_table = _runs_by_table(tables, choices, warnings)
    _check_units(runs_by_table, choices)
    runs = _all_runs(runs_by_table, file_names(files, choices.arm_pattern), choices, warnings)
    check_comparable(runs_by_table, runs, choices, warnings)

    # Latencies of different kinds are dropped. With a target, they have been refused already.
    latency_names = {table_runs.origins.latency for table_runs in runs_by_table}
    has_one_latency = len(latency_names) == 1
    arms = _measurements_by_arm(runs, has_one_latency)
    has_one_load_each = all(len(loads) == 1 for loads in runs.groupby("arm")["load"].unique())
    if has_one_load_each and len(arms) > 1 and len(files) > 1 and not choices.arm_pattern:
        warnings.append("each arm has one load. Group the files of one arm with --arm-pattern")

    first = runs_by_table[0]
    has_size = first.reward_unit and runs["size"].count()
    is_name_short = len(first.origins.load) <= _LONGEST_PLAYS_NAME
    descriptions = [table_runs.description for table_runs in runs_by_table if table_runs.tool.name]
    return LoadTest(
        arms=arms,
        request_size=float(runs["size"].median()) if has_size else None,
        plays_name=first.origins.load if is_name_short else "concurrency",
        reward_name=first.reward_unit.value if first.reward_unit else first.origins.reward,
        latency_name=first.origins.latency if has_one_latency else "",
        time_unit=first.time_unit,
        is_reward_unit_known=first.reward_unit is not None,
        files=list(dict.fromkeys(table_runs.table.path for table_runs in runs_by_table)),
        descriptions=list(dict.fromkeys(descriptions)),
        warnings=warnings,
    )


def _runs_by_table(tables: list[Table], choices: Choices, warnings: list[str]) -> list[Runs]:
    """Return the runs of each table in which --where leaves any row."""
    tools = [tool_of(table.keys, choices) or PLAIN_TABLE for table in tables]
    tables = select(with_size_columns(tables, tools), choices.where, warnings)
    runs_by_table = []
    for table, tool in zip(tables, tools, strict=True):
        if len(table.cells):
            runs_by_table.append(runs_of(table, tool, choices, warnings))
    if not any((runs.figures["load"] > 0).any() for runs in runs_by_table):
        raise InputError(f"{tables[0].source}: has no row with a load above 0 below its header")
    return runs_by_table


def _check_units(runs_by_table: Sequence[Runs], choices: Choices) -> None:
    """Refuse tables that count throughput in different units, or hold a target to unlike times."""
    source_by_unit: dict[str, str] = {}
    source_by_latency: dict[str, str] = {}
    for runs in runs_by_table:
        if runs.reward_unit:
            source_by_unit[runs.reward_unit] = runs.table.source
        if choices.latency_target:
            source_by_latency[runs.origins.latency] = runs.table.source
    _refuse_several_kinds(source_by_unit, "--reward-column")
    _refuse_several_kinds(source_by_latency, "--latency-column")


def _refuse_several_kinds(source_by_kind: dict[str, str], flag: str) -> None:
    kinds = [f"{kind} in {source}" for kind, source in source_by_kind.items()]
    if len(kinds) > 1:
        cause = f"{kinds[0]} and {kinds[1]} cannot be compared"
        raise InputError(f"{cause}. Name a column of both with {flag}")


def _all_runs(
    runs_by_table: Sequence[Runs],
    names_of_files: dict[Path, str],
    choices: Choices,
    warnings: list[str],
) -> pd.DataFrame:
    """Join the figures of all runs with a load above 0, and add the columns `source` and `arm`."""
    frames = [runs.figures.assign(source=runs.table.source) for runs in runs_by_table]
    tables = [runs.table for runs in runs_by_table]
    every_run = pd.concat(frames, ignore_index=True)
    every_run["arm"] = arm_names(tables, names_of_files, choices, warnings)
    loaded = every_run[every_run["load"] > 0].copy()
    idle_arms = sorted(set(every_run["arm"]) - set(loaded["arm"]))
    if idle_arms:
        warnings.append(f"left out, since never measured with a play: {listed(idle_arms)}")
    loaded["load"] = loaded.groupby("arm")["load"].transform(_with_repeats_together)
    return loaded


def _with_repeats_together(loads: pd.Series) -> pd.Series:
    """Replace close loads by their mean, since repeats of a run never measure quite the same."""
    least_of_group = {}
    least = 0.0
    for load in sorted(loads):
        # Whole loads were set and not measured, so they differ on purpose.
        are_whole = load % 1 == 0 and least % 1 == 0
        if are_whole or load > least * _REPEAT_RATIO:
            least = load
        least_of_group[load] = least
    means = loads.groupby(loads.map(least_of_group)).transform("mean")
    return means.map(lambda load: float(f"{load:.4g}" if load % 1 else load))


def _measurements_by_arm(runs: pd.DataFrame, has_latency: bool) -> dict[str, Measurements]:
    runs_by_arm = dict(iter(runs.groupby("arm")))
    if len(runs_by_arm) > toolkit.MOST_ARMS:
        raise InputError(f"there are {len(runs_by_arm):,} arms; the limit is {toolkit.MOST_ARMS:,}")
    arms = {}
    for name in sorted(runs_by_arm, key=lambda name: (natural_order(name), name)):
        arm_runs = runs_by_arm[name]
        arms[name] = Measurements(
            rewards=_points(arm_runs, "reward"),
            latencies=_points(arm_runs, "latency") if has_latency else {},
            errors=_points(arm_runs, "errors"),
        )
    return arms


def _points(arm_runs: pd.DataFrame, figure: str) -> Points:
    by_load = arm_runs.dropna(subset=figure).groupby("load")[figure]
    return {load: sorted(values) for load, values in by_load}
