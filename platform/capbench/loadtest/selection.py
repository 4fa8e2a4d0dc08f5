"""Which rows of a table are measurements to use."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import dropwhile, groupby

from capbench.errors import InputError
from capbench.loadtest.files import Row
from capbench.loadtest.numerals import number
from capbench.loadtest.table import Table, key
from capbench.loadtest.text import folded, listed, natural, quoted, tidy

_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "mean", "average"}


def condition(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not tidy(name):
        raise InputError(f"--where {quoted(text)}: write COLUMN=VALUE, as in --where model=large")
    return name, value


def select(tables: list[Table], conditions: list[tuple[str, str]], warnings: list[str]) -> None:
    """Keep the rows that have, in each column named, one of the values given for it."""
    wanted: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, value in conditions:
        wanted[key(name)].append((name, value))
    for done, pairs in enumerate(wanted.values()):
        columns = [(table, table.column(pairs[0][0])) for table in tables]
        cells = {row.cells[column] for table, column in columns for row in table.rows}
        for _, value in pairs:
            if _comparable(value) not in set(map(_comparable, cells)):
                raise InputError(
                    f"--where: no row{' that is left' if done else ''} has {quoted(value)} "
                    f"in column {quoted(tables[0].header[columns[0][1]])}. "
                    f"It holds {listed(sorted(cells, key=natural), 30) or 'nothing'}"
                )
        keep = {_comparable(value) for _, value in pairs}
        for table, column in columns:
            blank = [r for r in table.rows if not r.cells[column] and sum(map(bool, r.cells)) > 1]
            if blank and "" not in keep:
                warnings.append(
                    f"{table.place(blank[0], column)}: is empty, so --where leaves the row out "
                    f"(rows like it: {len(blank):,}). Were cells merged?"
                )
            table.rows = [row for row in table.rows if _comparable(row.cells[column]) in keep]


def _comparable(text: str) -> str | float:
    """`8.0` is `8`, but the versions `1.1` and `1.10` stay apart."""
    value = number(tidy(text), ".")
    return value if value is not None and value.is_integer() and value < 2**53 else folded(text)


def without_remarks(
    table: Table, arm_at: list[int], numbers_at: Sequence[int], warnings: list[str]
) -> list[Row]:
    """The rows less the notes, totals and units that people put among them."""
    rows, kept = table.rows, []
    arms = [folded(row.cells[arm_at[0]]) if arm_at else "" for row in rows]
    counts = Counter(arms)
    for row, arm in zip(rows, arms, strict=True):
        first = next(filter(None, row.cells))
        is_figure = not arm_at and 0 in numbers_at and number(first, ".") is not None
        is_note = not any(row.cells[at] for at in numbers_at) or (
            row.cells[0] == first and not any(row.cells[1:]) and not is_figure
        )
        is_total = folded(first).rstrip(":") in _SUMMARIES and (
            not arm or (arm == folded(first) and counts[arm] == 1)
        )
        is_units = (row is rows[0] and not arm) and all(
            number(row.cells[at], mark) is None for at in numbers_at for mark in ".,"
        )
        if is_note or is_total or is_units:
            warnings.append(
                f"{table.source}:{row.line}: left out, as it is no measurement: {quoted(first)}"
            )
        else:
            kept.append(row)
    return kept


def steady(rows: list[Row], plays_at: int, rate_at: int, window: int) -> list[Row]:
    """Of one arm's rows, a row a second, those after the warm-up and apart from ramps.

    A rate is a mean over the last `window` seconds, so after a step it still holds the step before.
    """

    def is_zero(cell: str) -> bool:
        return 0 in (number(cell, "."), number(cell, ","))

    begun = list(dropwhile(lambda row: is_zero(row.cells[rate_at]), rows)) or rows
    steps = [list(same) for plays, same in groupby(begun, lambda row: row.cells[plays_at])]
    steps = [step for step in steps if not is_zero(step[0].cells[plays_at])]
    held = [step for step in steps if len(step) > window]
    later = [row for step in held[1:] for row in step[window:]]
    return held[0] + later if held else [row for step in steps for row in step]
