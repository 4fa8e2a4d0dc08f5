"""Which rows of a table are measurements to use."""

from collections.abc import Sequence

import pandas as pd

from capbench import InputError
from capbench_serving.tables.cells import parsed
from capbench_serving.tables.table import Table, key
from capbench_serving.tables.text import folded, listed, natural, quoted

_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "mean", "average"}


def _comparable(cells: pd.Series) -> pd.Series:
    """`8.0` is `8`, but the versions `1.1` and `1.10` stay apart."""
    return cells.map(folded).astype(object).str.replace(r"^(\d+)\.0+$", r"\1", regex=True)


def select(tables: list[Table], conditions: Sequence[str], warnings: list[str]) -> list[Table]:
    """The rows that have, in each column named, one of the values given for it."""
    pairs = [text.partition("=")[::2] for text in conditions]
    for name in {key(name): name for name, _ in pairs}.values():
        cells = pd.concat(table.text(name) for table in tables)
        given = pd.Series([value for other, value in pairs if key(other) == key(name)])
        if len(absent := given[~_comparable(given).isin(_comparable(cells))]):
            column = quoted(tables[0].column(name))
            raise InputError(
                f"--where: no row has {quoted(absent.iloc[0])} in column {column}. "
                f"It holds {listed(sorted(set(cells), key=natural), 30) or 'nothing'}"
            )
        for table in tables:
            if len(lines := table.rows(table.text(name) == "").cells.index):
                cause = "is empty, so --where leaves the row out. Were cells merged?"
                warnings.append(f"{table.source}:{lines[0]}: column {quoted(name)}: {cause}")
        tables = [t.rows(_comparable(t.text(name)).isin(_comparable(given))) for t in tables]
    return tables


def without_remarks(
    table: Table, arm: str | None, figures: Sequence[str], warnings: list[str]
) -> Table:
    """Less the notes, totals and units that people put among the rows."""
    text = table.cells.select_dtypes(object).map(str.strip)
    first = text.mask(text == "").bfill(axis=1).iloc[:, 0].astype(object)
    own = pd.concat([table.text(name) for name in figures], axis=1)
    has_number = own.apply(lambda c: parsed(c, ".").notna() | parsed(c, ",").notna()).any(axis=1)
    arms = table.text(arm).map(folded) if arm else pd.Series("", text.index)
    is_note = (own == "").all(axis=1) | (((text != "").sum(axis=1) == 1) & ~has_number)
    is_total = first.map(folded).str.rstrip(":").isin(_SUMMARIES)
    is_total &= (arms == "") | ((arms == first.map(folded)) & ~arms.duplicated(keep=False))
    is_units = ~has_number & (arms == "") & (text.index == text.index[0])
    left_out = is_note | is_total | is_units
    for line, cell in first[left_out].items():
        warnings.append(f"{table.source}:{line}: left out, as it is no measurement: {quoted(cell)}")
    return table.rows(~left_out)
