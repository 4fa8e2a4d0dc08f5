"""Formulas such as `{failed} / {total}`, worked out over the columns of a table.

Only `tools` writes formulas. A user's text enters one only as the name of a column.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from capbench_serving.arrays import Bools, Floats
from capbench_serving.tables.cells import DecimalMark, numbers
from capbench_serving.tables.table import Table

Formulas = tuple[str, ...]
"""Ways to work out one figure. Each row takes the first that gives it a number."""

_COLUMN = re.compile(r"\{(.+?)\}")
# A name may have braces, as k6's `duration{status:200}` has. Control characters stand in for them.
_HIDE_BRACES = str.maketrans("{}", "\1\2")
_SHOW_BRACES = str.maketrans("\1\2", "{}")


class Computed(NamedTuple):
    """A figure or NaN for each row. `origin` tells the user which formulas gave any."""

    values: pd.Series
    origin: str


def formula_for(column: str) -> str:
    """Return the formula that takes a column as it is."""
    return "{" + column.translate(_HIDE_BRACES) + "}"


def columns_in(*formulas: str) -> list[str]:
    """Return the names of the columns that some formulas use, in their order."""
    names = []
    for formula in formulas:
        names += [name.translate(_SHOW_BRACES) for name in _COLUMN.findall(formula)]
    return names


def usable(table: Table, formulas: Formulas) -> Formulas:
    """Return the formulas for which the table has all the columns."""
    return tuple(formula for formula in formulas if all(map(table.has, columns_in(formula))))


def compute(
    table: Table, formulas: Formulas, mark: DecimalMark, is_needed: bool | Bools = False
) -> Computed:
    """Work out a figure. Where it is needed and no formula gives one, refuse the cell at fault."""
    formulas = usable(table, formulas)
    figures = np.full(len(table.cells), np.nan)
    origins = []
    for formula in formulas:
        is_missing = np.isnan(figures)
        is_last_chance = is_missing & is_needed & (formula == formulas[-1])
        values = _evaluate(table, formula, mark, is_last_chance)
        is_new = is_missing & np.isfinite(values)
        if is_new.any():
            figures[is_new] = values[is_new]
            origins.append(_COLUMN.sub(r"\1", formula).translate(_SHOW_BRACES))
    return Computed(pd.Series(figures, table.cells.index), " or ".join(origins))


def _evaluate(table: Table, formula: str, mark: DecimalMark, is_needed: Bools) -> Floats:
    variables = {}
    for position, name in enumerate(columns_in(formula)):
        variables[f"column{position}"] = numbers(table, name, mark, is_needed).to_numpy()
    expression = _COLUMN.sub("{}", formula).format(*variables)
    with np.errstate(all="ignore"):
        values: Floats = pd.eval(expression, engine="python", local_dict=variables)
    return values
