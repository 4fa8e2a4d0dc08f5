"""The comparison of two policies as a sheet."""

import pandas as pd

from capbench_tracking.boards.board import OLD_CODE
from capbench_tracking.boards.places import TOO_FEW_SEEDS, round_seeds
from capbench_tracking.boards.sign_flips import LEAST_SEEDS
from capbench_tracking.formats.leaderboard import LONGEST_CAUSE
from capbench_tracking.formats.numbers import NumberFormat, column_format, interval
from capbench_tracking.formats.sheets import Sheet

_MAIN_COLUMNS = ["setting", "A - B", "95% interval", "better"]
_MORE_COLUMNS = ["seeds", "won by A", "by B", "A", "B", "p"]


def comparison_sheet(table: pd.DataFrame) -> Sheet:
    """Return the sheet for a table from `boards.comparison.compare`."""
    halves = table["difference_high"] - table["difference"]
    write = column_format(zip(table["difference"], halves, strict=True))
    has_one_scenario = table["scenario"].nunique() == 1
    rows = []
    notes = []
    for _, line in table.iterrows():
        setting = line["setting"] if has_one_scenario else f"{line['scenario']}: {line['setting']}"
        cells = {"setting": setting}
        if pd.isna(line["note"]):
            cells |= _figure_cells(line, write)
        else:
            notes.append(f"{setting}: {line['note'][:LONGEST_CAUSE]}")
        rows.append(cells)

    if (table["seeds"] < LEAST_SEEDS).any():
        notes.append(TOO_FEW_SEEDS)
    needed = round_seeds(table["seeds_to_narrow"].dropna().tolist())
    if needed:
        notes.append(f"Where it is open, about {needed:,} seeds would decide.")

    a = _title_of(table, "a")
    b = _title_of(table, "b")
    metric = " or ".join(table["metric_name"].unique())
    return Sheet(
        title=f"Paired difference in {metric}: A is {a}, B is {b}",
        header=_MAIN_COLUMNS + _MORE_COLUMNS,
        rows=rows,
        notes=notes,
        text_columns=["setting"],
        parts=(_MAIN_COLUMNS, ["setting", *_MORE_COLUMNS]),
        key=f"{a} {b}",
    )


def _figure_cells(line: pd.Series, write: NumberFormat) -> dict[str, str]:
    letters = {line["a"]: "A", line["b"]: "B"}
    p_value = line["flip_p_value"]
    return {
        "A - B": write(line["difference"]),
        "95% interval": interval(line["difference_low"], line["difference_high"], write),
        "better": letters.get(line["clearly_better"], "open"),
        "seeds": f"{line['seeds']:,}",
        "A": write(line["mean_a"]),
        "B": write(line["mean_b"]),
        "p": f"{p_value:.2g}" if p_value > 1e-99 else "<1e-99",
        "won by A": f"{line['seeds_won_a']:,}",
        "by B": f"{line['seeds_won_b']:,}",
    }


def _title_of(table: pd.DataFrame, side: str) -> str:
    name: str = table[side].iloc[0]
    return name + OLD_CODE if table[f"outdated_{side}"].any() else name
