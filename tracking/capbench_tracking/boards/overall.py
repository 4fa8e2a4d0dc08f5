"""Across settings: the overall table, and the comparison of two policies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from capbench_tracking.boards import statistics
from capbench_tracking.boards.board import Board, Row, SettingBoard, check_labels
from capbench_tracking.boards.measures import REGRET
from capbench_tracking.errors import QueryError


@dataclass(frozen=True)
class Overall:
    """`table` has the columns ``policy, settings, mean_rank, wins, regret_ratio, outdated``."""

    table: pd.DataFrame
    notes: list[str]


def _settings(boards: Sequence[Board]) -> list[SettingBoard]:
    return [setting for board in boards for setting in board.settings]


def overall(boards: Sequence[Board]) -> Overall:
    """Policies over the settings on which all of them are ranked.

    Policies ranked on the fewest settings are left out until the rest share at least half of the
    settings that the best-covered one has: otherwise one guest would decide what is compared.
    """
    settings = _settings(boards)
    ranked = [
        (setting.setting.id, {row.name: row for row in setting.ranked}) for setting in settings
    ]
    home = {row: setting for setting in settings for row in setting.rows}
    coverage = Counter(name for _, name in {(key, name) for key, rows in ranked for name in rows})
    names = sorted(coverage, key=lambda name: (-coverage[name], name))
    while True:
        # A setting that stands in two scenarios counts once.
        shared = {key: rows for key, rows in reversed(ranked) if rows.keys() >= set(names)}
        if not names or 2 * len(shared) >= coverage[names[0]]:
            break
        fewest = coverage[names[-1]]
        names = [name for name in names if coverage[name] > fewest] or names[:-1]
    if not names:
        return Overall(pd.DataFrame(columns=_OVERALL), ["No policy is ranked on any setting."])

    regrets = [
        np.array([rows[name].column("regret") for name in names]) for rows in shared.values()
    ]
    chosen = [[rows[name] for name in names] for rows in shared.values()]
    ranks = np.array([statistics.ranks(home[rows[0]].scores(rows)) for rows in chosen])
    means = np.array([regret.mean(axis=1) for regret in regrets])
    positive = means[means.min(axis=1) > 0]
    logs = np.log(positive / positive.min(axis=1, keepdims=True))
    ratios = np.exp(logs.mean(axis=0)) if len(logs) else np.nan
    table = pd.DataFrame({"policy": names, "settings": len(shared)}).assign(
        mean_rank=ranks.mean(axis=0), wins=(ranks == 1).sum(axis=0), regret_ratio=ratios
    )
    table["outdated"] = [any(rows[name].outdated for rows in shared.values()) for name in names]

    notes = []
    if (measure := home[chosen[0][0]].measure) is not REGRET:
        notes.append(f"Ranks and wins are by {measure.title}.")
    if len(shared) < (distinct := len({key for key, _ in ranked})):
        notes.append(f"These policies are all ranked on {len(shared)} of {distinct} settings.")
    if left_out := sorted({row.name for s in settings for row in s.rows} - set(names)):
        notes.append(f"Left out, as ranked on too few of them: {', '.join(left_out)}.")
    if mixed := [n for n in names if len({rows[n].policy.version for rows in shared.values()}) > 1]:
        notes.append(f"Not the same version on every setting: {', '.join(mixed)}.")
    if zero := len(shared) - len(positive):
        notes.append(
            f"The ratio leaves out {zero} of the settings, where the leader has no regret."
        )
    return Overall(
        table.sort_values(["mean_rank", "regret_ratio", "policy"], ignore_index=True), notes
    )


_OVERALL = ["policy", "settings", "mean_rank", "wins", "regret_ratio", "outdated"]
_COMPARISON = [
    *("scenario", "setting", "setting_id", "a", "b", "seeds", "regret_a", "regret_b"),
    *("difference", "difference_low", "difference_high", "p_value", "better", "note"),
    *("outdated_a", "outdated_b", "metric", "mean_a", "mean_b"),
]


def _row(setting: SettingBoard, name: str) -> Row | None:
    rows = [row for row in setting.rows if name in (row.name, row.title)]
    rows = rows or [row for row in setting.rows if row.policy.label == name]
    if len(rows) > 1:
        raise QueryError(
            f"{name!r} could be {' or '.join(repr(row.name) for row in rows)}: name one"
        )
    return rows[0] if rows else None


def compare(boards: Sequence[Board], a: str, b: str) -> pd.DataFrame:
    """The paired difference A − B in the measure, on each setting that has either."""
    check_labels(boards, [a, b])
    records = []
    for setting in _settings(boards):
        rows = [_row(setting, a), _row(setting, b)]
        record: dict[str, Any] = {
            "scenario": setting.scenario,
            "setting": setting.setting.name,
            "a": a,
            "b": b,
        }
        record["setting_id"], record["metric"] = setting.setting.id, setting.measure.column
        record["outdated_a"], record["outdated_b"] = (bool(row and row.outdated) for row in rows)
        problems = [
            f"{name}: {setting.problem(row) if row else 'not run here'}"
            for name, row in zip((a, b), rows, strict=True)
            if row is None or setting.problem(row)
        ]
        if problems:
            records += [{**record, "note": "; ".join(problems)}] * any(rows)
            continue
        first, second = (setting.values(row) for row in rows if row)
        regret_a, regret_b = (row.column("regret").mean() for row in rows if row)
        difference = statistics.differences(first, second)
        mean, half = float(difference.mean()), float(statistics.half_width(difference))
        p_value = float(statistics.p_values(difference))
        is_lower = mean < 0
        figures = {
            "seeds": len(difference),
            "regret_a": regret_a,
            "regret_b": regret_b,
            "mean_a": first.mean(),
            "mean_b": second.mean(),
            "difference": mean,
            "difference_low": mean - half,
            "difference_high": mean + half,
            "p_value": p_value if len(difference) > 1 else None,
            "better": None
            if p_value > statistics.LEVEL
            else a
            if is_lower != setting.measure.higher_is_better
            else b,
        }
        records.append({**record, **figures})
    return pd.DataFrame(records, columns=_COMPARISON).astype({"seeds": "Int64"})
