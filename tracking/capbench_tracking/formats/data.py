"""DataFrames as CSV, JSON and Parquet, written in pieces so that large ones take little memory."""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO, Literal

import pandas as pd

from capbench_tracking.drafts import draft_of

DataFormat = Literal["csv", "json", "parquet"]

_PIECE = 50_000
_FORMULA = r"^(?=[=+\-@\t\r])"


def _pieces(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[start : start + _PIECE] for start in range(0, len(table) or 1, _PIECE))


def plain_rows(table: pd.DataFrame) -> list[list[Any]]:
    """The rows as Python values, with None for empty."""
    values = table.to_numpy(object, copy=True)
    values[pd.isna(values)] = None
    return list(values.tolist())


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet would run text that begins like a formula; an apostrophe keeps it text."""
    texts = {
        name: table[name].astype("string[python]").str.replace(_FORMULA, "'", regex=True)
        for name, dtype in table.dtypes.items()
        if dtype.kind not in "biuf"
    }
    return table.assign(**texts) if texts else table


def write_table(table: pd.DataFrame, form: DataFormat, output: BinaryIO) -> None:
    """Write a table. Numbers keep every digit."""
    if form == "parquet":
        output.write(table.to_parquet(index=False))
    elif form == "csv":
        for place, piece in enumerate(_pieces(table)):
            text = _as_text(piece).to_csv(index=False, header=not place, lineterminator="\n")
            output.write(text.encode())
    else:
        output.write(b"[")
        for place, piece in enumerate(_pieces(table)):
            records = (dict(zip(table.columns, row, strict=True)) for row in plain_rows(piece))
            lines = (json.dumps(record, ensure_ascii=False, allow_nan=False) for record in records)
            output.write(b",\n" if place else b"\n")
            output.write(",\n".join(lines).encode())
        output.write(b"\n]\n")


def write_file(table: pd.DataFrame, form: DataFormat, path: Path) -> None:
    """Write a table to a file. An earlier file of that name stays until the new one is whole."""
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    with draft_of(path) if is_plain else nullcontext(path) as draft, draft.open("wb") as output:
        write_table(table, form, output)
