"""Cells as numbers and as times. pandas reads them; here is what we refuse to guess."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from capbench import InputError, toolkit
from capbench_serving.tables.table import Table
from capbench_serving.tables.text import folded

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIT_NAMES = {"s": "s|secs?|seconds", "ms": "ms|millis.*", "us": "us|μs|micros.*", "ns": "ns"}
_OTHER = {".": ",", ",": "."}  # by the decimal mark
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other} '’]\d{{3}})+([{mark}]\d*)?")
    for mark, other in _OTHER.items()
}


def _plain(cell: str, mark: str) -> str:
    """With a decimal point and no separators. Empty if it has the other mark in a wrong place."""
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(f"[{_OTHER[mark]} '’]", "", cell)
    return "" if _OTHER[mark] in cell else cell.replace(",", ".")


def parsed(text: pd.Series, mark: str) -> pd.Series:
    """With a decimal point or comma, and any separators of thousands. NaN for what is no number."""
    cells = np.array([_plain(cell, mark) for cell in text], object)
    return pd.Series(pd.to_numeric(cells, errors="coerce"), text.index, float, text.name)


def decimal_mark(table: Table, columns: Sequence[str]) -> str:
    """The mark that the cells of some columns use. Refuses to guess what `1,234` means."""
    texts = {name: table.text(name) for name in columns if not _is_computed(table, name)}
    read = {name: (parsed(text, "."), parsed(text, ",")) for name, text in texts.items()}
    proofs = {name: (p.notna() & c.isna(), c.notna() & p.isna()) for name, (p, c) in read.items()}
    points, commas = (sum(own[side].sum() for own in proofs.values()) for side in (0, 1))
    if points or commas:
        for name, (point, comma) in proofs.items():
            odd = comma if points >= commas else point
            table.refuse(name, odd, "{} has another decimal mark than other cells")
        return "." if points else ","
    # Commas between cells go with decimal points. Semicolons go with decimal commas, but `1,234`
    # among whole numbers still looks like thousands.
    usual = "," if table.delimiter == ";" else "."
    for name, (point, comma) in read.items():
        is_clear = texts[name].str.contains(usual, regex=False)
        is_clear &= table.delimiter == "," or (usual == "," and not (point == comma).any())
        cause = "{} could be thousands or a fraction. Write it plainly, or give `fit` --decimal"
        table.refuse(name, point.notna() & (point != comma) & ~is_clear, cause)
    return usual


def _is_computed(table: Table, name: str) -> bool:
    return bool(table.cells[table.column(name)].dtype == float)


def numbers(table: Table, name: str, mark: str, needed: object = True) -> pd.Series:
    """A column. A cell that is no number is refused where it is `needed`, and elsewhere NaN."""
    if _is_computed(table, name):
        return table.cells[table.column(name)]
    values = parsed(text := table.text(name), mark)
    values = values.where(values.abs() <= toolkit.LARGEST_NUMBER)
    wrong = values.isna().to_numpy() & np.asarray(needed)
    table.refuse(name, wrong & (text == ""), "is empty. Fill it in, or delete the row")
    table.refuse(name, wrong, "{} is not a number. Write one without a unit, or delete the row")
    return values


def unit_in(name: str) -> str | None:
    """The unit of time that a column's name ends in, as `latency_ms` and `Time (s)` do."""
    words = re.findall(r"[^\W_]+", folded(name)) or [""]
    return next((u for u, names in _UNIT_NAMES.items() if re.fullmatch(names, words[-1])), None)


def seconds(table: Table, name: str, mark: str, unit: str | None) -> pd.Series:
    """A column of numbers in `unit`, unless its name has one."""
    name = table.column(name)
    if not (unit := unit_in(name) or unit):
        raise InputError(
            f"{table.source}: the column {name!r} has no unit of time. End its name in _s or _ms"
        )
    return numbers(table, name, mark) * SECONDS[unit]


def instants(table: Table, name: str, mark: str | None, unit: str | None) -> pd.Series:
    """A column of dates, of Unix times or of plain numbers, as seconds from the earliest."""
    text = table.text(name)
    if not text.str.contains(r"\d[:/]\d|\d-\d+-\d").any():
        mark = mark or decimal_mark(table, [name])
        middle = numbers(table, name, mark).median()
        # Unix times of this century show their unit by their size.
        unit = next((u for u, size in SECONDS.items() if 1e9 < middle * size < 4e9), unit)
        times = seconds(table, name, mark, unit)
        return times - times.min()
    # A clock alone could be hours or minutes, and would turn back at midnight.
    table.refuse(name, text.str.fullmatch(r"[\d:.,]*:[\d:.,]+( ?[AP]M)?"), "{} needs its date")
    text = text.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        read = partial(pd.to_datetime, text, errors="coerce", utc=True)
        as_iso, month_first, day_first = read(format="ISO8601"), read(), read(dayfirst=True)
    best = max(as_iso, month_first, day_first, key=pd.Series.count)
    table.refuse(name, best.isna(), "{} is no date and time, or not written like the first")
    if as_iso.isna().any():
        cause = "{} could begin with the day or the month. Write dates as 2025-12-31"
        for other in (month_first, day_first):
            if other.notna().all():
                table.refuse(name, other - other.iloc[0] != best - best.iloc[0], cause)
    return (best - best.min()).dt.total_seconds()
