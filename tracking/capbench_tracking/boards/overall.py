"""Across settings: the overall table, and each policy's regret against the best."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from capbench_tracking.boards.board import Board, Row, SettingBoard
from capbench_tracking.boards.places import TOO_FEW_SEEDS, places, round_seeds
from capbench_tracking.boards.ranked_by import captions_of
from capbench_tracking.boards.standings import standings
from capbench_tracking.measures import REGRET

_OVERALL = [
    *("policy", "settings", "mean_rank", "wins", "regret_ratio", "outdated"),
    *("place", "mean_place", "mean_place_best", "mean_place_worst", "clear_wins"),
]


@dataclass(frozen=True)
class Overall:
    """`table` has the columns of `_OVERALL`, and is in order of `place`."""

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
    scores = [home[rows[0]].scores(rows) for rows in chosen]
    placed = np.array([[astuple(p) for p in places(each)] for each in scores], np.float64)
    place, best, worst, seeds, ranks = placed.transpose(2, 0, 1)
    means = np.array([regret.mean(axis=1) for regret in regrets])
    positive = means[means.min(axis=1) > 0]
    logs = np.log(positive / positive.min(axis=1, keepdims=True))
    ratios = np.exp(logs.mean(axis=0)) if len(logs) else np.nan
    table = pd.DataFrame({"policy": names, "settings": len(shared)}).assign(
        mean_rank=ranks.mean(axis=0), wins=(ranks == 1).sum(axis=0), regret_ratio=ratios
    )
    table["outdated"] = [any(rows[name].outdated for rows in shared.values()) for name in names]
    table = table.assign(
        place=pd.Series(place.sum(axis=0)).rank(method="min").astype(int),
        mean_place=place.mean(axis=0),
        mean_place_best=best.mean(axis=0),
        mean_place_worst=worst.mean(axis=0),
        clear_wins=np.sum(
            [[_wins_clearly(home[row], row) for row in rows] for rows in chosen], axis=0
        ),
    )

    notes = [TOO_FEW_SEEDS] if any(home[rows[0]].has_too_few_seeds for rows in chosen) else []
    if unclear := int((worst.min(axis=1) > 1).sum()):
        needed = round_seeds(seeds[(place == 1) & (worst > 1)])
        hint = f" About {needed:,} seeds would narrow half of those." if needed else ""
        notes.append(f"The tests leave first place open on {unclear} of the settings.{hint}")
    compared = [home[rows[0]] for rows in reversed(chosen)]
    if any(setting.measure is not REGRET for setting in compared):
        notes.append(f"Places and wins are by {captions_of(compared)}.")
    if len(shared) < (distinct := len({key for key, _ in ranked})):
        notes.append(f"These policies are all ranked on {len(shared)} of {distinct} settings.")
    if left_out := sorted({row.name for s in settings for row in s.rows} - set(names)):
        notes.append(f"Left out, as ranked on too few of them: {some(left_out)}.")
        notes.append("Places and ratios are among the rest, but a clear win is against all.")
    if mixed := [n for n in names if len({rows[n].policy.version for rows in shared.values()}) > 1]:
        notes.append(f"Not the same version on every setting: {some(mixed)}.")
    if zero := int((means.min(axis=1) == 0).sum()):
        notes.append(
            f"The ratio leaves out {zero} of the settings, where the leader has no regret."
        )
    return Overall(table.sort_values(["place", "regret_ratio", "policy"], ignore_index=True), notes)


def _wins_clearly(setting: SettingBoard, row: Row) -> bool:
    """Against all that are ranked on that setting, whether or not the overall table has them."""
    first = standings(setting)[0]
    return first.row is row and first.stats["place_worst"] == 1 and len(setting.ranked) > 1


def some(names: Sequence[str]) -> str:
    """The first few of some names."""
    return ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")


def ratios_by_setting(boards: Sequence[Board]) -> pd.DataFrame:
    """Mean regret over the least, by setting and title. Infinite where a row is not ranked."""
    regrets = pd.DataFrame(
        {
            setting.setting.id: {row.title: row.column("regret").mean() for row in setting.ranked}
            for setting in reversed(_settings(boards))
            if setting.ranked and not np.isnan(setting.ranked[0].column("regret")).any()
        }
    )
    ratios = (regrets / regrets.min()).mask(regrets == regrets.min(), 1)
    return ratios.fillna(np.inf).T
