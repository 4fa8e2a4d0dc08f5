"""Which settings, entries and seeds a leaderboard shows, after all that was asked and forgotten."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from capbench_tracking.boards.board import Board, Row, Selection, SettingBoard
from capbench_tracking.boards.ranked_by import check_metric, with_measures
from capbench_tracking.errors import InputError, check_known
from capbench_tracking.measures import REGRET
from capbench_tracking.records import (
    Forgetting,
    MetricRecord,
    PolicyRecord,
    Request,
    Seeds,
)
from capbench_tracking.store import parts
from capbench_tracking.store.entry import StoredEntry
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.store import Store

Asked = tuple[Request, PolicyRecord]


class History:
    """A scenario's past, newest first, as the board of the request `latest` shows it."""

    def __init__(self, events: Sequence[Request | Forgetting], latest: Request, viewer: str):
        self._owner = latest.owner
        self._requests: list[Request] = []
        self._asking: dict[str, list[tuple[Request, frozenset[tuple[str, str]]]]] = {}
        self._outdated: dict[tuple[str, str, str], bool] = {}
        forgotten = frozenset[tuple[str, str]]()
        for event in events:
            if isinstance(event, Request):
                self._requests.append(event)
                for setting in event.settings:
                    self._asking.setdefault(setting.id, []).append((event, forgotten))
            elif event.owner in (viewer, latest.owner):
                forgotten |= set(event.rows)

    def standing(self, setting_id: str, everything: bool) -> Iterator[Asked]:
        """Each owner's newest version of each label. A relabelled version drops its old label."""
        labels: set[tuple[str, str]] = set()
        versions: set[tuple[str, str]] = set()
        rows: set[tuple[str, str]] = set()
        own_first = sorted(self._asking[setting_id], key=lambda each: each[0].owner != self._owner)
        for request, forgotten in own_first:
            owner = request.owner
            policies = request.policies_on(setting_id)
            for policy in policies:
                is_gone = (owner, policy.label) in labels or not forgotten.isdisjoint(
                    [(owner, policy.label), ("", policy.label)]
                )
                if (is_gone and not everything) or (owner, policy.version) in versions:
                    continue
                if (policy.label, policy.version) not in rows:
                    rows.add((policy.label, policy.version))
                    yield request, policy
            labels.update((owner, policy.label) for policy in policies)
            versions.update((owner, policy.version) for policy in policies)

    def is_outdated(self, owner: str, policy: PolicyRecord) -> bool:
        """Whether the same policy has since been run with other code, or other inputs."""
        key = owner, policy.version, policy.origin
        if key not in self._outdated:
            found = (
                [other for other in request.policies if policy.is_one_policy_with(other)]
                for request in self._requests
                if request.owner in (owner, self._owner)
            )
            newest = next(filter(None, found), [policy])
            has_other_code = not any(map(policy.has_code_of, newest))
            self._outdated[key] = has_other_code or self._has_changed_since(owner, policy)
        return self._outdated[key]

    def _has_changed_since(self, owner: str, policy: PolicyRecord) -> bool:
        """Whether a check found a change in the policy after this version was last asked for."""
        for request in self._requests:
            if request.owner not in (owner, self._owner):
                continue
            same = {other.version for other in request.policies if policy.is_one_policy_with(other)}
            if policy.version in same:
                return False
            if not same.isdisjoint(request.changed):
                return True
        return False


def read_boards(store: Store, scenarios: Sequence[str] | None, selection: Selection) -> list[Board]:
    """The boards of some scenarios or suites by name; of all of them for None."""
    stored = store.scenarios()
    names = stored if scenarios is None else []
    for wanted in scenarios or ():
        suite = [name for name in stored if name.startswith(wanted.rstrip("/") + "/")]
        names += [wanted] if wanted in stored else suite
    found = (read_board(store.experiment(name), selection) for name in dict.fromkeys(names))
    read = [board for board in found if board is not None]
    boards = _named([board for board in read if board.settings])
    if read and not boards:
        raise InputError(
            "you have forgotten every row. Running a policy brings it back, and "
            "`capbench leaderboard --all` shows them"
        )
    if not boards:
        which = f" for {', '.join(scenarios)}" if scenarios else ""
        project = f" in the project {store.location.project}" if store.location.project else ""
        others = [name for name in stored if name not in names]
        hint = f"Stored: {', '.join(others)}." if others else "Make some with `capbench run`."
        raise InputError(f"{store.location} has no results{which}{project}. {hint}")
    if selection.metric:
        check_metric(boards, selection.metric)
    check_labels(boards, wanted_labels := selection.policies)
    if wanted_labels:
        return narrowed(boards, lambda _, row: not row.names.isdisjoint(wanted_labels))
    return boards


