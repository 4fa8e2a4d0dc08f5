"""Turning the outcomes of a batch into the columns of the tables that are stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from capbench.execution.tasks import Outcome
from capbench_tracking.measures import ARM_ROW, ROUND_ROW, result_of
from capbench_tracking.store.parts import COLUMNS, Table

Columns = dict[str, Any]
"""A list or an array for each column, by its name. It is empty for a table with no rows."""


def columns_of(outcomes: Sequence[Outcome]) -> dict[Table, Columns]:
    """Return the columns of each table in which some trials have rows."""
    seeds = [outcome.seed for outcome in outcomes]
    tables: dict[Table, Columns] = {
        "trials": _trials(outcomes),
        "metrics": _metrics(outcomes),
        "rounds": _unpacked([outcome.rounds for outcome in outcomes], ROUND_ROW, seeds),
        "arms": _unpacked([outcome.arms for outcome in outcomes], ARM_ROW, seeds),
    }
    return {table: columns for table, columns in tables.items() if columns}


def _trials(outcomes: Sequence[Outcome]) -> Columns:
    """The fixed columns come first, and then the plugins' own measures and diagnostics."""
    rows = [
        {
            "seed": outcome.seed,
            "status": str(outcome.status),
            "error": outcome.error,
            **outcome.values,
        }
        for outcome in outcomes
    ]
    plugins_columns = set().union(*rows) - COLUMNS["trials"].keys()
    names = [*COLUMNS["trials"], *sorted(plugins_columns)]
    return {name: [row.get(name) for row in rows] for name in names}


def _metrics(outcomes: Sequence[Outcome]) -> Columns:
    rows = [
        {
            "seed": outcome.seed,
            "metric": version,
            "value": measured.value,
            "regret": result_of(outcome.values),
            "error": measured.error,
        }
        for outcome in outcomes
        for version, measured in outcome.metrics.items()
    ]
    return {name: [row[name] for row in rows] for name in COLUMNS["metrics"]} if rows else {}


def _unpacked(packed: Sequence[bytes], row_type: np.dtype[Any], seeds: Sequence[int]) -> Columns:
    """Each trial sends its rows of a table packed into bytes, and without its seed."""
    rows = np.frombuffer(b"".join(packed), row_type)
    if not len(rows):
        return {}
    row_counts = [len(content) // row_type.itemsize for content in packed]
    columns = {name: rows[name] for name in row_type.names or ()}
    return {"seed": np.repeat(seeds, row_counts), **columns}
