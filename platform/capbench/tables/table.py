"""The tables in a file: which row is a header, and which rows belong to it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from capbench.errors import InputError, nearest
from capbench.tables.files import Reading, Row, readings_of
from capbench.tables.text import folded, listed, printable, quoted, tidy

_HEADER_WITHIN = 1000  # rows
_NUMERIC = re.compile(r"[-+\d.,eE ]*\d")

Lacking = Callable[[set[str]], Sequence[str]]
"""Given the keys of a header, the columns that it must still have; "" if any of several will do."""


class NoTable(InputError):
    """A file has no row that could be the header."""


@dataclass(frozen=True)
class Table:
    """The rows below a header that are not empty.

    `cells` has their text under the header's names, and is indexed by line. A column that we work
    out has numbers.
    """

    path: Path
    sheet: str
    delimiter: str
    cells: pd.DataFrame

    @property
    def source(self) -> str:
        return printable(f"{self.path}[{self.sheet}]" if self.sheet else str(self.path))

    @cached_property
    def keys(self) -> set[str]:
        return keys_of(list(self.cells))

    def has(self, name: str) -> bool:
        return key(name) in self.keys

    def column(self, name: str) -> str:
        """A column that it has, as its header spells it. The end of a dotted name will do."""
        exact = [cell for cell in self.cells if cell == tidy(name)]
        alike = [cell for cell in self.cells if key(cell) == key(name)]
        ends = [cell for cell in self.cells if key(cell).endswith(f".{key(name)}")]
        if len(found := exact or alike or ends) == 1:
            return str(found[0])
        if exact or alike:
            raise InputError(f"{self.source}: two columns are named {quoted(name)}. Rename one")
        raise InputError(f"{self.source}: {quoted(name)} could be any of {listed(ends)}. Say which")

    def text(self, name: str) -> pd.Series:
        column = self.cells[self.column(name)].fillna("").astype(str)
        return column.map({cell: tidy(cell) for cell in column.unique()}).astype(object)

    def rows(self, which: Any) -> "Table":
        return replace(self, cells=self.cells[pd.Series(which).to_numpy(bool)])

    def refuse(self, name: str, wrong: Any, cause: str) -> None:
        """Raise for the first cell that is `wrong`, if any. Its text goes to {} in `cause`."""
        if (wrong := pd.Series(wrong).to_numpy(bool)).any():
            line, cell = next(self.rows(wrong).text(name).items())
            place = f"{self.source}:{line}: column {quoted(self.column(name))}"
            raise InputError(f"{place}: {cause.replace('{}', quoted(cell), 1)}")


def key(name: str) -> str:
    """What the spellings of a column's name have in common."""
    return re.sub("[ _]+", "", folded(name))


def keys_of(header: Sequence[str]) -> set[str]:
    parts = [key(name).split(".") for name in header]
    return {".".join(own[first:]) for own in parts for first in range(len(own))}


def read_tables(path: Path, lacking: Lacking, unknown: str, warnings: list[str]) -> list[Table]:
    """Every table in a file whose header lacks nothing. `unknown` is said of one that lacks ""."""
    tables, rank, near = list[Table](), None, list[str]()
    closest, needed = (0, 0, list[str]()), len(lacking(set()))
    for reading in readings_of(path):
        if tables and reading.rank != rank:
            break
        rows, passed = (row for row in reading.rows if any(map(tidy, row[1]))), list[list[str]]()
        for _, cells in islice(
            rows, _HEADER_WITHIN if reading.delimiter or reading.rank == "sheet" else 1
        ):
            passed.append(header := [tidy(cell) for cell in cells])
            if not lacking(set(map(key, header)) if reading.delimiter else keys_of(header)):
                tables += _tables(path, reading, header, rows, lacking, warnings)
                rank = reading.rank
                break
        else:
            header = _above_numbers(passed)
            missing = lacking(keys_of(header))
            closest = max(closest, (needed - len(missing), len(header), header))
            if reading.rank in ("block", "sheet") and 0 < len(missing) < needed:
                near.append(f"left out a table with no column {quoted(missing[0])}")
    source, header = printable(str(path)), closest[2]
    if not tables and not header:
        raise NoTable(f"{source}: is empty, or has no row of names above its numbers")
    if not tables:
        missing = [*lacking(keys_of(header)), ""]
        hint = nearest(missing[0], header) if missing[0] else ""
        cause = f"has no column {quoted(missing[0])}." if missing[0] else unknown
        cause += f" {hint}" if hint.startswith("Did") else ""
        raise NoTable(f"{source}: {cause} Its columns are {listed(header, 30)}")
    warnings += [f"{source}: {text}" for text in dict.fromkeys(near)]
    is_one = len({table.sheet for table in tables}) == 1
    return [replace(table, sheet="") for table in tables] if is_one else tables


def _above_numbers(rows: list[list[str]]) -> list[str]:
    """The names in the fullest row before the first that has a number."""
    numbers = (n for n, row in enumerate(rows) if any(map(_NUMERIC.fullmatch, row)))
    above = rows[: next(numbers, len(rows))]
    return max(([*filter(None, row)] for row in reversed(above)), key=len, default=[])


def _tables(
    path: Path,
    reading: Reading,
    header: list[str],
    rows: Iterator[Row],
    lacking: Lacking,
    warnings: list[str],
) -> Iterator[Table]:
    """A row that begins as the header does and has no number is the header of the next table."""
    body, first = list(rows), next(place for place, name in enumerate(header) if name)
    starts = {cells[first] for _, cells in body if cells[first:]}
    starts = {cell for cell in starts if not cell[:1].isdigit() and key(cell) == key(header[first])}
    heads = [(-1, header)] + [
        (place, [*map(tidy, cells)])
        for place, (_, cells) in enumerate(body)
        if starts.intersection(cells[first : first + 1]) and not any(map(_NUMERIC.fullmatch, cells))
        if sum(map(bool, cells)) > 1 and all(" ".join(cells[first:]).strip().split(" "))
    ]
    for (start, names), (end, _) in pairwise([*heads, (len(body), [])]):
        table = Table(path, reading.sheet, reading.delimiter, pd.DataFrame())
        if lacking(keys_of(names)):
            at = f"{table.source}:{body[start][0]}"
            warnings.append(f"{at}: left out the table that starts here, with other columns")
        else:
            yield replace(table, cells=_frame(table, names, body[start + 1 : end]))


def _frame(table: Table, header: list[str], rows: list[Row]) -> pd.DataFrame:
    width = max(place for place, name in enumerate(header) if name) + 1
    for line, cells in rows if table.delimiter else ():
        at, whole = f"{table.source}:{line}", table.delimiter.join(cells)
        # An open quote swallows the rows below it, and they would be lost without a word.
        if "\n" in whole and any(
            part.count(table.delimiter) >= width - 1 for c in cells for part in c.split("\n")[1:]
        ):
            raise InputError(f"{at}: a cell holds whole rows. Is a quote left open?")
        is_split = len(cells) > len(header) and re.search(r",\d{1,3},\d{3}(\.\d+)?,+$", whole)
        if (beyond := next(filter(tidy, cells[width:]), "")) or is_split:
            cause = f"the cell {quoted(tidy(beyond))} has no name in the header"
            cause = cause if beyond else "the row has more cells than the header"
            hint = " Put a number with a comma in quotes." if table.delimiter == "," else ""
            raise InputError(f"{at}: {cause}.{hint}")
    padded = [cells[:width] + [""] * (width - len(cells)) for _, cells in rows]
    return pd.DataFrame(padded, [line for line, _ in rows], header[:width], dtype=object)
