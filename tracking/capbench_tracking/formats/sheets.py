"""A table as cells of text, for every format that people read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from capbench_tracking.formats.cells import DASH


@dataclass(frozen=True)
class Sheet:
    """A table of plain text. A row has its cells by the names in `header`, and lacks the empty.

    Attributes:
        text_columns: the columns that are set flush left.
        parts: the columns of narrower tables, for where the whole does not fit.
        best: the cells to set in bold, by row and column.
        runs: by row, the ids of its MLflow experiment and run.
    """

    title: str
    header: Sequence[str]
    rows: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    text_columns: Sequence[str] = ()
    parts: tuple[Sequence[str], ...] = ()
    best: frozenset[tuple[int, str]] = frozenset()
    runs: dict[int, tuple[str, str]] = field(default_factory=dict)

    def cells(self, columns: Sequence[str]) -> list[list[str]]:
        return [[row.get(name, DASH) for name in columns] for row in self.rows]
