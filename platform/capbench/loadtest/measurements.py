"""What a load test measured: for each arm, its rewards and latency at each number of plays."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from capbench.common import limits
from capbench.errors import InputError
from capbench.loadtest.arms import by_arm, file_names, mixed_settings, mixed_sources
from capbench.loadtest.files import files_in
from capbench.loadtest.points import ArmPoints, Choices, measure
from capbench.loadtest.selection import condition, select
from capbench.loadtest.table import NoTable, Table, read_tables
from capbench.loadtest.text import listed, printable, tidy
from capbench.loadtest.tools import UNITS

Points = dict[int, list[float]]
"""Measurements by rising plays."""


@dataclass(frozen=True)
class LoadTest:
    """The arms in order of their names, whatever the order of the rows."""

    arms: dict[str, Points]
    latencies: dict[str, Points]
    plays_name: str
    reward_name: str
    latency_name: str
    files: list[Path]
    taken: list[str]  # for each tool that was recognised, a sentence on the fields that were used
    warnings: list[str]


def read_load_test(paths: Sequence[Path], choices: Choices) -> LoadTest:
    if not all(map(tidy, choices.named)):
        raise InputError("a column's name cannot be empty")
    warnings: list[str] = []
    names, tables = _tables(paths, choices, warnings)
    select(tables, [condition(text) for text in choices.where], warnings)
    measured = [each for table in tables if (each := measure(table, choices, warnings)).points]
    _check_alike(measured, choices)
    everything = by_arm(measured, names, choices, warnings)
    arms = {n: kept for n, own in everything.items() if (kept := [m for m in own if m[1].plays])}
    if not arms:
        raise InputError(f"{tables[0].source}: has no row with at least one play below its header")
    if len(arms) > limits.ARMS:
        raise InputError(f"there are {len(arms):,} arms; the limit is {limits.ARMS:,}")
    if idle := sorted(set(everything) - set(arms)):
        warnings.append(f"left out, since never measured with a play: {listed(idle)}")
    points = {name: [point for _, point in own] for name, own in arms.items()}
    loads = [{point.plays for point in own} for own in points.values()]
    if len(names) > 1 and not choices.arm_pattern and max(map(len, loads)) == 1:
        warnings.append("each arm has one load. Group the files of one arm with --arm-pattern")
    taken = list(dict.fromkeys(_taken(each) for each in measured if each.tool))
    if any(plays % 1 for own in loads for plays in own):
        taken.append(
            "Loads that are not whole were moved along their curve to the nearest that is."
        )
    same = {each.latency for each in measured}
    latency = measured[0].latency if len(same) == 1 else ""
    timed = {n: [(p.plays, p.latency) for p in own] if latency else [] for n, own in points.items()}
    return LoadTest(
        {
            name: _at_whole_plays([(p.plays, p.reward) for p in own], True)
            for name, own in points.items()
        },
        {name: _at_whole_plays(own, False) for name, own in timed.items()},
        measured[0].plays if choices.plays_column or len(measured[0].plays) < 30 else "concurrency",
        measured[0].tool.unit
        if measured[0].tool and not choices.reward_column
        else measured[0].reward,
        latency,
        list(dict.fromkeys(each.table.path for each in measured)),
        taken,
        warnings + mixed_settings(arms) + ([] if choices.arm_pattern else mixed_sources(arms)),
    )


def _tables(
    paths: Sequence[Path], choices: Choices, warnings: list[str]
) -> tuple[dict[Path, str], list[Table]]:
    """The files' names as arms, and their tables. A folder may also hold other files."""
    files, tables, refusals = files_in(paths), list[Table](), dict[Path, NoTable]()
    if not files:
        raise InputError(f"{printable(str(paths[0]))}: holds no CSV, JSON, Markdown or workbook")
    matching = file_names(list(files), choices.arm_pattern)
    if others := [str(path) for path in files if path not in matching]:
        warnings.append(f"left out, since --arm-pattern does not match: {listed(others, 3)}")
    for path in matching:
        try:
            tables += read_tables(path, choices.lacking, warnings)
        except NoTable as refusal:
            if files[path]:
                raise
            refusals[path] = refusal
    if not tables:
        raise next(iter(refusals.values()))
    if refusals:
        warnings.append(f"left out, for lack of the columns: {listed([*map(str, refusals)])}")
    return file_names(list(dict.fromkeys(t.path for t in tables)), choices.arm_pattern), tables


def _check_alike(measured: Sequence[ArmPoints], choices: Choices) -> None:
    """Tools count in different units, and mean different things by latency."""
    units = {m.tool.unit: m.table.source for m in measured if m.tool and not choices.reward_column}
    timed = {m.latency: m.table.source for m in measured if not choices.latency_column}
    for kinds, flag in ((units, "--reward-column"), (timed, "--latency-column")):
        if len(kinds) > 1 and (kinds is units or choices.latency_target is not None):
            both = " and ".join(f"{kind} in {source}" for kind, source in [*kinds.items()][:2])
            raise InputError(f"{both} cannot be compared. Name a column of both with {flag}")


def _taken(each: ArmPoints) -> str:
    assert each.tool
    latency = each.latency + (f", in {UNITS[each.latency]}" if each.latency in UNITS else "")
    parts = {"Concurrency": each.plays, "Throughput": each.reward, "Latency": latency}
    said = " ".join(f"{what}: {name}." for what, name in parts.items() if name)
    return printable(f"Read as the output of {each.tool.name}. {said} {each.tool.note}".rstrip())


def _at_whole_plays(points: Sequence[tuple[float, float]], from_zero: bool) -> Points:
    """A point between whole plays goes to the nearest, along the line through the means."""
    near: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)
    for plays, value in sorted(point for point in points if not math.isnan(point[1])):
        near[max(math.floor(plays + 0.5), 1)].append((plays, value))
    means = [tuple(map(fmean, zip(*own, strict=True))) for own in near.values()]
    if from_zero:
        means.insert(0, (0.0, 0.0))
    if from_zero and means[-1][0] < 1:  # it was idle for part of the time
        means.append((1.0, means[-1][1] / means[-1][0]))
    line = np.array(means).T
    return {
        whole: sorted(
            value if plays == whole else value - float(np.diff(np.interp([whole, plays], *line))[0])
            for plays, value in own
        )
        for whole, own in near.items()
    }
