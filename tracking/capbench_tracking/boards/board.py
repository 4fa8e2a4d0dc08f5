"""Which settings, entries and seeds a leaderboard shows."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from capbench_tracking.boards.measures import REGRET, Measure, measure_named, measures_of
from capbench_tracking.errors import QueryError
from capbench_tracking.records import MetricRecord, PolicyRecord, Request, Seeds, SettingRecord
from capbench_tracking.store import parts
from capbench_tracking.store.entry import NOT_MEASURED, Entry
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.store import Store

T = TypeVar("T")
OLD_CODE = " (old code)"


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Whose board, and what narrows or widens it.

    Two files may share a scenario's name, so requests made from `files` come before others.
    """

    owner: str
    policies: Sequence[str] = ()
    seeds: Sequence[int] | None = None
    everything: bool = False
    files: Sequence[str] = ()
    metric: str = "regret"


@dataclass(frozen=True, eq=False)
class Row:
    """An entry on a board. `name` is its label, with what tells it from others of that label."""

    name: str
    owner: str
    policy: PolicyRecord
    seeds: Seeds
    trials: pd.DataFrame
    entry: Entry | None
    outdated: bool  # whether its policy has been run with other code since
    metric_errors: dict[str, pd.Series]  # by column, for the trials that lack its value

    @property
    def title(self) -> str:
        """Its name as people read it."""
        return self.name + OLD_CODE if self.outdated else self.name

    @property
    def names(self) -> set[str]:
        """All that a user may call it."""
        return {self.name, self.title, self.policy.label}

    @cached_property
    def problem(self) -> str | None:
        """Why it cannot be ranked, if it cannot."""
        counts, total = self.trials["status"].value_counts(), len(self.seeds)
        words = {"failed": "failed", "timeout": "timed out", "skipped": "skipped"}
        reasons = [f"{counts[s]:,} of {total:,} {w}" for s, w in words.items() if s in counts]
        if len(self.trials) < total:
            reasons.append(f"lacks {total - len(self.trials):,} of {total:,} seeds")
        if not reasons:
            return None
        errors = self.trials["error"].dropna()
        return ", ".join(reasons) + (f": {errors.iloc[0].splitlines()[0]}" if len(errors) else "")

    @property
    def failures(self) -> pd.DataFrame:
        """The trials that failed or timed out."""
        return self.trials[self.trials["status"].isin(["failed", "timeout"])]

    @property
    def metric_failures(self) -> int:
        """The number of times that a metric failed on it."""
        return sum(int((errors != NOT_MEASURED).sum()) for errors in self.metric_errors.values())

    def column(self, name: str) -> np.ndarray:
        """A column of the trials as floats, NaN for empty."""
        return np.asarray(self.trials[name].to_numpy(np.float64, na_value=np.nan))

    def details(self, table: parts.Table) -> pd.DataFrame:
        """The `rounds` or `arms` of those of its `ok` trials that have them."""
        rows = self.entry.read(table) if self.entry else parts.merge(table, [])
        return rows[rows["seed"].isin(self.trials["seed"][self.trials["status"] == "ok"])]