def check_labels(boards: Sequence[Board], policies: Sequence[str]) -> None:
    """Refuse a name that no row has."""
    known = {name for board in boards for row in board.rows for name in row.names}
    for policy in policies:
        check_known("no entry has the label", policy, known)


def narrowed(boards: Sequence[Board], keep: Callable[[Board, Row], bool]) -> list[Board]:
    """With only some rows, and without the settings and boards that this leaves empty."""
    found = []
    for board in boards:
        settings = [replace(s, rows=[r for r in s.rows if keep(board, r)]) for s in board.settings]
        found.append(replace(board, settings=[s for s in settings if s.rows]))
    return [board for board in found if board.settings]


def read_board(
    experiment: Experiment, selection: Selection, request: Request | None = None
) -> Board | None:
    """The board of a request: by default the owner's latest, or anyone's if they have none.

    A setting whose rows are all forgotten is left out.
    """
    events = experiment.history()
    if request is not None:  # even if another has been made while it ran
        events = [request, *(other for other in events if other is not request)]
    requests = [event for event in events if isinstance(event, Request)]
    if not requests:
        return None
    latest = min(
        requests,
        key=lambda r: (
            r.provenance.get("scenario") not in selection.files,
            r.owner != selection.owner,
        ),
    )
    history, entries = History(events, latest, selection.owner), experiment.entries()
    settings: dict[str, SettingBoard] = {}
    for source in [latest, *(requests if selection.everything else [])]:
        seeds = source.seeds if selection.seeds is None else np.array(selection.seeds, np.int64)
        for setting in source.settings:
            if setting.id in settings:
                continue
            if any(setting.name == other.setting.name for other in settings.values()):
                setting = replace(setting, name=f"{setting.name} @{setting.id[:6]}")
            shown = [
                (asking, policy)
                for asking, policy in history.standing(setting.id, selection.everything)
                # Deleting an entry in MLflow removes its row, unless it is still asked for.
                if (setting.id, policy.version) in entries or policy in source.policies
                if not selection.latest or (policy.label, policy.version) in latest.versions
            ]
            rows = [
                _row(asked, entry, seeds, source.metrics, history, setting.horizon)
                for asked in shown
                for entry in [entries.get((setting.id, asked[1].version))]
            ]
            settings[setting.id] = SettingBoard(
                scenario=experiment.scenario,
                setting=setting,
                seeds=seeds,
                rows=rows,
                measure=REGRET,
                declarations=source.declarations(setting),
                metrics=source.metrics,
            )
    filled = [setting for setting in settings.values() if setting.rows]
    filled = with_measures(filled, latest, selection.metric)
    return _named(
        [Board(experiment=experiment, request=latest, settings=filled, selection=selection)]
    )[0]


def _named(boards: Sequence[Board]) -> list[Board]:
    """Add the owner or the version to a label that needs it on any setting.

    It gets that on all of them, since tables across settings know a policy by its name.
    """
    by_owner, by_version = set(), set()
    for setting in (setting for board in boards for setting in board.settings):
        rows = Counter((row.policy.label, row.owner) for row in setting.rows)
        by_owner |= {label for label, n in Counter(label for label, _ in rows).items() if n > 1}
        by_version |= {key for key, count in rows.items() if count > 1}

    def named(row: Row) -> Row:
        name = label = row.policy.label
        name += f" ({row.owner})" if label in by_owner else ""
        name += f" @{row.policy.version[:6]}" if (label, row.owner) in by_version else ""
        return replace(row, name=name)

    return [
        replace(board, settings=[replace(s, rows=[*map(named, s.rows)]) for s in board.settings])
        for board in boards
    ]


def _row(
    asked: Asked,
    entry: StoredEntry | None,
    seeds: Seeds,
    metrics: Sequence[MetricRecord],
    history: History,
    horizon: int,
) -> Row:
    request, policy = asked
    trials = entry.read("trials") if entry else parts.merge("trials", [])
    trials = trials[np.isin(trials["seed"], seeds)].reset_index(drop=True)
    # Trials of 13ca22b and before have no value, but it follows from what they have.
    trials["value"] = trials["value"].fillna(trials["best_value"] * horizon - trials["regret"])
    measured = entry.measured(trials, metrics) if entry else {}
    trials = trials.assign(**{column: m["value"] for column, m in measured.items()})
    errors = {column: m["error"].dropna() for column, m in measured.items()}
    outdated = history.is_outdated(request.owner, policy)
    return Row(policy.label, request, policy, seeds, trials, entry, outdated, errors)
