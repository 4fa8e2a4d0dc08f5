"""Stored results in Python."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from capbench.console import Reporter
from capbench.errors import CapbenchError, InputError, nearest
from capbench.parsing.seeds import parse_seeds
from capbench.scenario import catalog
from capbench.scenario.loading import name_of
from capbench_tracking.boards import overall, tables
from capbench_tracking.boards.board import Board, Selection, read_boards
from capbench_tracking.errors import QueryError, StoreError
from capbench_tracking.store.location import Location, current_owner
from capbench_tracking.store.parts import Table
from capbench_tracking.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Seeds = int | str | Iterable[int]


@contextmanager
def public_errors() -> Iterator[None]:
    """Raise the store's errors as the package's own."""
    try:
        yield
    except QueryError as error:
        raise InputError(str(error)) from None
    except StoreError as error:
        raise CapbenchError(str(error)) from None


class Results:
    """The leaderboards of some scenarios, as `run` and `load` return them."""

    def __init__(self, _boards: Sequence[Board]) -> None:
        self._boards = list(_boards)

    def _table(self, table: Table) -> pd.DataFrame:
        with public_errors():
            return tables.table_of(self._boards, table) if self._boards else pd.DataFrame()

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row a trial."""
        return self._table("trials")

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """Cumulative regret and summed bounds at up to 256 rounds of each trial that kept them."""
        return self._table("rounds")

    @cached_property
    def arms(self) -> pd.DataFrame:
        """Each arm's true values, final bounds and convergence time, for the same trials."""
        return self._table("arms")

    def leaderboard(self) -> pd.DataFrame:
        """One row an entry, setting by setting, in rank order."""
        return tables.leaderboard_table(self._boards) if self._boards else pd.DataFrame()

    def overall(self) -> pd.DataFrame:
        """Mean rank, wins and regret ratio over the settings that the policies share."""
        return overall.overall(self._boards).table

    def compare(self, a: str, b: str) -> pd.DataFrame:
        """The paired difference A − B between two labels, on each setting."""
        with public_errors():
            return overall.compare(self._boards, a, b)

    def plot(self, name: str = "regret", *, scenario: str | None = None) -> "Figure":
        """A figure by its name. `scenario` chooses among several; by default it is the first.

        The names are ``regret``, ``share``, ``bounds``, ``arms``, ``regret-by-KEY`` and
        ``convergence-by-KEY``; if loaded with a `metric`, also ``metric`` and ``metric-by-KEY``.
        """
        from capbench_tracking.plots.figures import figures_of

        boards = {board.request.scenario: board for board in self._boards}
        board = boards.get(next(iter(boards), "") if scenario is None else scenario)
        if board is None:
            raise InputError(
                f"there is no scenario {scenario!r}. {nearest(scenario or '', boards)}"
            )
        with public_errors():
            figures = figures_of(board, only=name)
            if name not in figures:
                raise InputError(f"there is no figure {name!r}. {nearest(name, figures_of(board))}")
        return figures[name]

    def __repr__(self) -> str:
        return f"<Results of {', '.join(b.request.scenario for b in self._boards) or 'nothing'}>"


def load(
    scenario: str | Path | None = None,
    *,
    policies: str | Sequence[str] = (),
    seeds: Seeds | None = None,
    all: bool = False,
    metric: str = "regret",
    tracking_uri: str | Path | None = None,
    project: str | None = None,
) -> Results:
    """Read stored results, as ``capbench leaderboard`` does.

    Args:
        scenario: a scenario or a suite, by name, file or folder; by default all that are stored.
        policies: show only these labels.
        seeds: show these seeds instead of those of your latest request.
        all: add every other setting and version.
        metric: the column to rank, compare and plot by.
        tracking_uri: the store; by default ``MLFLOW_TRACKING_URI``, else ``./capbench-results``.
        project: by default ``CAPBENCH_PROJECT``.

    Raises:
        InputError: if there are no such results.
        CapbenchError: if the store cannot be read.
    """
    files = [] if scenario is None else catalog.local_files(scenario)
    selection = Selection(
        owner=current_owner(),
        policies=[policies] if isinstance(policies, str) else list(policies),
        seeds=None if seeds is None else parse_seeds(seeds),
        everything=all,
        metric=metric,
        files=[str(path.resolve()) for path in files],
    )
    with public_errors():
        store = Store(Location.of(tracking_uri, project), Reporter().warn)
        names = None if scenario is None else [str(scenario)]
        if scenario is not None and str(scenario) not in store.scenarios():
            names = [name_of(path) for path in files] or names
        return Results(read_boards(store, names, selection))
