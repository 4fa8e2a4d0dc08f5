"""A table's cells as durations and as points in time, both in seconds."""

import re
import warnings
from enum import StrEnum

import pandas as pd

from capbench import InputError
from capbench_serving.tables.cells import DecimalMark, decimal_mark, numbers
from capbench_serving.tables.table import Table
from capbench_serving.tables.text import folded


class TimeUnit(StrEnum):
    """A unit of time, as a flag or a message writes it."""

    SECONDS = "s"
    MILLISECONDS = "ms"
    MICROSECONDS = "us"
    NANOSECONDS = "ns"

    @property
    def seconds(self) -> float:
        return _SECONDS[self]


_SECONDS = {
    TimeUnit.SECONDS: 1.0,
    TimeUnit.MILLISECONDS: 1e-3,
    TimeUnit.MICROSECONDS: 1e-6,
    TimeUnit.NANOSECONDS: 1e-9,
}
_SPELLINGS = {
    TimeUnit.SECONDS: "s|secs?|seconds",
    TimeUnit.MILLISECONDS: "ms|millis.*",
    TimeUnit.MICROSECONDS: "us|μs|micros.*",
    TimeUnit.NANOSECONDS: "ns",
}
_DATE_OR_CLOCK = r"\d[:/]\d|\d-\d+-\d"
_CLOCK_ALONE = r"[\d:.,]*:[\d:.,]+( ?[AP]M)?"
_COMMA_AFTER_SECONDS = r"(?<=:\d\d),(?=\d)"


def unit_in_name(name: str) -> TimeUnit | None:
    """Return the unit that a column's name ends in, as `latency_ms` and `Time (s)` do."""
    words = re.findall(r"[^\W_]+", folded(name))
    for unit, spellings in _SPELLINGS.items():
        if words and re.fullmatch(spellings, words[-1]):
            return unit
    return None


def durations(table: Table, name: str, mark: DecimalMark, unit: TimeUnit | None) -> pd.Series:
    """Return a column in seconds. Its cells are in `unit`, unless its name ends in another."""
    name = table.column(name)
    unit = unit_in_name(name) or unit
    if unit is None:
        raise InputError(
            f"{table.source}: the column {name!r} has no unit of time. End its name in _s or _ms"
        )
    return numbers(table, name, mark) * unit.seconds


def instants(table: Table, name: str, mark: DecimalMark | None, unit: TimeUnit | None) -> pd.Series:
    """Return a column of dates, Unix times or plain numbers, as seconds from the earliest."""
    if table.text(name).str.contains(_DATE_OR_CLOCK).any():
        dates = _dates(table, name)
        return (dates - dates.min()).dt.total_seconds()
    mark = mark or decimal_mark(table, [name])
    unit = _unit_of_unix_time(numbers(table, name, mark).median()) or unit
    times = durations(table, name, mark, unit)
    return times - times.min()


def _unit_of_unix_time(time: float) -> TimeUnit | None:
    """Return the unit in which a number is a Unix time of this century, if there is one."""
    for unit in TimeUnit:
        if 1e9 < time * unit.seconds < 4e9:
            return unit
    return None


def _dates(table: Table, name: str) -> pd.Series:
    """Parse dates. Refuse them if their distances depend on whether the day or month is first."""
    text = table.text(name)
    # A clock alone could be hours or minutes, and would turn back at midnight.
    table.refuse(name, text.str.fullmatch(_CLOCK_ALONE), "{} needs its date")
    text = text.str.replace(_COMMA_AFTER_SECONDS, ".", regex=True)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        as_iso = pd.to_datetime(text, errors="coerce", utc=True, format="ISO8601")
        month_first = pd.to_datetime(text, errors="coerce", utc=True)
        day_first = pd.to_datetime(text, errors="coerce", utc=True, dayfirst=True)
    dates = max(as_iso, month_first, day_first, key=pd.Series.count)
    table.refuse(name, dates.isna(), "{} is no date and time, or not written like the first")
    if as_iso.notna().all():
        return dates
    cause = "{} could begin with the day or the month. Write dates as 2025-12-31"
    for other in (month_first, day_first):
        if other.notna().all():
            table.refuse(name, other - other.iloc[0] != dates - dates.iloc[0], cause)
    return dates
