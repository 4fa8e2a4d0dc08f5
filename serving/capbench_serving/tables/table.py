"""The tables in a file: which row is a header, and which rows belong to it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from capbench import InputError, toolkit
from capbench_serving.tables.files import Reading, Row, readings_of
from capbench_serving.tables.text import folded, listed, printable, quoted, tidy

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
    tables: list[Table] = []
    rank = None
    others: list[list[str]] = []  # the headers of the readings that have no table
    left_out: list[str] = []
    for reading in readings_of(path):
        if tables and reading.rank != rank:
            break
        rows = (row for row in reading.rows if any(map(tidy, row[1])))
        header, is_whole = _header(reading, rows, lacking)
        if is_whole:
            tables += _tables(path, reading, header, rows, lacking, warnings)
            rank = reading.rank
            continue
        others.append(header)
        missing = lacking(keys_of(header))
        if reading.rank in ("block", "sheet") and 0 < len(missing) < len(lacking(set())):
            left_out.append(f"left out a table with no column {quoted(missing[0])}")
    source = printable(str(path))
    if not tables:
        raise NoTable(f"{source}: {_why_none(others, lacking, unknown)}")
    warnings += [f"{source}: {text}" for text in dict.fromkeys(left_out)]
    is_one = len({table.sheet for table in tables}) == 1
    return [replace(table, sheet="") for table in tables] if is_one else tables


def _header(reading: Reading, rows: Iterator[Row], lacking: Lacking) -> tuple[list[str], bool]:
    """Take rows until one lacks nothing. If none does, gives the likeliest header and False."""
    may_have_preamble = reading.delimiter or reading.rank == "sheet"
    passed = []
    for _, cells in islice(rows, _HEADER_WITHIN if may_have_preamble else 1):
        header = [tidy(cell) for cell in cells]
        if not lacking(set(map(key, header)) if reading.delimiter else keys_of(header)):
            return header, True
        passed.append(header)
    return _above_numbers(passed), False


def _why_none(headers: list[list[str]], lacking: Lacking, unknown: str) -> str:
    """By the header that lacks least, and of those the longest."""
    header = max(headers, key=lambda own: (-len(lacking(keys_of(own))), len(own), own), default=[])
    if not header:
        return "is empty, or has no row of names above its numbers"
    cause = unknown
    if missing := next(iter(lacking(keys_of(header))), ""):
        hint = toolkit.suggestion(missing, header)
        cause = f"has no column {quoted(missing)}." + (f" {hint}" if hint.startswith("Did") else "")
    return f"{cause} Its columns are {listed(header, 30)}"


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
    """The table below a header, and any others that follow it."""
    body = list(rows)
    empty = Table(path, reading.sheet, reading.delimiter, pd.DataFrame())
    heads = [(-1, header), *_further_headers(header, body)]
    for (start, names), (end, _) in pairwise([*heads, (len(body), [])]):
        if lacking(keys_of(names)):
            at = f"{empty.source}:{body[start][0]}"
            warnings.append(f"{at}: left out the table that starts here, with other columns")
        else:
            yield replace(empty, cells=_frame(empty, names, body[start + 1 : end]))


def _further_headers(header: list[str], body: list[Row]) -> Iterator[tuple[int, list[str]]]:
    """By place, the rows that begin as the header does, and have no number and no gap."""
    first = next(place for place, name in enumerate(header) if name)
    texts = {cells[first] for _, cells in body if cells[first:] and not cells[first][:1].isdigit()}
    starts = {text for text in texts if key(text) == key(header[first])}
    for place, (_, cells) in enumerate(body):
        if cells[first:] and cells[first] in starts and not any(map(_NUMERIC.fullmatch, cells)):
            has_gap = "" in " ".join(cells[first:]).strip().split(" ")
            if sum(map(bool, cells)) > 1 and not has_gap:
                yield place, [tidy(cell) for cell in cells]


def _frame(table: Table, header: list[str], rows: list[Row]) -> pd.DataFrame:
    width = max(place for place, name in enumerate(header) if name) + 1
    if table.delimiter:
        for line, cells in rows:
            if cause := _misread(cells, table.delimiter, width, len(header)):
                raise InputError(f"{table.source}:{line}: {cause}")
    padded = [cells[:width] + [""] * (width - len(cells)) for _, cells in rows]
    return pd.DataFrame(padded, [line for line, _ in rows], header[:width], dtype=object)


def _misread(cells: list[str], delimiter: str, named: int, columns: int) -> str | None:
    """Why a row may have been split wrongly. Of the header's `columns`, the first are `named`."""
    whole = delimiter.join(cells)
    if "\n" in whole:  # an open quote swallows the rows below it, and they would be lost
        swallowed = (line for cell in cells for line in cell.split("\n")[1:])
        if any(line.count(delimiter) >= named - 1 for line in swallowed):
            return "a cell holds whole rows. Is a quote left open?"
    hint = " Put a number with a comma in quotes." if delimiter == "," else ""
    if beyond := next(filter(tidy, cells[named:]), ""):
        return f"the cell {quoted(tidy(beyond))} has no name in the header.{hint}"
    if len(cells) > columns and re.search(r",\d{1,3},\d{3}(\.\d+)?,+$", whole):
        return f"the row has more cells than the header.{hint}"
    return None
