"""Which arm each run belongs to."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from capbench import InputError
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.runs import Runs
from capbench_serving.tables.table import Table
from capbench_serving.tables.text import folded, listed, quoted


def _captured(paths: Sequence[Path], pattern: str) -> dict[Path, str]:
    try:
        matches = {path: re.search(pattern, path.as_posix()) for path in paths}
    except re.error as error:
        raise InputError(f"--arm-pattern is no regular expression: {error}") from None
    names = {}
    for path, match in matches.items():
        if match and (name := " / ".join(filter(None, match.groups() or [match[0]]))):
            names[path] = name
    if not names:
        raise InputError(f"--arm-pattern matches none of {listed([*map(str, paths)], 5)}")
    return names


def file_names(paths: Sequence[Path], pattern: str | None) -> dict[Path, str]:
    """Each file's arm: what the pattern captures, or as little of its path as tells it apart."""
    if pattern is not None:
        return _captured(paths, pattern)
    top = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
    below = [Path(os.path.relpath(path, top)) for path in paths]
    for names in ([path.stem for path in below], [str(path.with_suffix("")) for path in below]):
        if len(set(map(folded, names))) == len(names):
            return dict(zip(paths, names, strict=True))
    return dict(zip(paths, map(str, below), strict=True))


def _name_parts(table: Table, file_name: str, choices: Choices) -> pd.DataFrame:
    """For each row, its file's name where that counts, and its cells in the arm's columns."""
    parts = [table.text(name) for name in choices.arm_columns]
    for name, cells in zip(choices.arm_columns, parts, strict=True):
        table.refuse(name, cells == "", "is empty. Name the arm in every row, also if merged")
    if choices.arm_pattern is not None:
        parts.insert(0, [file_name] * len(table.cells))
    elif not parts:
        parts = [[" / ".join(filter(None, [file_name, table.sheet]))] * len(table.cells)]
    return pd.DataFrame(zip(*parts, strict=True))


def arm_names(
    measured: Sequence[Runs], files: dict[Path, str], choices: Choices, warnings: list[str]
) -> pd.Series:
    """For all runs in a row. Names that differ in letter case are one arm, under the commonest."""
    frames = [_name_parts(each.table, files[each.table.path], choices) for each in measured]
    parts = pd.concat(frames, ignore_index=True)
    for place in parts:
        by_name = parts[place].groupby(parts[place].map(folded))
        for _, spellings in by_name:
            if spellings.nunique() > 1:
                warnings.append(f"taken for one name: {listed(sorted(set(spellings)))}")
        parts[place] = by_name.transform(lambda spellings: spellings.mode().iloc[0])
    names = parts.agg(" / ".join, axis=1)
    if len(clashes := names[~parts.duplicated() & names.duplicated()]):
        raise InputError(f"two arms would be named {quoted(clashes.iloc[0])}. Rename one")
    return names
