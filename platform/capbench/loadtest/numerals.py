"""Numbers in cells, with a decimal point or a decimal comma, and with or without thousands."""

import re
from collections.abc import Sequence

from capbench.common import limits
from capbench.errors import InputError
from capbench.loadtest.files import Row
from capbench.loadtest.table import Table
from capbench.loadtest.text import quoted

MARKS = {"point": ".", "comma": ","}

_PLAIN = str.maketrans("−－＋．，０１２３４５６７８９", "--+.,0123456789")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d{1,4})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def number(text: str, mark: str) -> float | None:
    """The number that `text` spells if `mark` starts its decimals, or None."""
    text = text.translate(_PLAIN)
    if not _FORMS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))


def decimal_mark(table: Table, rows: Sequence[Row], columns: Sequence[int]) -> str:
    """The mark that the cells of `columns` use. Refuses to guess what `1,234` means."""
    proofs: dict[str, tuple[Row, int]] = {}
    doubtful: list[tuple[Row, int]] = []
    with_whole_numbers = set()
    for row in rows:
        for column in columns:
            point, comma = (number(row.cells[column], mark) for mark in ".,")
            if (point is None) != (comma is None):
                proofs.setdefault("." if comma is None else ",", (row, column))
            elif point != comma:
                doubtful.append((row, column))
            elif point is not None:
                with_whole_numbers.add(column)
    if len(proofs) == 2:
        (row, column), (other_row, other_column) = proofs.values()
        raise InputError(
            f"{table.place(other_row, other_column)}: {quoted(other_row.cells[other_column])} has "
            f"another decimal mark than {quoted(row.cells[column])} on line {row.line}. "
            "Use one of them throughout"
        )
    if proofs or not doubtful:
        return next(iter(proofs), ".")
    # Commas between cells go with decimal points. Semicolons go with decimal commas, but `1,234`
    # among whole numbers still looks like thousands.
    usual = {",": ".", ";": ","}.get(table.delimiter)
    for row, column in doubtful:
        text = row.cells[column]
        if usual is None or usual not in text or (usual == "," and column in with_whole_numbers):
            raise InputError(
                f"{table.place(row, column)}: {quoted(text)} is {number(text, '.'):g} with "
                f"--decimal point and {number(text, ','):g} with --decimal comma. Say which"
            )
    return usual or "."


def cell_number(table: Table, row: Row, column: int, mark: str) -> float:
    """The number in a cell."""
    text = row.cells[column]
    value = number(text, mark)
    if value is not None and abs(value) <= limits.MAGNITUDE:
        return value + 0.0
    if not text:
        cause = "is empty. Fill it in, or delete the row if nothing was measured"
    elif value is not None:
        cause = f"{quoted(text)} is not within ±1e100"
    elif any(number(text, other) is not None for other in ".,"):
        cause = f"{quoted(text)} is not a number with the decimal mark {mark!r}. Check --decimal"
    else:
        cause = f"{quoted(text)} is not a number. Write one without a unit, or delete the row"
    raise InputError(f"{table.place(row, column)}: {cause}")
