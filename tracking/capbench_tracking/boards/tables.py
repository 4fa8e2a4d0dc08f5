"""Boards as DataFrames, with the columns that `export` and `leaderboard` promise."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from capbench_tracking.boards.board import Board, Row, SettingBoard
from capbench_tracking.boards.standings import COLUMNS, COUNTS, MeasureStats, Standing, standings
from capbench_tracking.measures import REGRET
from capbench_tracking.records import SettingRecord
from capbench_tracking.store import parts

_IDENTITY = ["scenario", "setting", "setting_id", "policy", "version", "owner"]


def _rows(boards: Sequence[Board]) -> Iterator[tuple[SettingBoard, Row]]:
    return ((s, row) for board in boards for s in board.settings for row in s.rows)


def _described(boards: Sequence[Board]) -> dict[Row, dict[str, Any]]:
    """Each row's identity, swept values and parameters. No column mixes numbers and text."""
    described = {}
    for board, row in _rows(boards):
        setting, policy = board.setting, row.policy
        described[row] = {
            "scenario": board.scenario,
            "setting": setting.name,
            "setting_id": setting.id,
            "policy": policy.label,
            "version": policy.version,
            "owner": row.owner,
            "outdated": row.outdated,
            **({"inputs": row.inputs_mark} if row.inputs_mark else {}),
            **setting.swept,
            **{f"params.{name}": value for name, value in policy.params.items()},
        }
    kinds: dict[str, set[type]] = {}
    for values in described.values():
        for key, value in values.items():
            kinds.setdefault(key, set()).update([] if value is None else [type(value)])
    for values in described.values():
        for key, value in values.items():
            mixed = not (kinds[key] <= {int, float} or kinds[key] == {bool})
            if mixed and not isinstance(value, str | None):
                values[key] = json.dumps(value, ensure_ascii=False)
    return described


def _frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Whole numbers stay whole beside empty cells."""
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(key for record in records for key in record):
        values = [record.get(name) for record in records]
        given = [value for value in values if value is not None]
        whole = given and all(type(v) is int and abs(v) < 2**63 for v in given)
        columns[name] = pd.array(values, "Int64") if whole else values
    return pd.DataFrame(columns)


def _ordered(frame: pd.DataFrame, own: Sequence[str]) -> pd.DataFrame:
    rest = [name for name in frame if name not in (*own, *_IDENTITY, "outdated")]
    named = [name for name in rest if name.startswith(("params.", "diagnostics.", "metrics."))]
    swept = [name for name in rest if name not in named]
    named.sort(key=lambda name: (not name.startswith("params."), name))
    return frame[[*_IDENTITY, *swept, *own, *named, "outdated"]]


def _measured(setting: SettingBoard, standing: Standing) -> dict[str, Any]:
    if setting.measure is REGRET:
        return {}
    figures = {
        f"metric_{f.name}": getattr(standing.measured, f.name, None) for f in fields(MeasureStats)
    }
    return {"metric": setting.measure.column, **figures}


def leaderboard_table(boards: Sequence[Board]) -> pd.DataFrame:
    """One row an entry, setting by setting, in rank order."""
    described = _described(boards)
    records = [
        {
            **described[standing.row],
            **standing.stats,
            **standing.means,
            **_measured(setting, standing),
        }
        for board in boards
        for setting in board.settings
        for standing in standings(setting)
    ]
    kinds = {name: "Int64" if name in COUNTS else np.float64 for name in COLUMNS if name != "note"}
    measured = [name for name in records[0] if name.startswith("metric_") or name == "metric"]
    return _ordered(_frame(records), COLUMNS + measured).astype(kinds)


def with_arm_names(arms: pd.DataFrame, setting: SettingRecord) -> pd.DataFrame:
    """Rows of the arms table with the column `name`, which only curves fill."""
    named = arms.copy()
    names = arms["arm"].map(dict(enumerate(setting.instance.get("curves", {}))))
    named.insert(arms.columns.get_loc("arm") + 1, "name", names.astype("string"))
    return named


def table_of(boards: Sequence[Board], table: parts.Table) -> pd.DataFrame:
    """The trials, rounds or arms of every row."""
    own = list(parts.COLUMNS[table])
    pieces = []
    for board, row in _rows(boards):
        piece = row.trials if table == "trials" else row.details(table)
        if table == "arms":
            piece = with_arm_names(piece, board.setting)
        pieces.append(piece.drop(columns="written"))
    if table == "arms":
        own.insert(own.index("arm") + 1, "name")
    described = _frame(list(_described(boards).values()))
    repeated = described.take(np.repeat(np.arange(len(pieces)), list(map(len, pieces))))
    rows = pd.concat(pieces, ignore_index=True)
    return _ordered(pd.concat([repeated.reset_index(drop=True), rows], axis=1), own)


def matrix_table(boards: Sequence[Board]) -> pd.DataFrame:
    """The mean of the measure, with a row for each policy and a column for each setting."""
    means = {
        setting.title: {row.title: setting.values(row).mean() for row in setting.ranked}
        for board in boards
        for setting in board.settings
    }
    return pd.DataFrame(means).reset_index(names="policy", allow_duplicates=True)