@dataclass(frozen=True, kw_only=True, eq=False)
class SettingBoard:
    scenario: str
    setting: SettingRecord
    seeds: Seeds
    rows: list[Row]
    measure: Measure
    metrics: Sequence[MetricRecord]

    @property
    def title(self) -> str:
        name = self.setting.name
        return self.scenario if name == "default" else f"{self.scenario}: {name}"

    @property
    def ranked(self) -> list[Row]:
        """The rows that have an `ok` trial, with the measure, for every seed."""
        return [row for row in self.rows if self.problem(row) is None]

    def values(self, row: Row) -> np.ndarray:
        """A row's measure by seed, NaN for empty."""
        name = self.measure.column
        values = row.column(name) if name in row.trials else np.full(len(row.trials), np.nan)
        if not self.measure.may_be_never:
            return values
        could = ~np.isnan(row.column("converged" if name == "convergence_time" else "regret"))
        return np.where(np.isnan(values) & could, self.setting.horizon + 1, values)

    def scores(self, rows: Sequence[Row]) -> np.ndarray:
        """The measure by row and seed, with its sign such that less is better."""
        values = np.array([self.values(row) for row in rows])
        return -values if self.measure.higher_is_better else values

    def problem(self, row: Row) -> str | None:
        """Why a row cannot be ranked, if it cannot."""
        if row.problem or self.measure is REGRET or not (empty := np.isnan(self.values(row)).sum()):
            return row.problem
        errors = row.metric_errors.get(self.measure.column, ())
        cause = f": {next(iter(errors)).splitlines()[0]}" if len(errors) else ""
        return f"has no {self.measure.title} on {empty:,} of {len(self.seeds):,} seeds{cause}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Board:
    """A scenario's leaderboards. `request` is the one that chose its settings and seeds."""

    experiment: Experiment
    request: Request
    settings: list[SettingBoard]


def once(work: Callable[[SettingBoard], T]) -> Callable[[SettingBoard], T]:
    """Keep what `work` makes of a setting's board for as long as that board lives."""
    known: WeakKeyDictionary[SettingBoard, T] = WeakKeyDictionary()
    return lambda board: known[board] if board in known else known.setdefault(board, work(board))


def read_boards(store: Store, scenarios: Sequence[str] | None, selection: Selection) -> list[Board]:
    """The boards of some scenarios or suites by name; of all of them for None."""
    stored = store.scenarios()
    names = stored if scenarios is None else []
    for wanted in scenarios or ():
        suite = [name for name in stored if name.startswith(wanted.rstrip("/") + "/")]
        names += [wanted] if wanted in stored else suite
    found = (read_board(store.experiment(name), selection) for name in dict.fromkeys(names))
    boards = [board for board in found if board is not None]
    if not boards:
        which = f" for {', '.join(scenarios)}" if scenarios else ""
        project = f" in the project {store.location.project}" if store.location.project else ""
        others = [name for name in stored if name not in names]
        hint = f"Stored: {', '.join(others)}." if others else "Make some with `capbench run`."
        raise QueryError(f"{store.location} has no results{which}{project}. {hint}")
    _check_metric(boards, selection.metric)
    return _only(boards, selection.policies) if selection.policies else boards


def _check_known(what: str, name: str, known: Iterable[str]) -> None:
    if name not in (known := sorted(known)):
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
        raise QueryError(f"{what} {name!r}. {hint}")


def _check_metric(boards: Sequence[Board], metric: str) -> None:
    settings = [setting for board in boards for setting in board.settings]
    known = {name for setting in settings for name in measures_of(setting.metrics)}
    columns = {name for setting in settings for row in setting.rows for name in row.trials}
    known |= {name for name in columns if name.startswith("diagnostics.")}
    _check_known("there is no measured column", metric, known)


def check_labels(boards: Sequence[Board], policies: Sequence[str]) -> None:
    """Refuse a name that no row has."""
    rows = [row for board in boards for setting in board.settings for row in setting.rows]
    known = {name for row in rows for name in row.names}
    for policy in policies:
        _check_known("no entry has the label", policy, known)


def _only(boards: list[Board], policies: Sequence[str]) -> list[Board]:
    check_labels(boards, policies)
    narrowed = []
    for board in boards:
        settings = [
            replace(s, rows=[r for r in s.rows if r.names & set(policies)]) for s in board.settings
        ]
        narrowed.append(replace(board, settings=[s for s in settings if s.rows]))
    return [board for board in narrowed if board.settings]


