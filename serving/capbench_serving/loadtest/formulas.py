"""Formulas such as `{failed} / {total}`, worked out over the columns of a table."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from capbench_serving.tables.cells import numbers
from capbench_serving.tables.table import Table

Formulas = tuple[str, ...]
"""Ways to work out one figure. Each row takes the first that gives it a number."""

_FIELD = re.compile(r"\{(.+?)\}")
# A column's own braces, as in k6's `duration{status:200}`, stand in a formula as these.
_ESCAPE, _UNESCAPE = str.maketrans("{}", "\1\2"), str.maketrans("\1\2", "{}")


class Computed(NamedTuple):
    """A figure for each row, or NaN. `origin` names the formulas that gave any, for the user."""

    values: pd.Series
    origin: str


def of_column(name: str) -> Formulas:
    return (f"{{{name.translate(_ESCAPE)}}}",)


def fields_in(formulas: Formulas) -> list[str]:
    return [name.translate(_UNESCAPE) for each in formulas for name in _FIELD.findall(each)]


def usable(table: Table, formulas: Formulas) -> Formulas:
    """Those whose fields the table has."""
    return tuple(each for each in formulas if all(map(table.has, fields_in((each,)))))


def compute(table: Table, formulas: Formulas, mark: str, needed: object = False) -> Computed:
    """Where a figure is `needed` and no formula gives one, the cell at fault is refused."""
    formulas = usable(table, formulas)
    found = np.full(len(table.cells), np.nan)
    origins = []
    for formula in formulas:
        is_last_chance = np.isnan(found) & np.asarray(needed) & (formula == formulas[-1])
        variables = {
            f"field{place}": numbers(table, name, mark, is_last_chance).to_numpy()
            for place, name in enumerate(fields_in((formula,)))
        }
        expression = _FIELD.sub("{}", formula).format(*variables)
        with np.errstate(all="ignore"):
            values = pd.eval(expression, engine="python", local_dict=variables)
        is_new = np.isnan(found) & np.isfinite(values)
        if is_new.any():
            found[is_new] = values[is_new]
            origins.append(_FIELD.sub(r"\1", formula).translate(_UNESCAPE))
    return Computed(pd.Series(found, table.cells.index), " or ".join(origins))
