"""The tables in a file: which row is a header, and which rows belong to it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from capbench.errors import InputError, nearest
from capbench.loadtest.files import Reading, Row, readings_of
from capbench.loadtest.text import folded, listed, printable, quoted, tidy

_HEADER_WITHIN = 1000  # rows
_NUMERIC = re.compile(r"[-+\d.,eE ]*\d")

Lacking = Callable[[set[str]], Sequence[str]]
"""Given the keys of a header, the columns that it must still have; "" for a tool's."""


class NoTable(InputError):
    """A file has no row that could be the header."""


@dataclass
class Table:
    """The rows below the header that are not empty, each as wide as the header."""

    path: Path
    sheet: str
    delimiter: str
    header: list[str]
    rows: list[Row] = field(default_factory=list)

    @property
    def source(self) -> str:
        return printable(f"{self.path}[{self.sheet}]" if self.sheet else str(self.path))

    def has(self, name: str) -> bool:
        return key(name) in self._keys

    @cached_property
    def _keys(self) -> set[str]:
        return keys_of(self.header)

    def column(self, name: str) -> int:
        """The place of a column that it has. The end of a dotted name will do."""
        exact = [i for i, cell in enumerate(self.header) if cell == tidy(name)]
        alike = [i for i, cell in enumerate(self.header) if key(cell) == key(name)]
        ends = [i for i, cell in enumerate(self.header) if key(cell).endswith(f".{key(name)}")]
        if len(same := exact or alike) > 1:
            raise InputError(
                f"{self.source}: columns {same[0] + 1} and {same[1] + 1} are both named "
                f"{quoted(name)}. Rename one"
            )
        if not same and len(ends) > 1:
            names = listed([self.header[i] for i in ends])
            raise InputError(f"{self.source}: {quoted(name)} could be any of {names}. Say which")
        return (same or ends)[0]

    def place(self, row: Row, column: int) -> str:
        """How a message names a cell."""
        return f"{self.source}:{row.line}: column {quoted(self.header[column])}"


def key(name: str) -> str:
    return re.sub("[ _]+", " ", folded(name))


def keys_of(header: Sequence[str]) -> set[str]:
    parts = [key(name).split(".") for name in header]
    return {".".join(own[first:]) for own in parts for first in range(len(own))}


def read_tables(path: Path, lacking: Lacking, warnings: list[str]) -> list[Table]:
    """Every table in a file whose header lacks nothing."""
    tables: list[Table] = []
    rank, near, closest = None, list[str](), ((-len(lacking(set())), False, 0), list[str]())
    for reading in readings_of(path):
        if tables and reading.rank != rank:
            break
        rows = (row for row in reading.rows if any(map(tidy, row.cells)))
        likest = (-len(lacking(set())), False, 0), list[str]()
        for row in islice(rows, _HEADER_WITHIN):
            header = [tidy(cell) for cell in row.cells]
            keys = set(map(key, header)) if reading.delimiter else keys_of(header)
            if not (missing := lacking(keys)):
                tables += _tables(path, reading, header, rows, lacking, warnings)
                rank = reading.rank
                break
            likest = max(likest, ((-len(missing), not reading.delimiter, len(header)), header))
        else:
            closest, missing = max(closest, likest), lacking(keys_of(likest[1]))
            if reading.rank in ("block", "sheet") and len(missing) < len(lacking(set())):
                near.append(f"left out a table with no column {quoted(missing[0])}")
    if not tables:
        raise _no_table(printable(str(path)), lacking, closest[1])
    warnings += [f"{printable(str(path))}: {text}" for text in dict.fromkeys(near)]
    if len({table.sheet for table in tables}) == 1:
        for table in tables:
            table.sheet = ""
    return tables


def _tables(
    path: Path,
    reading: Reading,
    header: list[str],
    rows: Iterator[Row],
    lacking: Lacking,
    warnings: list[str],
) -> Iterator[Table]:
    """A row that begins as the header does and has no number is the header of the next table."""
    delimiter, width = reading.delimiter, max(i for i, name in enumerate(header) if name) + 1
    table = Table(path, reading.sheet, delimiter, header[:width])
    first, is_other = next(i for i, name in enumerate(header) if name), False
    yield table
    for row in rows:
        at, cells = f"{table.source}:{row.line}", [tidy(cell) for cell in row.cells]
        padded = cells[:width] + [""] * (width - len(cells))
        if key(padded[first]) == key(header[first]) and not any(map(_NUMERIC.fullmatch, cells)):
            if not lacking(keys_of(cells)):
                if [*map(key, cells)] != [*map(key, header)]:
                    yield from _tables(path, reading, cells, rows, lacking, warnings)
                is_other = False
                continue
            names = cells[first : max(i for i, cell in enumerate(cells) if cell) + 1]
            if is_other := len(names) > 1 and all(names):
                warnings.append(f"{at}: left out the table that starts here, with other columns")
        if is_other:
            continue
        for cell in row.cells if delimiter else ():
            # An open quote swallows the rows below it, and they would be lost without a word.
            if any(line.count(delimiter) >= width - 1 for line in cell.split("\n")[1:]):
                raise InputError(
                    f"{at}: the cell {quoted(cell)} holds whole rows. Is a quote left open?"
                )
        if beyond := next(filter(None, cells[width:]), None):
            hint = " Put a decimal comma in quotes, or use semicolons." if delimiter == "," else ""
            raise InputError(
                f"{at}: the cell {quoted(beyond)} has no name in the header, "
                f"which ends at column {width}.{hint}"
            )
        table.rows.append(Row(row.line, padded, len(cells) > len(header)))


def _no_table(source: str, lacking: Lacking, header: list[str]) -> NoTable:
    if not (header := [name for name in header if name]):
        return NoTable(f"{source}: is empty")
    missing = lacking(keys_of(header))[0]
    if missing:
        hint = nearest(missing, header)
        cause = f"has no column {quoted(missing)}. "
        if hint.startswith("Did"):
            cause += f"{hint} "
    else:
        cause = "is from no tool that we know, so give --plays-column and --reward-column. "
    return NoTable(f"{source}: {cause}The row most like a header has {listed(header, 30)}")
