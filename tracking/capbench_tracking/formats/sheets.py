"""A table as cells of text, and how numbers are written in those."""

import json
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Sheet:
    """A table of plain text. A row has its cells by the names in `header`, and lacks the empty."""

    title: str
    header: Sequence[str]
    rows: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    text_columns: Sequence[str] = ()  # the columns that are set flush left
    # The columns of narrower tables, for where the whole does not fit.
    parts: tuple[Sequence[str], ...] = ()
    best: frozenset[tuple[int, str]] = frozenset()  # the cells to set in bold, by row and column
    # By row, the ids of its MLflow experiment and run.
    runs: dict[int, tuple[str, str]] = field(default_factory=dict)

    # For LaTeX: names for print by the text that they stand for, the key to refer to the table by,
    # and a head over all the columns but the first.
    printed: Mapping[str, str] = field(default_factory=dict)
    key: str = ""
    spanning: str = ""

    def cells(self, columns: Sequence[str]) -> list[list[str]]:
        return [[row.get(name, DASH) for name in columns] for row in self.rows]


DASH = "-"


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(
        repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") and c not in "\n\t" else c
        for c in text
    )


def parameter_list(values: Mapping[str, Any]) -> str:
    """As in `c=0.5, rule=greedy`."""
    return ", ".join(f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in values.items())


def number(value: Any, longest: float = 1e9) -> str:
    """At least three significant digits, and all the whole ones."""
    if pd.isna(value) or math.isinf(value):
        return DASH
    size = abs(value)
    if size >= longest or 0 < size < 1e-3:
        return f"{value:.2e}"
    decimals = max(0, 2 - math.floor(math.log10(size))) if size else 0
    return f"{value:,.{decimals}f}"


def percent(share: float | None, decimals: int) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return DASH
    if share < -9.99:  # plays that cost far more than they earn
        return "<-999%"
    step, shown = 10**-decimals, round(100 * share, decimals)
    if shown == 100 and share < 1:
        return f">{100 - step:.{decimals}f}%"
    return f"<{step}%" if shown == 0 < share else f"{shown:.{decimals}f}%"


def round_or_later(median: float | None, horizon: int) -> str:
    return f">{horizon}" if median is None else f"{median:.1f}".removesuffix(".0")


def duration(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def column_format(estimates: Iterable[tuple[Any, Any]]) -> Callable[[Any], str]:
    """How to write a column of means, given each with half its interval, if it has one.

    All get the same decimals: enough for the first digit of the narrowest interval, or for two if
    it begins with a 1 or a 2. Without any interval, the least mean gets three digits.
    """
    means, halves = np.abs(np.array([*estimates], np.float64).reshape(-1, 2)).T
    halves, means = halves[halves > 1e-9 * means], means[means > 0]  # less is rounding error
    least = halves.min() / 3 if len(halves) else means.min() / 100 if len(means) else 1
    decimals = max(0, -math.floor(math.log10(least) + 1e-9))

    def written(value: Any) -> str:
        if pd.isna(value) or not abs(value) < 1e12 or decimals > 6:
            return number(value)
        return f"{value:z,.{decimals}f}"

    return written


def interval(low: Any, high: Any, written: Callable[[Any], str]) -> str:
    return DASH if pd.isna(low) else f"{written(low)} to {written(high)}"


def span(best: float, worst: float, decimals: int = 0) -> str:
    """A range of places."""
    return "-".join(dict.fromkeys(f"{end:.{decimals}f}" for end in (best, worst)))


def seeds_counted(least: int, most: int | None = None) -> str:
    """`1 seed`, `1,200 seeds` or `5-20 seeds`."""
    if most not in (None, least):
        return f"{least}-{most} seeds"
    return "1 seed" if least == 1 else f"{least:,} seeds"
