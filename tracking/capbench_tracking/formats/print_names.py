"""What a board's rows, settings and columns are called in print."""

from collections import Counter
from collections.abc import Sequence

from capbench_tracking.boards.board import Board
from capbench_tracking.formats.printed import Printed, assignments, short


def name_of(board: Board, word: str) -> str:
    """A swept key or a column, by the name that the scenario's `print` gives it."""
    given = board.request.printed.get(short(word))
    return short(word) if given is None else Printed(given)


def setting_names(board: Board) -> dict[str, str]:
    """By the name of each setting."""
    return {
        setting.name: assignments([(name_of(board, k), v) for k, v in setting.swept.items()])
        for setting in board.request.settings
        if setting.swept and "#" not in setting.name  # that number tells two settings apart
        if all(len(str(value)) < 40 for value in setting.swept.values())
    }


def row_names(boards: Sequence[Board]) -> dict[str, str]:
    """By title. Rows that would share a name keep their titles, so that they still differ."""
    rows = {row.title: row for board in boards for row in board.rows}
    names = {
        title: Printed.of(Printed(given), title.removeprefix(row.policy.label))
        for title, row in rows.items()
        if (given := row.policy.item.get("print"))
    }
    uses = Counter(names.get(title) or Printed.of(title) for title in rows)
    return {title: name for title, name in names.items() if uses[name] == 1}
