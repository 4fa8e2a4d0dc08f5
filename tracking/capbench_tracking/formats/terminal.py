"""Sheets for a terminal."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from capbench_tracking.formats.sheets import Sheet, printable

_RULED = Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)
_LEAST_TEXT = 8
_FAIR_TEXT = 16  # rather than fold text narrower, move columns to another table


def _widths(sheet: Sheet, columns: Sequence[str]) -> dict[str, int]:
    cells = zip(columns, *sheet.cells(columns), strict=True)
    return {column[0]: max(cell_len(printable(cell)) for cell in column) for column in cells}


def _total(widths: dict[str, int]) -> int:
    return sum(widths.values()) + 2 * (len(widths) - 1)


def _parts(sheet: Sheet, room: int) -> Iterator[Sequence[str]]:
    """The sheet's own parts, each split again where its numbers are too long for the room."""
    widths = _widths(sheet, sheet.header)
    widths |= {name: min(widths[name], _FAIR_TEXT) for name in sheet.text_columns}
    for part in sheet.parts:
        columns: list[str] = []
        for name in part:
            too_wide = _total({each: widths[each] for each in (*columns, name)}) > room
            if too_wide and set(columns) > set(sheet.text_columns[:1]):
                yield columns
                columns = list(sheet.text_columns[:1])
            columns.append(name)
        yield columns


def _table(sheet: Sheet, columns: Sequence[str], room: int, is_first: bool) -> Table:
    """Text folds to fit the room. A number is never cut or folded, whatever the room."""
    widths = _widths(sheet, columns)
    widest = max(widths.keys() & sheet.text_columns, key=widths.__getitem__)
    widths[widest] = min(widths[widest], max(widths[widest] + room - _total(widths), _LEAST_TEXT))
    table = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.width, table.header_style, table.border_style = _total(widths), "", "dim"
    for name, width in widths.items():
        table.add_column(Text(name), width=width, overflow="fold")
        table.columns[-1].justify = "left" if name in sheet.text_columns else "right"
    for row, cells in zip(sheet.rows, sheet.cells(columns), strict=True):
        if len(row.keys() & columns) > 1 or is_first:
            style = "bold" if row.get("place") == "1" else ""
            table.add_row(*(Text(printable(cell)) for cell in cells), style=style)
    return table


def _starred(sheet: Sheet) -> Sheet:
    """A star for bold, which a pipe would lose."""
    rows = [
        {name: f"*{cell}" if (place, name) in sheet.best else cell for name, cell in row.items()}
        for place, row in enumerate(sheet.rows)
    ]
    return replace(sheet, rows=rows)


def print_sheets(sheets: Sequence[Sheet]) -> None:
    """A sheet too wide for the terminal is printed in its parts. In a pipe nothing folds."""
    console = Console(highlight=False)
    has_width = console.is_terminal or "COLUMNS" in os.environ
    room = console.width if has_width else 10**6
    for place, sheet in enumerate(map(_starred, sheets)):
        console.line(min(place, 1))
        console.print(Text(printable(sheet.title), "bold"), soft_wrap=not has_width)
        fits = _total(_widths(sheet, sheet.header)) <= (room if has_width else 80)
        parts = _parts(sheet, room) if sheet.parts and not fits else [sheet.header]
        for part, columns in enumerate(parts):
            table = _table(sheet, columns, room, is_first=not part)
            if table.row_count or not part:
                console.line(min(part, 1))
                Console(width=table.width).print(table)
        for note in sheet.notes:
            console.print(Text(printable(note)), soft_wrap=not has_width)
