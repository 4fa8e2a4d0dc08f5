"""A table as people save it: its encoding, its delimiter, its header and its cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from capbench.errors import InputError, nearest
from capbench.loadtest.text import folded, listed, printable, quoted, tidy
from capbench.parsing.text import bytes_of, decoded

MOST_BYTES = 2**26
_HEADER_WITHIN = 1000  # rows
_DELIMITERS = ",;\t|"
# Workbooks, old and new, then gzip and Parquet.
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")


class Row(NamedTuple):
    """The cells of a row, the line where it starts, and whether it ran on past the header."""

    line: int
    cells: list[str]
    overlong: bool = False


@dataclass(frozen=True)
class Table:
    """The rows below the header that are not empty, each as wide as the header."""

    source: str
    delimiter: str
    header: list[str]
    rows: list[Row]

    def column(self, name: str) -> int:
        """The place of a column that `read_table` was asked for."""
        alike = [i for i, cell in enumerate(self.header) if _key(cell) == _key(name)]
        exact = [i for i in alike if self.header[i] == tidy(name)]
        if len(exact or alike) > 1:
            first, second = (i + 1 for i in (exact or alike)[:2])
            raise InputError(
                f"{self.source}: columns {first} and {second} are both named {quoted(name)}. "
                "Rename one"
            )
        return (exact or alike)[0]

    def place(self, row: Row, column: int) -> str:
        """How a message names a cell."""
        return f"{self.source}:{row.line}: column {quoted(self.header[column])}"


def read_table(path: Path, columns: Sequence[str]) -> Table:
    """Read the table whose header is the first row that names all of `columns`."""
    source, text = printable(str(path)), _text_of(path)
    wanted = {_key(name) for name in columns}
    closest: tuple[int, int, list[str]] = (0, 0, [])
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter, source)
        for row in islice(rows, _HEADER_WITHIN):
            header = _names(row)
            found = wanted.intersection(map(_key, header))
            if found == wanted:
                body = list(_body(rows, header, delimiter, source))
                return Table(source, delimiter, header, body)
            if (len(found), len(header)) > closest[:2]:
                closest = (len(found), len(header), header)
    raise _no_header(source, columns, [name for name in closest[2] if name])


def _key(name: str) -> str:
    return re.sub("[ _]+", " ", folded(name))


def _names(row: Row) -> list[str]:
    return [tidy(cell) for cell in row.cells]


def _text_of(path: Path) -> str:
    data = bytes_of(path, MOST_BYTES)
    if data.startswith(_BINARY) or "\0" in (text := decoded(data, path).rstrip("\x1a\0")):
        raise InputError(f"{printable(str(path))}: is not text. Save or export the table as CSV")
    return text


def _rows(text: str, delimiter: str, source: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(map(tidy, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{source}:{line}: a cell is too long. Is a quote left open?") from None


def _body(rows: Iterator[Row], header: list[str], delimiter: str, source: str) -> Iterator[Row]:
    width = max(i for i, name in enumerate(header) if name) + 1
    keys = [_key(name) for name in header[:width]]
    for row in rows:
        for cell in row.cells:
            # An open quote swallows the rows below it, and they would be lost without a word.
            if any(line.count(delimiter) >= width - 1 for line in cell.split("\n")[1:]):
                raise InputError(
                    f"{source}:{row.line}: the cell {quoted(cell)} holds whole rows. "
                    "Is a quote left open?"
                )
        cells = _names(row)
        if beyond := next(filter(None, cells[width:]), None):
            hint = " Put a decimal comma in quotes, or use semicolons." * (delimiter == ",")
            raise InputError(
                f"{source}:{row.line}: the cell {quoted(beyond)} has no name in the header, "
                f"which ends at column {width}.{hint}"
            )
        cells = cells[:width] + [""] * (width - len(cells))
        if any(_key(cell) != key for cell, key in zip(cells, keys, strict=True)):  # else a header
            yield Row(row.line, cells, len(row.cells) > len(header))


def _no_header(source: str, columns: Sequence[str], header: list[str]) -> InputError:
    if not header:
        return InputError(f"{source}: is empty")
    spellings = {_key(name): name for name in header}
    missing = next(name for name in columns if _key(name) not in spellings)
    hint = nearest(missing, header)
    return InputError(
        f"{source}: has no column {quoted(missing)}. "
        + (f"{hint} " if hint.startswith("Did") else "")
        + f"The row most like a header has {listed(header, 30)}"
    )
