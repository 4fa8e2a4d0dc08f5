"""Taking rows off an owner's boards. No trial is touched."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from capbench_tracking.boards.board import OLD_CODE, Board, Row
from capbench_tracking.errors import check_known
from capbench_tracking.records import Forgetting


def _names(row: Row) -> dict[str, str]:
    """What a user may call it, each with the owner that it means; empty for every owner."""
    label = row.policy.label
    names = {f"{label} ({row.owner})": row.owner, label: ""}
    return names | {name + OLD_CODE: row.owner for name in names if row.outdated}


def _matches(board: Board, pattern: str, is_exact: bool) -> set[tuple[str, str]]:
    """By owner and label. A glob looks at the labels alone."""
    if is_exact:
        return {
            (by, r.policy.label) for r in board.rows for n, by in _names(r).items() if n == pattern
        }
    return {("", row.policy.label) for row in board.rows if fnmatchcase(row.policy.label, pattern)}


def forget(boards: Sequence[Board], patterns: Sequence[str]) -> dict[Board, list[str]]:
    """Forget the rows that some names or globs match, and give their names by board.

    A pattern that is some row's name is no glob, since labels hold brackets. One that matches
    nothing is refused before anything is stored.
    """
    names = {name for board in boards for row in board.rows for name in _names(row)}
    found: dict[Board, set[tuple[str, str]]] = {}
    for pattern in patterns:
        matches = {board: _matches(board, pattern, pattern in names) for board in boards}
        if not any(matches.values()):
            check_known("no entry has the label", pattern, names)
        for board in filter(matches.__getitem__, boards):
            found.setdefault(board, set()).update(matches[board])
    for board, rows in found.items():
        board.experiment.add_forgetting(Forgetting(owner=board.selection.owner, rows=sorted(rows)))
    return {
        board: [f"{label} ({by})" if by else label for by, label in sorted(rows)]
        for board, rows in found.items()
    }
