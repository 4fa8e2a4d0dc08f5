"""Whether the runs of an arm can be pooled: the same model, the same size of request, and so on."""

import re
import shlex
from collections.abc import Sequence

import pandas as pd

from capbench import InputError
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.runs import Runs
from capbench_serving.loadtest.sizes import SIZES
from capbench_serving.tables.table import key, keys_of
from capbench_serving.tables.text import folded, listed, natural, quoted

# Columns that count repeats, hold results or set the load. They may differ between true repeats.
_NO_SETTING = re.compile(
    r"(?i)(?<![a-z])(runs?|reps?|repeats?|repetition|replicate|trial|seed|iter|iteration|attempt|"
    r"round|sample|mean|avg|median|std|p\d+|throughput|goodput|latency|completed|failed|errors?|"
    r"failures|date|time|timestamp|notes?|comments?|duration|rate|rps|ramp|prompts|concurrency|"
    r"concurrent|per|^total.(in|out)put)(?![a-z])"
)


def check_comparable(
    measured: Sequence[Runs], runs: pd.DataFrame, choices: Choices, warnings: list[str]
) -> None:
    """Refuse an arm whose runs differ in their set-up. `runs` has the rows of all `measured`."""
    frames, declared = [], set()
    for each in measured:
        columns = _setup_columns(each, choices)
        cells = {name: each.table.text(name).to_numpy() for name in columns}
        frames.append(pd.DataFrame(cells, range(len(each.figures))))
        declared |= {name for name, is_declared in columns.items() if is_declared}
    setup = pd.concat(frames, ignore_index=True).loc[runs.index]
    _refuse_mixed_arms(setup, declared, runs)
    for name in SIZES:
        if name in declared and setup[name].replace("", None).nunique() > 1:
            cause = f"the arms were tested with different {name} a request"
            if choices.for_queues:
                raise InputError(
                    f"{cause}, and a proxy gives them all the same. Choose with --where"
                )
            warnings.append(f"{cause}, so a split compares unlike work")
    if not choices.arm_pattern:
        _warn_of_pooled_files(runs, warnings)


def _setup_columns(each: Runs, choices: Choices) -> dict[str, bool]:
    """The columns that may describe the set-up, and whether the tool declares that they do."""
    tool, header = each.tool, each.table.cells.columns
    used = {key(name) for name in (*choices.named, *choices.ignored, *each.names.values())}
    starts = "|".join(re.escape(key(name)) for name in (*tool.setup, *SIZES))
    declared = re.compile(rf"({starts})([.\[].*)?")
    found = {}
    for name in header[~header.duplicated(keep=False)]:
        keys = keys_of([name])
        if not name or keys & used or name.endswith("[filled]"):
            continue
        is_nested = re.search(r"\w\.\w|\[]", name)
        if tool.name and any(map(declared.fullmatch, keys)):
            found[name] = True
        elif tool.has_own_fields and not (is_nested or _NO_SETTING.search(name)):
            found[name] = False
    return found


def _mixed_arm(cells: pd.Series, is_declared: bool, runs: pd.DataFrame) -> str | None:
    """The first arm whose runs differ in one column of the set-up."""
    filled = runs.assign(value=cells.fillna("").map(folded)).query("value != ''")
    if not is_declared and filled["value"].nunique() > max(len(filled) / 2, 2):
        return None  # it has too many values to be anything but a result
    for arm, rows in filled.sort_values(["load", "value"]).groupby("arm"):
        values = rows["value"]
        # A column that is not declared may change with the load: but not at one load, nor back.
        changes_back = (values != values.shift()).sum() > values.nunique()
        differs_at_one_load = rows.groupby("load")["value"].nunique().max() > 1
        if values.nunique() > 1 and (is_declared or changes_back or differs_at_one_load):
            return str(arm)
    return None


def _refuse_mixed_arms(setup: pd.DataFrame, declared: set[str], runs: pd.DataFrame) -> None:
    declared_first = sorted(setup, key=lambda name: name not in declared)
    arms = {name: _mixed_arm(setup[name], name in declared, runs) for name in declared_first}
    if not (differing := {name: arm for name, arm in arms.items() if arm is not None}):
        return
    name, arm = next(iter(differing.items()))
    held = sorted(set(setup[name][runs["arm"] == arm].dropna()) - {""}, key=natural)
    flag, choice = shlex.quote(name), shlex.quote(f"{name}={held[0]}")
    raise InputError(
        f"the runs of {quoted(arm)} differ in {listed(list(differing))}, so they cannot be "
        f"pooled. {quoted(name)} holds {listed(held, 6)}. Split by it with --arm-column "
        f"{flag}, choose with --where {choice}, or pool them with --ignore-column {flag}"
    )


def _warn_of_pooled_files(runs: pd.DataFrame, warnings: list[str]) -> None:
    for (arm, _), sources in runs.groupby(["arm", "load"])["source"].unique().items():
        if len(sources) > 1:
            cause = f"{sources[0]} and {sources[1]} are averaged as measurements of {quoted(arm)}"
            warnings.append(f"{cause}. To keep files apart, add --arm-pattern '[^/]+$'")
            return
