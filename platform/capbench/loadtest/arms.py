"""Which arm each point belongs to, and whether its rows are all of one deployment."""

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from capbench.errors import InputError
from capbench.loadtest.points import ArmPoints, Choices, Point
from capbench.loadtest.text import folded, listed, natural, quoted

Members = list[tuple[ArmPoints, Point]]

# Columns that count repeats or hold results. They may differ between true repeats.
_NO_SETTING = re.compile(
    r"(?i)(?<![a-z])(runs?|reps?|repeats?|repetition|replicate|trial|seed|iter|iteration|attempt|"
    r"round|sample|mean|avg|median|std|p\d+|throughput|latency|completed|failed|errors?|failures|"
    r"^total.(in|out)put)(?![a-z])"
)


def file_names(paths: Sequence[Path], pattern: str | None) -> dict[Path, str]:
    """Each file's arm: what the pattern captures, or as little of its path as tells it apart."""
    if pattern is not None:
        try:
            matches = {path: re.search(pattern, path.as_posix()) for path in paths}
        except re.error as error:
            raise InputError(f"--arm-pattern is no regular expression: {error}") from None
        names = {p: " / ".join(filter(None, m.groups() or [m[0]])) for p, m in matches.items() if m}
        if not any(names.values()):
            raise InputError(f"--arm-pattern matches none of {listed([*map(str, paths)], 5)}")
        return {path: name for path, name in names.items() if name}
    top = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
    below = [Path(os.path.relpath(path, top)) for path in paths]
    options = [p.stem for p in below], [str(p.with_suffix("")) for p in below], [*map(str, below)]
    apart = next((own for own in options if len(set(map(folded, own))) == len(own)), options[-1])
    return dict(zip(paths, apart, strict=True))


def by_arm(
    measured: Sequence[ArmPoints], files: dict[Path, str], choices: Choices, warnings: list[str]
) -> dict[str, Members]:
    """By name. Names that differ in letter case are one arm, under the commonest."""
    members: list[tuple[list[str], ArmPoints, Point]] = []
    for each in measured:
        table, first = each.table, []
        if choices.arm_pattern is not None:
            first = [files[table.path]]
        elif not choices.arm_columns:
            first = [" / ".join(filter(None, [files[table.path], table.sheet]))]
        arm_at = [*map(table.column, choices.arm_columns)]
        for point in each.points:
            for column in (column for column in arm_at if not point.row.cells[column]):
                raise InputError(
                    f"{table.place(point.row, column)}: is empty. Name the arm in every row, "
                    "also where cells were merged"
                )
            members.append((first + [point.row.cells[column] for column in arm_at], each, point))
    spellings: defaultdict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for parts, _, _ in members:
        for place, part in enumerate(parts):
            spellings[place, folded(part)][part] += 1
    spelled = {key: max(sorted(own), key=own.__getitem__) for key, own in spellings.items()}
    several = [sorted(counts) for _, counts in sorted(spellings.items()) if len(counts) > 1]
    warnings += [f"taken for one name: {listed(names)}" for names in several]
    parts_of: dict[str, list[str]] = {}
    arms: defaultdict[str, Members] = defaultdict(list)
    for parts, each, point in members:
        parts = [spelled[place, folded(part)] for place, part in enumerate(parts)]
        arms[name := " / ".join(parts)].append((each, point))
        if parts_of.setdefault(name, parts) != parts:
            at = f"{each.table.source}:{point.row.line}"
            raise InputError(f"{at}: two arms would be named {quoted(name)}. Rename one")
    return {name: arms[name] for name in sorted(arms, key=lambda name: (natural(name), name))}


def mixed_settings(arms: dict[str, Members]) -> list[str]:
    """A warning if a column, such as the model or the number of GPUs, splits an arm's rows."""
    groups: defaultdict[tuple[str, str, object], set[str]] = defaultdict(set)
    values: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_load: defaultdict[tuple[str, str], list[tuple[float, str]]] = defaultdict(list)
    declared: set[str] = set()
    settings: dict[int, set[int]] = {}
    for arm, (each, point) in ((name, one) for name, own in arms.items() for one in own):
        table, tool = each.table, each.tool
        if id(table) not in settings:
            settings[id(table)] = (
                {table.column(n) for n in tool.settings if table.has(n)} if tool else set()
            )
        for column, (name, cell) in enumerate(zip(table.header, point.row.cells, strict=True)):
            if column in settings[id(table)] - each.used:
                declared.add(name)
                groups[name, arm, None].add(folded(cell))
            elif column not in each.used and not (tool and (tool.window or "." in name)):
                groups[name, arm, point.load].add(folded(cell))
            values[name][cell] += 1
            if (name, arm, point.load) in groups:
                by_load[name, arm].append((point.plays, folded(cell)))

    def is_setting(name: str) -> bool:
        own = values[name]
        is_text = any(map(str.isalpha, "".join(own)))
        is_few = len(own) <= max(own.total() / 2, 2)
        return name in declared or (is_few and (is_text or not _NO_SETTING.search(name)))

    split = dict.fromkeys(name for (name, _, _), cells in groups.items() if len(cells) > 1)
    for (name, _), pairs in by_load.items():  # values that take turns as the load rises
        turns = [cell for cell, _ in groupby(cell for _, cell in sorted(pairs))]
        if len(turns) > len(set(turns)):
            split[name] = None
    if not (names := [name for name in split if name and is_setting(name)]):
        return []
    first, held = names[0], sorted(values[names[0]], key=natural)
    return [
        f"rows that differ in {listed(names)} are averaged as measurements of one arm. "
        f"{quoted(first)} holds {listed(held, 6)}. Split by it with --arm-column "
        f"{shlex.quote(first)}, or choose with --where {shlex.quote(f'{first}={held[0]}')}"
    ]


def mixed_sources(arms: dict[str, Members]) -> list[str]:
    """A warning if two files, or two parts of one, give an arm the same load."""
    for name, members in arms.items():
        first: dict[object, str] = {}
        for each, point in members:
            if (other := first.setdefault(point.load, each.table.source)) != each.table.source:
                return [
                    f"{other} and {each.table.source} are averaged as measurements of "
                    f"{quoted(name)}. To keep files apart, add --arm-pattern '[^/]+$'"
                ]
    return []
