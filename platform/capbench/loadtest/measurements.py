"""What a load test measured: for each arm, its rewards at each number of plays."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from capbench.errors import InputError
from capbench.loadtest.numerals import MARKS, cell_number, decimal_mark, number
from capbench.loadtest.table import Row, Table, read_table
from capbench.loadtest.text import folded, listed, natural, quoted, tidy
from capbench.model import limits

Points = dict[int, list[float]]
"""Rewards by rising plays."""

_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "mean", "average"}


@dataclass(frozen=True)
class LoadTest:
    """The arms in order of their names, whatever the order of the rows."""

    arms: dict[str, Points]
    plays_name: str
    reward_name: str
    warnings: list[str]


def read_load_test(
    path: Path,
    arm_columns: Sequence[str],
    plays_column: str,
    reward_column: str,
    where: Sequence[str] = (),
    decimal: str | None = None,
) -> LoadTest:
    """Read the rows that pass `where`, a list of ``COLUMN=VALUE``."""
    conditions = [_condition(text) for text in where]
    named = [*arm_columns, plays_column, reward_column]
    if not all(map(tidy, named)):
        raise InputError("a column's name cannot be empty")
    table = read_table(path, [*named, *(name for name, _ in conditions)])
    *arm_at, plays_at, reward_at = used = [table.column(name) for name in named]
    if len(set(used)) < len(used):
        raise InputError("--arm-column, --plays-column and --reward-column name one column twice")

    warnings: list[str] = []
    rows = _selected(table, conditions, warnings)
    rows = _without_remarks(table, rows, arm_at, (plays_at, reward_at), warnings)
    mark = MARKS[decimal] if decimal else decimal_mark(table, rows, (plays_at, reward_at))
    names = _arm_names(table, rows, arm_at, warnings)

    groups: defaultdict[tuple[str, int], list[Row]] = defaultdict(list)
    arms: defaultdict[str, Points] = defaultdict(dict)
    for name, row in zip(names, rows, strict=True):
        plays, reward = _point(table, row, plays_at, reward_at, mark)
        if plays:
            groups[name, plays].append(row)
            arms[name].setdefault(plays, []).append(reward)
    if not arms:
        raise InputError(f"{table.source}: has no row with at least one play below its header")
    if len(arms) > limits.ARMS:
        raise InputError(f"{table.source}: has {len(arms):,} arms; the limit is {limits.ARMS:,}")
    if idle := sorted(set(names) - set(arms)):
        warnings.append(f"left out, since never measured with a play: {listed(idle)}")
    warnings += _false_repeats(table, list(groups.values()), used)
    return LoadTest(
        {
            name: {plays: sorted(rewards) for plays, rewards in sorted(arms[name].items())}
            for name in sorted(arms, key=lambda name: (natural(name), name))
        },
        table.header[plays_at],
        table.header[reward_at],
        warnings,
    )


def _condition(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not tidy(name):
        raise InputError(f"--where {quoted(text)}: write COLUMN=VALUE, as in --where model=large")
    return name, value


def _selected(table: Table, conditions: list[tuple[str, str]], warnings: list[str]) -> list[Row]:
    """The rows that have, in each column named, one of the values given for it."""
    wanted: defaultdict[int, list[str]] = defaultdict(list)
    for name, value in conditions:
        wanted[table.column(name)].append(value)
    rows = table.rows
    for column, values in wanted.items():
        present = {_comparable(row.cells[column]) for row in rows}
        for value in values:
            if _comparable(value) not in present:
                cells = sorted({row.cells[column] for row in rows}, key=natural)
                raise InputError(
                    f"--where: no row{' that is left' * (rows is not table.rows)} has "
                    f"{quoted(value)} in column {quoted(table.header[column])}. "
                    f"It holds {listed(cells, 30) or 'nothing'}"
                )
        keep = set(map(_comparable, values))
        blank = [row for row in rows if not row.cells[column] and sum(map(bool, row.cells)) > 1]
        if blank and "" not in keep:
            warnings.append(
                f"{table.place(blank[0], column)}: is empty, so --where leaves the row out "
                f"(rows like it: {len(blank):,}). Were cells merged?"
            )
        rows = [row for row in rows if _comparable(row.cells[column]) in keep]
    return rows


def _comparable(text: str) -> str | float:
    """`8.0` is `8`, but the versions `1.1` and `1.10` stay apart."""
    value = number(tidy(text), ".")
    return value if value is not None and value.is_integer() and value < 2**53 else folded(text)


def _without_remarks(
    table: Table, rows: list[Row], arm_at: list[int], numbers_at: Sequence[int], warnings: list[str]
) -> list[Row]:
    """The rows less the notes, totals and units that people put among them."""
    counts = Counter(folded(row.cells[arm_at[0]]) for row in rows)
    kept = []
    for row in rows:
        first, arm = next(filter(None, row.cells)), folded(row.cells[arm_at[0]])
        is_note = not any(row.cells[at] for at in numbers_at) or (
            row.cells[0] == first and not any(row.cells[1:])
        )
        is_total = folded(first).rstrip(":") in _SUMMARIES and (
            not arm or (arm == folded(first) and counts[arm] == 1)
        )
        is_units = (row is rows[0] and not arm) and all(
            number(row.cells[at], mark) is None for at in numbers_at for mark in ".,"
        )
        if is_note or is_total or is_units:
            warnings.append(
                f"{table.source}:{row.line}: left out, as it is no measurement: {quoted(first)}"
            )
        else:
            kept.append(row)
    return kept


def _arm_names(table: Table, rows: list[Row], arm_at: list[int], warnings: list[str]) -> list[str]:
    """Each row's arm. Names that differ in letter case are one arm, under the commonest."""
    spelled: dict[tuple[int, str], str] = {}
    for column in arm_at:
        spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for row in rows:
            if not row.cells[column]:
                raise InputError(
                    f"{table.place(row, column)}: is empty. Name the arm in every row, "
                    "also where cells were merged"
                )
            spellings[folded(row.cells[column])][row.cells[column]] += 1
        for key, counts in sorted(spellings.items()):
            spelled[column, key] = max(sorted(counts), key=counts.__getitem__)
            if len(counts) > 1:
                warnings.append(f"taken for one name: {listed(sorted(counts))}")
    parts_of: dict[str, list[str]] = {}
    names = []
    for row in rows:
        parts = [spelled[column, folded(row.cells[column])] for column in arm_at]
        names.append(name := " / ".join(parts))
        if parts_of.setdefault(name, parts) != parts:
            raise InputError(
                f"{table.place(row, arm_at[0])}: two arms would be named {quoted(name)}. Rename one"
            )
    return names


