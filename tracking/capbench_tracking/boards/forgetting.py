"""Taking rows off an owner's boards. No trial is touched."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from capbench_tracking.boards.board import Board, Row
from capbench_tracking.boards.reading import check_labels
from capbench_tracking.records import Forgetting


def _matches(board: Board, pattern: str, is_exact: bool) -> dict[tuple[str, str], Row]:
    """By owner and label. A label alone stands for the rows of every owner."""

    def fits(name: str) -> bool:
        return name == pattern if is_exact else fnmatchcase(name, pattern)

    return {
        (
            "" if fits(row.policy.label) or row.name == row.policy.label else row.owner,
            row.policy.label,
        ): row
        for row in board.rows
        if any(map(fits, row.names))
    }


def forget(boards: Sequence[Board], patterns: Sequence[str]) -> dict[Board, list[str]]:
    """Forget the rows that some names or globs match, and give their names by board.

    A pattern that is some row's name is no glob, since labels hold brackets. One that matches
    nothing is refused before anything is stored.
    """
    names = {name for board in boards for row in board.rows for name in row.names}
    found: dict[Board, dict[tuple[str, str], Row]] = {}
    for pattern in patterns:
        matches = {board: _matches(board, pattern, pattern in names) for board in boards}
        if not any(matches.values()):
            check_labels(boards, [pattern])
        for board in filter(matches.__getitem__, boards):
            found.setdefault(board, {}).update(matches[board])
    for board, rows in found.items():
        board.experiment.add_forgetting(Forgetting(owner=board.selection.owner, rows=list(rows)))
    return {
        board: [row.name if by else label for (by, label), row in rows.items()]
        for board, rows in found.items()
    }
