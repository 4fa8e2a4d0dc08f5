"""Sheets for a terminal."""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from capbench_tracking.formats.sheets import DASH, Sheet, printable

_GAP = "  "
_LEAST_TEXT = 8


def _widths(sheet: Sheet, columns: Sequence[int]) -> dict[int, int]:
    rows = [sheet.header, *sheet.rows]
    return {i: max(cell_len(printable(row[i])) for row in rows) for i in columns}


def _total(widths: dict[int, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)


def _lines(
    sheet: Sheet, rows: list[list[str]], columns: Sequence[int], room: float
) -> Iterator[Text]:
    """Text folds to fit the room. A number is never cut or folded, whatever the room."""
    widths = _widths(sheet, columns)
    if (excess := _total(widths) - room) > 0:
        widest = max(sheet.text_columns, key=widths.__getitem__)
        widths[widest] = min(widths[widest], max(int(widths[widest] - excess), _LEAST_TEXT))
    for row in [sheet.header, *rows]:
        folded = (chop_cells(printable(row[i]), widths[i]) for i in columns)
        for cells in zip_longest(*folded, fillvalue=""):
            padded = []
            for i, cell in zip(columns, cells, strict=True):
                blank = " " * (widths[i] - cell_len(cell))
                padded.append(cell + blank if i in sheet.text_columns else blank + cell)
            yield Text(_GAP.join(padded).rstrip(), "bold" if row[0] == "1" else "")
        if row is sheet.header:
            yield Text("-" * _total(widths), "dim")


def print_sheets(sheets: Sequence[Sheet], console: Console) -> None:
    """A sheet too wide for the terminal is printed as its two halves. In a pipe nothing folds."""
    has_width = console.is_terminal or "COLUMNS" in os.environ
    for place, sheet in enumerate(sheets):
        if place:
            console.print()
        console.print(Text(printable(sheet.title), "bold"), soft_wrap=not has_width)
        whole = range(len(sheet.header))
        fits = _total(_widths(sheet, whole)) <= (console.width if has_width else 80)
        for half, columns in enumerate([whole] if fits else sheet.halves or [whole]):
            figures = [i for i in columns if i not in sheet.text_columns]
            rows = [row for row in sheet.rows if not half or any(row[i] != DASH for i in figures)]
            if half and not rows:
                continue
            lines = _lines(sheet, rows, columns, console.width if has_width else math.inf)
            console.print(Text("\n").join([Text()] * half + list(lines)), soft_wrap=True)
        for note in sheet.notes:
            console.print(Text(printable(note)), soft_wrap=not has_width)