def _point(table: Table, row: Row, plays_at: int, reward_at: int, mark: str) -> tuple[int, float]:
    plays = cell_number(table, row, plays_at, mark)
    if not plays.is_integer() or not 0 <= plays <= limits.PLAYS:
        raise InputError(
            f"{table.place(row, plays_at)}: {quoted(row.cells[plays_at])} is not a whole number "
            f"of plays from 0 to {limits.PLAYS:,}"
        )
    reward = cell_number(table, row, reward_at, mark)
    pair = ",".join(row.cells[reward_at : reward_at + 2])
    if row.overlong and table.delimiter == "," and re.fullmatch(r"-?\d+,\d+(\.\d+)?", pair):
        raise InputError(
            f"{table.place(row, reward_at)}: the row has more cells than the header, so "
            f"{quoted(pair)} may be one number. Put it in quotes, or delete the row's last comma"
        )
    if plays == 0 and reward != 0:
        raise InputError(
            f"{table.place(row, reward_at)}: is {quoted(row.cells[reward_at])} at no plays, "
            "where every arm gives 0. Delete the row"
        )
    return int(plays), reward


def _false_repeats(table: Table, groups: list[list[Row]], used: list[int]) -> list[str]:
    """A warning if a column of labels, such as the model, tells the repeats apart."""
    repeats = [rows for rows in groups if len(rows) > 1]
    labels = []
    for column, name in enumerate(table.header):
        values = {folded(row.cells[column]) for rows in repeats for row in rows}
        if (
            column not in used
            and len(values) <= sum(map(len, repeats)) / 2
            and any(map(str.isalpha, "".join(values)))
            and any(len({folded(row.cells[column]) for row in rows}) > 1 for rows in repeats)
        ):
            labels.append(name)
    if not labels:
        return []
    return [
        f"rows that differ in {listed(labels)} are averaged as repeated measurements. If they are "
        "different deployments, add --arm-column or --where"
    ]
