"""A log has a row for each request or each second. It is cut into windows with a steady load."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from capbench import InputError
from capbench_serving.loadtest.choices import Choices
from capbench_serving.tables.table import Table, column_key
from capbench_serving.tables.text import folded


class Window(NamedTuple):
    """A stretch of a log that counts as one run.

    Attributes:
        first_row: its position in the log.
        figures: what it measured, by the names that the tool's formulas use for columns.
    """

    first_row: int
    figures: dict[str, float]


class LogFormat(NamedTuple):
    """How one kind of log is cut into windows.

    Attributes:
        windows_of: it takes the rows of one arm.
        requirement: what a log needs to give any window, in words for the user.
        has_row_per_request: if so, --error-column is about requests, and not about runs.
        useful_rows: if given, it first drops the rows that would be counted twice.
    """

    windows_of: Callable[[Table, Choices], Iterator[Window]]
    requirement: str
    has_row_per_request: bool
    useful_rows: Callable[[Table, Choices], Table] | None = None


def table_of_windows(log: Table, log_format: LogFormat, tool_name: str, choices: Choices) -> Table:
    """Turn a log into a table with a row for each window of each arm."""
    if log_format.useful_rows:
        log = log_format.useful_rows(log, choices)
    arm_of_row = pd.Series("", log.cells.index)
    for name in choices.arm_columns:
        arm_of_row += log.text(name).map(folded) + "\n"
    parts = []
    for arm in arm_of_row.unique():
        arm_log = log.rows(arm_of_row == arm)
        windows = list(log_format.windows_of(arm_log, choices))
        if windows:
            parts.append(_rows_of(windows, arm_log))
    if not parts:
        cause = f"{tool_name} shows no {log_format.requirement}"
        raise InputError(f"{log.source}: {cause}. Hold each step longer")
    return replace(log, cells=pd.concat(parts))


def _rows_of(windows: list[Window], log: Table) -> pd.DataFrame:
    """Give each window its figures, and the other cells of its first row, which name its arm."""
    figures = pd.DataFrame([window.figures for window in windows], dtype=float)
    figure_keys = set(map(column_key, figures))
    other_columns = [name for name in log.cells if column_key(name) not in figure_keys]
    first_rows = log.cells[other_columns].iloc[[window.first_row for window in windows]]
    return first_rows.assign(**{name: figures[name].to_numpy() for name in figures})
