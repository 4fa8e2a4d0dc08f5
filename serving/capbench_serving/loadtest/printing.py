"""Numbers and tables as `fit` prints them."""

from collections.abc import Sequence

from rich.cells import cell_len

from capbench_serving.tables.text import printable


def number_text(value: float) -> str:
    """Write a number with two decimals, or with four digits if it is small or huge."""
    if value == 0:
        return "0"
    if 10 <= abs(value) < 1e9:
        return f"{value:.2f}"
    return f"{value:#.4g}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows of a name and some numbers. Nothing is cut, however narrow the terminal is."""
    rows = [list(map(printable, row)) for row in rows]
    name_width, *number_widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *numbers in rows:
        padded_name = name + " " * (name_width - cell_len(name))
        padded_numbers = map(str.rjust, numbers, number_widths)
        lines.append("  ".join([padded_name, *padded_numbers]).rstrip())
    return "\n".join(lines)
