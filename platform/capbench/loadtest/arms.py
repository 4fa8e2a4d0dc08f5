"""Which arm each run belongs to, and whether its runs can be compared."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from capbench.errors import InputError
from capbench.loadtest.choices import Choices
from capbench.loadtest.runs import SIZES, Runs
from capbench.tables.table import key
from capbench.tables.text import folded, listed, natural, quoted

# Columns that count repeats, hold results or set the load. They may differ between true repeats.
_NO_SETTING = re.compile(
    r"(?i)(?<![a-z])(runs?|reps?|repeats?|repetition|replicate|trial|seed|iter|iteration|attempt|"
    r"round|sample|mean|avg|median|std|p\d+|throughput|goodput|latency|completed|failed|errors?|"
    r"failures|date|time|timestamp|notes?|comments?|duration|rate|rps|ramp|prompts|concurrency|"
    r"concurrent|per|^total.(in|out)put)(?![a-z])"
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


def arm_names(
    measured: Sequence[Runs], files: dict[Path, str], choices: Choices, warnings: list[str]
) -> pd.Series:
    """For all runs in a row. Names that differ in letter case are one arm, under the commonest."""
    frames = []
    for table in (each.table for each in measured):
        own = [table.text(name) for name in choices.arm_columns]
        for name, cells in zip(choices.arm_columns, own, strict=True):
            table.refuse(name, cells == "", "is empty. Name the arm in every row, also if merged")
        if choices.arm_pattern is not None or not own:
            sheet = table.sheet if choices.arm_pattern is None else ""
            own.insert(0, [" / ".join(filter(None, [files[table.path], sheet]))] * len(table.cells))
        frames.append(pd.DataFrame(zip(*own, strict=True)))
    parts = pd.concat(frames, ignore_index=True)
    for place in parts:
        spellings = parts[place].groupby(parts[place].map(folded))
        warnings += [
            f"taken for one name: {listed(sorted(set(s)))}" for _, s in spellings if s.nunique() > 1
        ]
        parts[place] = spellings.transform(lambda names: names.mode().iloc[0])
    names = parts.agg(" / ".join, axis=1)
    for name in names[~parts.duplicated() & names.duplicated()][:1]:
        raise InputError(f"two arms would be named {quoted(name)}. Rename one")
    return names


def _setup(each: Runs, choices: Choices) -> Iterator[tuple[str, bool]]:
    """The columns that may describe the set-up, and whether the tool says that they do."""
    used = {key(name) for name in (*choices.named, *choices.ignored, *each.names.values())}
    tool, header = each.tool, each.table.cells.columns
    declared = "|".join(re.escape(key(name)) for name in (*tool.setup, *SIZES))
    for name in header[~header.duplicated(keep=False)]:
        ends = {key(name).split(".", n)[-1] for n in range(9)}
        if not name or ends & used or name.endswith("[filled]"):
            continue
        if tool.name and any(re.fullmatch(rf"({declared})([.\[].*)?", end) for end in ends):
            yield name, True
        elif tool.has_own_fields and not (
            _NO_SETTING.search(name) or re.search(r"\w\.\w|\[]", name)
        ):
            yield name, False


def check_comparable(
    measured: Sequence[Runs], runs: pd.DataFrame, choices: Choices, warnings: list[str]
) -> None:
    """Refuse an arm whose runs differ in the model, a request's size, or any such column."""
    columns = [dict(_setup(each, choices)) for each in measured]
    frames = (
        pd.DataFrame(
            {name: each.table.text(name).to_numpy() for name in own}, range(len(each.figures))
        )
        for each, own in zip(measured, columns, strict=True)
    )
    setup = pd.concat(frames, ignore_index=True).loc[runs.index]
    declared = {name for own in columns for name, is_declared in own.items() if is_declared}
    differing: dict[str, str] = {}
    for name in sorted(setup, key=lambda name: name not in declared):
        own = runs.assign(value=setup[name].fillna("").map(folded)).query("value != ''")
        if name not in declared and own["value"].nunique() > max(len(own) / 2, 2):
            continue  # it has too many values to be anything but a result
        for arm, rows in own.sort_values(["load", "value"]).groupby("arm"):
            values, turns = rows["value"].nunique(), (rows["value"] != rows["value"].shift()).sum()
            # Any other column may change with the load, but not at one load, nor back again.
            is_mixed = turns > values or rows.groupby("load")["value"].nunique().max() > 1
            if values > 1 and (is_mixed or name in declared):
                differing.setdefault(name, str(arm))
    for name, arm in differing.items():
        held = sorted(set(setup[name][runs["arm"] == arm].dropna()) - {""}, key=natural)
        flag, choice = shlex.quote(name), shlex.quote(f"{name}={held[0]}")
        raise InputError(
            f"the runs of {quoted(arm)} differ in {listed(list(differing))}, so they cannot be "
            f"pooled. {quoted(name)} holds {listed(held, 6)}. Split by it with --arm-column "
            f"{flag}, choose with --where {choice}, or pool them with --ignore-column {flag}"
        )
    for name in (n for n in SIZES if n in declared and setup[n].replace("", None).nunique() > 1):
        cause = f"the arms were tested with different {name} a request"
        if choices.for_queues:
            raise InputError(f"{cause}, and a proxy gives them all the same. Choose with --where")
        warnings.append(f"{cause}, so a split compares unlike work")
    sources = runs.groupby(["arm", "load"])["source"].unique()
    for (arm, _), (one, other, *_) in (
        sources[sources.map(len) > 1].head(0 if choices.arm_pattern else 1).items()
    ):
        cause = f"{one} and {other} are averaged as measurements of {quoted(arm)}"
        warnings.append(f"{cause}. To keep files apart, add --arm-pattern '[^/]+$'")
