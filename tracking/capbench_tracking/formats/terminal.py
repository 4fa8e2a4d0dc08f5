"""Sheets for a terminal."""

import os
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from capbench_tracking.formats.sheets import DASH, Sheet, printable

_RULE = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def _widths(sheet: Sheet, columns: Sequence[int]) -> list[int]:
    return [max(cell_len(row[i]) for row in [sheet.header, *sheet.rows]) for i in columns]


def _width(sheet: Sheet, columns: Sequence[int]) -> int:
    return sum(_widths(sheet, columns)) + 2 * (len(columns) - 1)


def _table(sheet: Sheet, columns: Sequence[int], width: int, first: bool) -> Table:
    table = Table(box=_RULE, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    excess = max(0, _width(sheet, columns) - width)
    for i, natural in zip(columns, _widths(sheet, columns), strict=True):
        is_text = i in sheet.text_columns
        table.add_column(
            Text(sheet.header[i]),
            justify="left" if is_text else "right",
            overflow="fold",
            # Text folds; numbers are never cut.
            width=max(natural - excess, 8) if excess and i in sheet.text_columns[-1:] else natural,
        )
    for row in sheet.rows:
        if first or any(row[i] != DASH for i in columns if i not in sheet.text_columns):
            cells = (Text(printable(row[i])) for i in columns)
            table.add_row(*cells, style="bold" if row[0] == "1" else None)
    return table


def print_sheets(sheets: Sequence[Sheet], console: Console) -> None:
    """A sheet too wide for the terminal is printed as its two halves. In a pipe nothing folds."""
    has_width = console.is_terminal or "COLUMNS" in os.environ
    width = console.width if has_width else 80
    for place, sheet in enumerate(sheets):
        if place:
            console.print()
        console.print(Text(printable(sheet.title), style="bold"), soft_wrap=not has_width)
        whole = range(len(sheet.header))
        for half, columns in enumerate(
            sheet.halves if sheet.halves and _width(sheet, whole) > width else [whole]
        ):
            room = width if has_width else _width(sheet, columns)
            table = _table(sheet, columns, room, first=not half)
            if table.row_count:
                before, console.width = console.width, room
                console.print(*[""] * half, table)
                console.width = before
        for note in sheet.notes:
            console.print(Text(printable(note)), soft_wrap=not has_width)