def read_board(
    experiment: Experiment, selection: Selection, request: Request | None = None
) -> Board | None:
    """The board of a request: by default the owner's latest, or anyone's if they have none."""
    requests = experiment.requests()
    if request is not None:
        requests = [request, *(other for other in requests if other is not request)]
    if not requests:
        return None
    latest = min(
        requests,
        key=lambda r: (
            r.provenance.get("scenario") not in selection.files,
            r.owner != selection.owner,
        ),
    )
    entries = experiment.entries()
    asked: dict[str, list[Request]] = {}
    for each in requests:
        for setting in each.settings:
            asked.setdefault(setting.id, []).append(each)

    def is_outdated(owner: str, policy: PolicyRecord) -> bool:
        key = owner, policy.version, policy.origin
        if key not in known:
            known[key] = _is_outdated(
                policy, (r for r in requests if r.owner in (owner, latest.owner))
            )
        return known[key]

    known: dict[tuple[str, str, str], bool] = {}
    settings: dict[str, SettingBoard] = {}
    for source in [latest, *(requests if selection.everything else [])]:
        for setting in source.settings:
            if setting.id in settings:
                continue
            seeds = source.seeds if selection.seeds is None else np.array(selection.seeds, np.int64)
            if any(setting.name == other.setting.name for other in settings.values()):
                setting = replace(setting, name=f"{setting.name} @{setting.id[:6]}")
            shown = [
                (owner, policy)
                for owner, policy in _current(asked[setting.id], latest.owner, selection.everything)
                # Deleting an entry in MLflow removes its row, unless it is still asked for.
                if (setting.id, policy.version) in entries or policy in source.policies
            ]
            rows = []
            for name, (owner, policy) in zip(_names(shown), shown, strict=True):
                entry = entries.get((setting.id, policy.version))
                trials = entry.read("trials") if entry else parts.merge("trials", [])
                trials = trials[np.isin(trials["seed"], seeds)].reset_index(drop=True)
                measured = entry.measured(trials, source.metrics) if entry else {}
                trials = trials.assign(**{column: m["value"] for column, m in measured.items()})
                errors = {column: m["error"].dropna() for column, m in measured.items()}
                outdated = is_outdated(owner, policy)
                rows.append(Row(name, owner, policy, seeds, trials, entry, outdated, errors))
            settings[setting.id] = SettingBoard(
                scenario=experiment.scenario,
                setting=setting,
                seeds=seeds,
                rows=rows,
                measure=measure_named(selection.metric, source.metrics),
                metrics=source.metrics,
            )
    return Board(experiment=experiment, request=latest, settings=list(settings.values()))


def _is_outdated(policy: PolicyRecord, requests: Iterable[Request]) -> bool:
    """Whether the newest request that has the same policy has it with other code."""
    for request in requests:
        if newest := [other for other in request.policies if policy.is_one_policy_with(other)]:
            return not any(policy.has_code_of(other) for other in newest)
    return False


def _current(
    requests: list[Request], viewer: str, everything: bool
) -> Iterator[tuple[str, PolicyRecord]]:
    """Each owner's newest version of each label. A relabelled version drops its old label."""
    labels: set[tuple[str, str]] = set()
    versions: set[tuple[str, str]] = set()
    rows: set[tuple[str, str]] = set()
    for request in sorted(requests, key=lambda request: request.owner != viewer):
        owner = request.owner
        for policy in request.policies:
            replaced = (owner, policy.label) in labels and not everything
            relabelled = (owner, policy.version) in versions
            if not (replaced or relabelled or (policy.label, policy.version) in rows):
                rows.add((policy.label, policy.version))
                yield owner, policy
        labels.update((owner, policy.label) for policy in request.policies)
        versions.update((owner, policy.version) for policy in request.policies)


def _names(shown: list[tuple[str, PolicyRecord]]) -> Iterator[str]:
    owners: dict[str, set[str]] = {}
    for owner, policy in shown:
        owners.setdefault(policy.label, set()).add(owner)
    versions = Counter((owner, policy.label) for owner, policy in shown)
    for owner, policy in shown:
        by = f" ({owner})" if len(owners[policy.label]) > 1 else ""
        version = f" @{policy.version[:6]}" if versions[owner, policy.label] > 1 else ""
        yield policy.label + by + version
