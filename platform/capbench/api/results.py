"""Stored results in Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from capbench.common import limits
from capbench.common.values import whole
from capbench.errors import InputError, nearest
from capbench.parsing.notation import GivenSeeds, parse_seeds
from capbench.runs.progress import Reporter
from capbench.scenario import catalog
from capbench.scenario.loading import name_of
from capbench_tracking.boards import comparison, overall, tables
from capbench_tracking.boards.board import Board, Selection
from capbench_tracking.boards.reading import narrowed, read_boards
from capbench_tracking.errors import check_known
from capbench_tracking.store.location import Location, current_owner
from capbench_tracking.store.parts import Table
from capbench_tracking.store.store import Store

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from capbench.runs.sharing.replay import Replay


class Results:
    """The leaderboards of some scenarios, as `run` and `load` return them."""

    def __init__(self, _boards: Sequence[Board]) -> None:
        self._boards = list(_boards)
        self._scenarios = [board.request.scenario for board in _boards]

    @cached_property
    def latest(self) -> "Results":
        """Only the policies of the latest request: after `run`, those of that run."""
        return Results(narrowed(self._boards, Board.is_latest))

    def _table(self, table: Table) -> pd.DataFrame:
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
        """One row an entry, setting by setting, in order of place."""
        return tables.leaderboard_table(self._boards) if self._boards else pd.DataFrame()

    def overall(self) -> pd.DataFrame:
        """Mean place, clear wins and regret ratio over the settings that the policies share."""
        return overall.overall(self._boards).table

    def compare(self, a: str, b: str) -> pd.DataFrame:
        """The paired difference A − B between two labels, on each setting."""
        return comparison.compare(self._boards, a, b)

    def plot(
        self,
        name: str = "regret",
        *,
        scenario: str | None = None,
        setting: str | Sequence[str] = (),
        policies: str | Sequence[str] = (),
        labels: Mapping[str, str] | None = None,
        styles: Mapping[str, Mapping[str, str]] | None = None,
        xscale: Literal["linear", "log"] | None = None,
        yscale: Literal["linear", "log"] | None = None,
        width: float | None = None,
        font_size: float | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """A figure by its name.

        Args:
            name: ``regret``, ``share``, ``value``, ``converged``, ``bounds``, ``arms``,
                ``profile``, ``regret-by-KEY`` or ``convergence-by-KEY``; if it is ranked by another
                column, also ``metric`` or ``metric-by-KEY``.
            scenario: chooses among several. By default it is the first, or all for ``profile``.
            setting: draw only this setting, or these, by name.
            policies: draw only the rows with these labels, in this order.
            labels: names for print, by a row's label, a swept key, ``round`` or a column. They
                replace the scenario's, and may have mathematics between dollars.
            styles: by a row's label, its ``color``, ``linestyle`` and ``marker``.
            xscale, yscale: in place of the figure's own.
            width: draw it for a paper: this many inches wide, with no heading, in a serif font.
            font_size: with a `width`, that of all text in points. By default 9.
            ax: draw into these axes, and return their figure. They hold one panel.
        """
        from capbench_tracking.plots.figures import figures_of, profile_of
        from capbench_tracking.plots.panels import Look

        look = Look(
            policies=[policies] if isinstance(policies, str) else list(dict.fromkeys(policies)),
            labels=labels or {},
            styles=styles or {},
            xscale=xscale,
            yscale=yscale,
            width=width,
            font_size=font_size,
            ax=ax,
        )
        boards = [board for board in self._boards if scenario in (None, board.request.scenario)]
        if not boards:
            check_known("there is no scenario", scenario or "", self._scenarios)
        boards = _on_settings(boards if name == "profile" else boards[:1], setting)
        if name == "profile":
            found = profile_of(boards, self._boards, look)
        else:
            found = figures_of(boards[0], self._boards, name, look)
        if name in found:
            return found[name]
        if not any(each.ranked for each in boards[0].settings):
            measure = boards[0].settings[0].measure.title
            raise InputError(f"there is nothing to draw: no entry is ranked by {measure}")
        raise InputError(f"there is no figure {name!r}. {nearest(name, figures_of(boards[0]))}")

    def replay(
        self, policy: str, *, seed: int, setting: str | None = None, trust: bool = False
    ) -> "Replay":
        """Play a stored trial again from its stored source, and check that its regret is the same.

        Args:
            policy: a label.
            seed: the trial's seed.
            setting: its name on the leaderboard; needed if the policy has several.
            trust: run stored code that is not yours without asking.

        Returns:
            A `Trial` with its trace, a ``timeline`` of each arm, and a method ``plot()``.

        Raises:
            InputError: if there is no such trial, or its code is another's and not trusted.
            CapbenchError: if it cannot be played again, or gives another regret.
        """
        from capbench.runs.sharing.replay import replay

        return replay(self._boards, policy, whole("seed", seed, 0, limits.SEED), setting, trust)

    def _repr_html_(self) -> str | None:
        from capbench_tracking.formats.summaries import end_of_run
        from capbench_tracking.pages.report import tables_html

        return tables_html(end_of_run(self._boards)) if self._boards else None

    def __repr__(self) -> str:
        return f"<Results of {', '.join(self._scenarios) or 'nothing'}>"


def _on_settings(boards: list[Board], setting: str | Sequence[str]) -> list[Board]:
    names = [setting] if isinstance(setting, str) else list(setting)
    known = [each.setting.name for board in boards for each in board.settings]
    for name in names:
        check_known("there is no setting", name, known)
    kept = ([s for s in b.settings if not names or s.setting.name in names] for b in boards)
    return [replace(board, settings=own) for board, own in zip(boards, kept, strict=True) if own]


def load(
    scenario: str | Path | None = None,
    *,
    policies: str | Sequence[str] = (),
    seeds: GivenSeeds | None = None,
    all: bool = False,
    latest: bool = False,
    metric: str | None = None,
    tracking_uri: str | Path | None = None,
    project: str | None = None,
) -> Results:
    """Read stored results, as ``capbench leaderboard`` does.

    Args:
        scenario: a scenario or a suite, by name, file or folder; by default all that are stored.
        policies: show only these labels.
        seeds: show these seeds instead of those of your latest request.
        all: add every other setting and version, and the rows that you have forgotten.
        latest: show only the policies of your latest request.
        metric: the column to rank, compare and plot by; by default the scenario's ``objective``.
        tracking_uri: the store; by default ``MLFLOW_TRACKING_URI``, else ``./capbench-results``.
        project: by default ``CAPBENCH_PROJECT``.

    Raises:
        InputError: if there are no such results.
        CapbenchError: if the store cannot be read.
    """
    selection = selection_of(policies, seeds, all, latest, metric)
    _, boards = stored_boards(scenario, Location.of(tracking_uri, project), selection)
    return Results(boards)


def selection_of(
    policies: str | Sequence[str],
    seeds: GivenSeeds | None,
    everything: bool,
    latest: bool,
    metric: str | None,
) -> Selection:
    """Return the current owner's selection, from the arguments of `load` or a command's flags."""
    return Selection(
        owner=current_owner(),
        policies=[policies] if isinstance(policies, str) else list(policies or ()),
        seeds=None if seeds is None else parse_seeds(seeds),
        everything=everything,
        latest=latest,
        metric=metric,
    )


def stored_boards(
    scenario: str | Path | None,
    location: Location,
    selection: Selection,
    notify: Callable[[str], None] | None = None,
) -> tuple[Store, list[Board]]:
    """A store, and the boards of a scenario or a suite that is given by name, file or folder."""
    files = [] if scenario is None else catalog.local_files(scenario)
    selection = replace(selection, files=[str(path.resolve()) for path in files])
    store = Store(location, notify or Reporter().warn)
    names = None if scenario is None else [str(scenario)]
    if scenario is not None and str(scenario) not in store.scenarios():
        names = [name_of(path) for path in files] or names
    return store, read_boards(store, names, selection)
