"""Formulas such as `{failed} / {total}`, worked out over the columns of a table."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from capbench.tables.cells import numbers
from capbench.tables.table import Table

Formulas = tuple[str, ...]
"""Ways to work out one figure. Each row takes the first that gives it a number."""

_FIELD = re.compile(r"\{(.+?)\}")


class Computed(NamedTuple):
    """A figure for each row, or NaN. `origin` names the formulas that gave any, for the user."""

    values: pd.Series
    origin: str


def of_column(name: str) -> Formulas:
    return (f"{{{name}}}",)


def fields_in(formulas: Formulas) -> list[str]:
    return [name for formula in formulas for name in _FIELD.findall(formula)]


def usable(table: Table, formulas: Formulas) -> Formulas:
    """Those whose fields the table has."""
    return tuple(each for each in formulas if all(map(table.has, _FIELD.findall(each))))


def compute(table: Table, formulas: Formulas, mark: str, needed: object = False) -> Computed:
    """Where a figure is `needed` and no formula gives one, the cell at fault is refused."""
    formulas = usable(table, formulas)
    found = np.full(len(table.cells), np.nan)
    origins = []
    for formula in formulas:
        is_last_chance = np.isnan(found) & np.asarray(needed) & (formula == formulas[-1])
        variables = {
            f"field{place}": numbers(table, name, mark, is_last_chance).to_numpy()
            for place, name in enumerate(_FIELD.findall(formula))
        }
        expression = _FIELD.sub("{}", formula).format(*variables)
        with np.errstate(all="ignore"):
            values = pd.eval(expression, engine="python", local_dict=variables)
        is_new = np.isnan(found) & np.isfinite(values)
        if is_new.any():
            found[is_new] = values[is_new]
            origins.append(_FIELD.sub(r"\1", formula))
    return Computed(pd.Series(found, table.cells.index), " or ".join(origins))
