"""What the runs of a scenario show in MLflow: metrics, nested trial runs and a request's files.

All of it is derived from the parts, and writing it again changes nothing.
"""

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.curves import Curve, curves_of
from capbench_tracking.boards.standings import Standing, standings
from capbench_tracking.boards.tables import leaderboard_table, with_arm_names
from capbench_tracking.formats.data import plain_rows, write_table
from capbench_tracking.formats.leaderboard import convergence
from capbench_tracking.formats.report import Picture, report_page
from capbench_tracking.pages.descriptions import DESCRIPTION, text
from capbench_tracking.plots.figures import figures_of, rendered
from capbench_tracking.records import (
    PolicyRecord,
    Request,
    Seeds,
    SettingRecord,
    spans_of,
    spelled_seeds,
)
from capbench_tracking.store.entry import Entry
from capbench_tracking.store.experiment import READY, Experiment, entry_params
from capbench_tracking.store.parts import Table
from capbench_tracking.store.runs import KIND, Run

_CURVE_POINTS = 48  # MLflow takes over 0.1 ms a point, and its charts need no more
_OF_ONE_BOARD = ("place", "place_best", "place_worst", "seeds_to_narrow")
_WHOSE = "Everyone's trials of this version are here. The metrics are from"


def _curve_key(seeds: Seeds) -> str:
    """Naming the seeds keeps curves over different seeds off one chart."""
    if len(spans_of(seeds)) == 1:
        return f"regret_curve/seeds_{seeds[0]}-{seeds[-1]}"
    return f"regret_curve/{len(seeds)}_seeds_{hashlib.sha256(seeds.tobytes()).hexdigest()[:6]}"


def _points(curve: Curve) -> list[tuple[int, float]]:
    places = np.unique(np.linspace(0, len(curve.rounds) - 1, _CURVE_POINTS).round().astype(int))
    return [(int(curve.rounds[place]), float(curve.regret[place])) for place in places]


def metrics_of(standing: Standing) -> dict[str, Any]:
    """A row's figures as MLflow's metrics."""
    if standing.figures.place is None:
        return {}
    return {**asdict(standing.figures), **standing.means, "note": None}


def publish_entries(board: Board) -> None:
    """Give each entry the figures that it has on this board."""
    for setting in board.settings:
        found = curves_of(setting)
        curves = {curve.row: {_curve_key(found.seeds): _points(curve)} for curve in found.curves}
        for standing in standings(setting):
            row, figures = standing.row, standing.figures
            if row.entry is None:
                continue
            names = [other.title for other in setting.rows if other.entry is row.entry]
            tags = {"mlflow.runName": " = ".join(names)[:240], "setting": setting.setting.name}
            tags["note"] = figures.note or ""
            # All boards share this run, so it says whose figures it has, and has no place.
            metrics = {k: v for k, v in metrics_of(standing).items() if k not in _OF_ONE_BOARD}
            if metrics and row.entry.run.tags.get(DESCRIPTION, _WHOSE).startswith(_WHOSE):
                whose = f"the board of {board.request.owner}, on {len(setting.seeds):,} seeds"
                tags[DESCRIPTION] = f"{_WHOSE} {text(whose)}."
            if metrics:
                metrics |= {f"theory.{bound.key}": bound.value for bound in setting.setting.bounds}
                tags["seeds"] = spelled_seeds(setting.seeds)
                tags["convergence"] = convergence(figures, setting.setting.horizon)
            params = entry_params(setting.setting, row.policy)
            row.entry.run.log(params=params, metrics=metrics, tags=tags, curves=curves.get(row))


def publish_request(run: Run, board: Board) -> dict[str, bytes]:
    """Add the leaderboard, the plots and the report to a request's run. Gives the plots."""
    figures = figures_of(board)
    plots = {name: rendered(figure, "png") for name, figure in figures.items()}
    pictures = {name: Picture.of(figures[name], png) for name, png in plots.items()}
    table = leaderboard_table([board])
    csv = io.BytesIO()
    write_table(table, "csv", csv)
    # The form and the tag of `log_table`, which MLflow's pages show as a table.
    logged = {"columns": list(table.columns), "data": plain_rows(table)}
    run.put(
        {
            "leaderboard.json": json.dumps(logged).encode(),
            "leaderboard.csv": csv.getvalue(),
            "report.html": report_page([board], [pictures]).encode(),
            **{f"plots/{name}.png": png for name, png in plots.items()},
        }
    )
    run.log(tags={"mlflow.loggedArtifacts": [{"path": "leaderboard.json", "type": "table"}]})
    return plots


def publish_trials(
    experiment: Experiment,
    entry: Entry,
    setting: SettingRecord,
    policy: PolicyRecord,
    request: Request,
    advance: Callable[[int], None],
) -> None:
    """Give each stored trial one run, nested in its entry."""
    parent = entry.run
    trials = entry.read("trials")
    trials = trials[trials["seed"].isin(seeds := request.seeds)]
    measured = entry.measured(trials, request.metrics)
    trials = trials.assign(**{column: found["value"] for column, found in measured.items()})
    runs = _trial_runs(experiment, parent)
    records = [dict(zip(trials.columns, row, strict=True)) for row in plain_rows(trials)]
    stale = [
        trial
        for trial in records
        if trial["seed"] not in runs or runs[trial["seed"]].tags.get(READY) != str(trial["written"])
    ]
    advance(len(seeds) - len(stale))
    if not stale:
        return
    wanted = [trial["seed"] for trial in stale]
    details = {table: _by_seed(entry, table, wanted, setting) for table in ("arms", "rounds")}
    for trial in stale:
        seed, status, error, written = map(trial.pop, ("seed", "status", "error", "written"))
        tags = {KIND: "trial", "mlflow.parentRunId": parent.id, "capbench.seed": seed}
        tags["mlflow.user"] = parent.tags.get("mlflow.user", "")
        name = f"{policy.label[:200]}, seed {seed}"
        run = runs.get(seed) or Run.create(experiment.connection, experiment.id, name, tags)
        files = {f"{table}.csv": found[seed] for table, found in details.items() if seed in found}
        run.put(files | ({"error.txt": error.encode()} if error else {}))
        params = {**entry_params(setting, policy), "seed": seed}
        run.log(params=params, metrics=trial, tags={"status": status, READY: str(written)})
        run.finish("FINISHED" if status in ("ok", "skipped") else "FAILED")
        advance(1)
    _trial_runs(experiment, parent)


def _by_seed(
    entry: Entry, table: Table, seeds: list[int], setting: SettingRecord
) -> dict[int, bytes]:
    """Each seed's rows as a CSV file."""
    rows = entry.read(table)
    rows = rows[rows["seed"].isin(seeds)]
    if table == "arms" and "curves" in setting.instance:
        rows = with_arm_names(rows, setting)
    files = {}
    for seed, own in rows.drop(columns="written").groupby("seed"):
        content = io.BytesIO()
        write_table(own, "csv", content)
        files[seed] = content.getvalue()
    return files


def _trial_runs(experiment: Experiment, parent: Run) -> dict[int, Run]:
    """An entry's trial runs by seed. Where two writers each made one, a whole one is kept."""
    found = experiment.runs(
        f"tags.`mlflow.parentRunId` = '{parent.id}' AND tags.`{KIND}` = 'trial'"
    )
    runs: dict[int, Run] = {}
    for run in sorted(found, key=lambda run: READY not in run.tags):
        kept = runs.setdefault(int(run.tags["capbench.seed"]), run)
        if kept is not run and READY in run.tags and run.status != "RUNNING":
            run.delete()
    return runs
