"""The fits as a table of plain text."""

from collections.abc import Sequence

from rich.cells import cell_len

from capbench.loadtest.fitting import Arm
from capbench.loadtest.text import printable


def fit_table(arms: Sequence[Arm]) -> str:
    """One line an arm however narrow the terminal, so that no name or number is cut."""
    rows = [("arm", "capacity", "utility", "R²")]
    for arm in arms:
        utility = f"{arm.utility:.2f}" if 10 <= abs(arm.utility) < 1e9 else f"{arm.utility:#.4g}"
        goodness = "-" if arm.r_squared is None else f"{arm.r_squared:.3f}"
        rows.append((printable(arm.name), str(arm.capacity), utility, goodness))
    first, *others = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name + " " * (first - cell_len(name)), *map(str.rjust, numbers, others)])
        for name, *numbers in rows
    )
