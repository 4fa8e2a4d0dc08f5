"""Taking rows off an owner's boards. No trial is touched."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from capbench_tracking.boards.board import OLD_CODE, Board, Row, rows_of
from capbench_tracking.errors import check_known
from capbench_tracking.records import ANY_OWNER, Forgetting, OwnedLabel


def forget(boards: Sequence[Board], patterns: Sequence[str]) -> dict[Board, list[str]]:
    """Forget the rows that some names or globs match, and return their names by board.

    A pattern that is some row's name is no glob, since labels hold brackets. One that matches
    nothing is refused before anything is stored.
    """
    names = {name for row in rows_of(boards) for name in _meanings(row)}
    to_forget: dict[Board, set[OwnedLabel]] = {}
    for pattern in patterns:
        find = _rows_named if pattern in names else _rows_matching_glob
        matches = {board: find(board, pattern) for board in boards}
        if not any(matches.values()):
            check_known("no entry has the label", pattern, names)
        for board, rows in matches.items():
            if rows:
                to_forget.setdefault(board, set()).update(rows)

    forgotten = {}
    for board, rows in to_forget.items():
        board.experiment.add_forgetting(Forgetting(owner=board.selection.owner, rows=sorted(rows)))
        forgotten[board] = [_name_of(row) for row in sorted(rows)]
    return forgotten


def _name_of(row: OwnedLabel) -> str:
    return row.label if row.owner == ANY_OWNER else f"{row.label} ({row.owner})"


def _meanings(row: Row) -> dict[str, OwnedLabel]:
    """Return each name that a user may call a row by, with what that name would forget."""
    label = row.policy.label
    of_its_owner = OwnedLabel(row.owner, label)
    meanings = {f"{label} ({row.owner})": of_its_owner, label: OwnedLabel(ANY_OWNER, label)}
    if row.outdated:
        meanings |= {name + OLD_CODE: of_its_owner for name in meanings}
    return meanings


def _rows_named(board: Board, name: str) -> set[OwnedLabel]:
    return {meanings[name] for meanings in map(_meanings, board.rows) if name in meanings}


def _rows_matching_glob(board: Board, pattern: str) -> set[OwnedLabel]:
    """Match the labels alone, whoever owns them."""
    labels = {row.policy.label for row in board.rows}
    return {OwnedLabel(ANY_OWNER, label) for label in labels if fnmatchcase(label, pattern)}
