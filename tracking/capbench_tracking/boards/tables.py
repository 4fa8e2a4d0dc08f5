"""Boards as DataFrames, with the columns that `export` and `leaderboard` promise."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from capbench_tracking.boards.board import Board, Row, SettingBoard, settings_of
from capbench_tracking.boards.standings import COLUMNS, COUNTS, MeasureStats, Standing, standings
from capbench_tracking.measures import DIAGNOSTICS, METRICS, REGRET
from capbench_tracking.records import SettingRecord
from capbench_tracking.store import parts

_Cells = dict[str, object]
"""One line of a table, by column."""

_IDENTITY = ["scenario", "setting", "setting_id", "policy", "version", "owner"]
_PARAMS = "params."


def leaderboard_table(boards: Sequence[Board]) -> pd.DataFrame:
    """Return a line for each row, setting by setting, in rank order."""
    descriptions = _descriptions(boards)
    lines = []
    for setting in settings_of(boards):
        for standing in standings(setting):
            line = dict(descriptions[standing.row])
            line.update(standing.columns())
            line.update(standing.means)
            line.update(_metric_cells(setting, standing))
            lines.append(line)
    metric_columns = [name for name in lines[0] if name == "metric" or name.startswith("metric_")]
    types = {name: "Int64" if name in COUNTS else np.float64 for name in COLUMNS if name != "note"}
    return _in_column_order(_frame(lines), COLUMNS + metric_columns).astype(types)


def _metric_cells(setting: SettingBoard, standing: Standing) -> _Cells:
    """Return the columns that a board has only if it is not ranked by regret."""
    if setting.measure is REGRET:
        return {}
    cells: _Cells = {"metric": setting.measure.column}
    for figure in fields(MeasureStats):
        cells[f"metric_{figure.name}"] = getattr(standing.measured, figure.name, None)
    return cells


def table_of(boards: Sequence[Board], table: parts.Table) -> pd.DataFrame:
    """Return the trials, rounds or arms of every row, each line with its row's description."""
    pieces = []
    for setting in settings_of(boards):
        for row in setting.rows:
            piece = row.trials if table == "trials" else row.details(table)
            if table == "arms":
                piece = with_arm_names(piece, setting.setting)
            pieces.append(piece.drop(columns="written"))  # the store's own time stamp
    stored = pd.concat(pieces, ignore_index=True)

    descriptions = _frame(list(_descriptions(boards).values()))
    row_of_line = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
    repeated = descriptions.take(row_of_line).reset_index(drop=True)

    main_columns = list(parts.COLUMNS[table])
    if table == "arms":
        main_columns.insert(main_columns.index("arm") + 1, "name")
    return _in_column_order(pd.concat([repeated, stored], axis=1), main_columns)


def with_arm_names(arms: pd.DataFrame, setting: SettingRecord) -> pd.DataFrame:
    """Add the column `name` to rows of the arms table. Only an instance's `curves` name arms."""
    name_by_arm = dict(enumerate(setting.instance.get("curves", {})))
    names = arms["arm"].map(name_by_arm).astype("string")
    named = arms.copy()
    named.insert(arms.columns.get_loc("arm") + 1, "name", names)
    return named


def matrix_table(boards: Sequence[Board]) -> pd.DataFrame:
    """Return the mean of the measure, with a row for each policy and a column for each setting."""
    means = {}
    for setting in settings_of(boards):
        means[setting.title] = {row.title: setting.values(row).mean() for row in setting.ranked}
    return pd.DataFrame(means).reset_index(names="policy", allow_duplicates=True)


def _descriptions(boards: Sequence[Board]) -> dict[Row, _Cells]:
    """Return each row's identity, swept values and parameters."""
    descriptions = {}
    for setting in settings_of(boards):
        for row in setting.rows:
            descriptions[row] = _description(setting, row)
    _turn_mixed_columns_into_text(descriptions.values())
    return descriptions


def _description(setting: SettingBoard, row: Row) -> _Cells:
    cells: _Cells = {
        "scenario": setting.scenario,
        "setting": setting.setting.name,
        "setting_id": setting.setting.id,
        "policy": row.policy.label,
        "version": row.policy.version,
        "owner": row.owner,
        "outdated": row.outdated,
    }
    if row.inputs_mark:
        cells["inputs"] = row.inputs_mark
    cells.update(setting.setting.swept)
    for name, value in row.policy.params.items():
        cells[_PARAMS + name] = value
    return cells


def _turn_mixed_columns_into_text(lines: Collection[_Cells]) -> None:
    """Write values as JSON, in place, in each column that is not all numbers or all Booleans."""
    types: defaultdict[str, set[type]] = defaultdict(set)
    for line in lines:
        for column, value in line.items():
            if value is not None:
                types[column].add(type(value))
    for line in lines:
        for column, value in line.items():
            is_uniform = types[column] <= {int, float} or types[column] == {bool}
            if not is_uniform and not isinstance(value, str | None):
                line[column] = json.dumps(value, ensure_ascii=False)


def _frame(lines: Sequence[_Cells]) -> pd.DataFrame:
    """Return some lines as a table in which whole numbers stay whole beside empty cells."""
    columns = {}
    for name in dict.fromkeys(name for line in lines for name in line):
        values = [line.get(name) for line in lines]
        given = [value for value in values if value is not None]
        is_whole = given and all(map(_fits_int64, given))
        columns[name] = pd.array(values, "Int64") if is_whole else values
    return pd.DataFrame(columns)


def _fits_int64(value: object) -> bool:
    return type(value) is int and abs(value) < 2**63


def _in_column_order(frame: pd.DataFrame, main_columns: Sequence[str]) -> pd.DataFrame:
    """Put the identity first, then swept keys, the main columns, parameters and users' measures."""
    placed = {*_IDENTITY, *main_columns, "outdated"}
    others = [name for name in frame if name not in placed]
    parameters = sorted(name for name in others if name.startswith(_PARAMS))
    measures = sorted(name for name in others if name.startswith((DIAGNOSTICS, METRICS)))
    swept = [name for name in others if name not in parameters and name not in measures]
    return frame[[*_IDENTITY, *swept, *main_columns, *parameters, *measures, "outdated"]]
