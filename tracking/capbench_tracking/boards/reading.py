"""Which settings, entries and seeds a leaderboard shows, after all that was asked and forgotten."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from capbench_tracking.boards.board import Board, Row, Selection, SettingBoard
from capbench_tracking.boards.history import Asked, History
from capbench_tracking.boards.old_code import Project
from capbench_tracking.boards.ranked_by import check_metric, with_measures
from capbench_tracking.errors import InputError, check_known
from capbench_tracking.inputs import EntryInputs, are_comparable
from capbench_tracking.measures import REGRET
from capbench_tracking.records import (
    Request,
    Seeds,
)
from capbench_tracking.store import parts
from capbench_tracking.store.entry import StoredEntry
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.store import Store


def read_boards(store: Store, scenarios: Sequence[str] | None, selection: Selection) -> list[Board]:
    """The boards of some scenarios or suites by name; of all of them for None."""
    stored = store.scenarios()
    names = stored if scenarios is None else []
    for wanted in scenarios or ():
        suite = [name for name in stored if name.startswith(wanted.rstrip("/") + "/")]
        names += [wanted] if wanted in stored else suite
    project = Project(store)
    experiments = map(store.experiment, dict.fromkeys(names))
    found = (read_board(project, experiment, selection) for experiment in experiments)
    read = [board for board in found if board is not None]
    boards = _named([board for board in read if board.settings])
    if read and not boards:
        raise InputError(
            "you have forgotten every row. Running a policy brings it back, and "
            "`capbench leaderboard --all` shows them"
        )
    if not boards:
        which = f" for {', '.join(scenarios)}" if scenarios else ""
        where = f" in the project {store.location.project}" if store.location.project else ""
        others = [name for name in stored if name not in names]
        hint = f"Stored: {', '.join(others)}." if others else "Make some with `capbench run`."
        raise InputError(f"{store.location} has no results{which}{where}. {hint}")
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
    project: Project, experiment: Experiment, selection: Selection, request: Request | None = None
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
    settings: dict[str, SettingBoard] = {}
    history = History(experiment, events, latest.owner, selection.owner)
    entries = experiment.entries()
    for source in [latest, *(requests if selection.everything else [])]:
        seeds = source.seeds if selection.seeds is None else np.array(selection.seeds, np.int64)
        for setting in source.settings:
            if setting.id in settings:
                continue
            if any(setting.name == other.setting.name for other in settings.values()):
                setting = replace(setting, name=f"{setting.name} @{setting.id[:6]}")
            rows = []
            for asked in history.standing(setting, source, everything=selection.everything):
                policy = asked.policy
                entry = entries.get((setting.id, policy.version))
                # Deleting an entry in MLflow removes its row, unless it is still asked for.
                if entry is None and policy not in source.policies:
                    continue
                if selection.latest and (policy.label, policy.version) not in latest.versions:
                    continue
                outdated = project.is_outdated(asked, latest.owner)
                rows.append(_row(asked, entry, seeds, source, outdated))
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
    by_owner: set[str] = set()
    by_version: set[tuple[str, str]] = set()
    by_inputs: set[tuple[str, str, str]] = set()
    for setting in (setting for board in boards for setting in board.settings):
        rows = Counter((row.policy.label, row.owner, row.policy.version) for row in setting.rows)
        versions = Counter((label, owner) for label, owner, _ in rows)
        owners = Counter(label for label, _ in versions)
        by_inputs.update(key for key, count in rows.items() if count > 1)
        by_version.update(key for key, count in versions.items() if count > 1)
        by_owner.update(label for label, count in owners.items() if count > 1)

    def named(row: Row) -> Row:
        label = row.policy.label
        name = label
        if label in by_owner:
            name += f" ({row.owner})"
        if (label, row.owner) in by_version:
            name += f" @{row.policy.version[:6]}"
        if row.entry and (label, row.owner, row.policy.version) in by_inputs:
            mark = parts.checksum(row.entry.inputs.to_json().encode())[:6]
            return replace(row, name=f"{name} #{mark}", inputs_mark=mark)
        return replace(row, name=name)

    return [
        replace(board, settings=[replace(s, rows=[*map(named, s.rows)]) for s in board.settings])
        for board in boards
    ]


def _row(
    asked: Asked, entry: StoredEntry | None, seeds: Seeds, source: Request, outdated: bool
) -> Row:
    """Make a row of the board whose setting, world and metrics are those of `source`."""
    assert asked.setting is not None
    entry = entry and entry.played_with(_with_metrics_of(source, asked))
    trials = entry.read("trials") if entry else parts.merge("trials", [])
    trials = trials[np.isin(trials["seed"], seeds)].reset_index(drop=True)
    # Trials of 13ca22b and before have no value, but it follows from what they have.
    best_total = trials["best_value"] * asked.setting.horizon
    trials["value"] = trials["value"].fillna(best_total - trials["regret"])
    measured = entry.measured(trials, source.metrics) if entry else {}
    in_other_world = not asked.is_in_world_of(source)
    return Row(
        name=asked.policy.label,
        request=asked.request,
        policy=asked.policy,
        seeds=seeds,
        trials=trials.assign(**{column: rows["value"] for column, rows in measured.items()}),
        entry=entry,
        outdated=outdated or in_other_world,
        metric_errors={column: rows["error"].dropna() for column, rows in measured.items()},
        in_other_world=in_other_world,
    )


def _with_metrics_of(source: Request, asked: Asked) -> EntryInputs:
    """Return a row's inputs, but with the metrics as they read in the run of `source`."""
    metrics = dict(asked.experiment.inputs_for(source, asked.policy, None).metrics)
    for version, inputs in asked.inputs.metrics.items():
        if are_comparable(inputs, metrics.get(version)):
            metrics[version] = inputs  # they may differ in circumstances
    return replace(asked.inputs, metrics=metrics)
