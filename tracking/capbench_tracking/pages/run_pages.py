"""What the runs of a scenario show in MLflow: entries' metrics and a request's files.

All of it is derived from the parts, and writing it again changes nothing.
"""

import hashlib
import io
import json
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.curves import Curve, curves_of
from capbench_tracking.boards.standings import OF_PLACE, Standing, standings
from capbench_tracking.boards.tables import leaderboard_table
from capbench_tracking.errors import Forbidden
from capbench_tracking.formats.data import plain_rows, write_table
from capbench_tracking.formats.leaderboard import convergence
from capbench_tracking.pages.descriptions import DESCRIPTION, text
from capbench_tracking.pages.pictures import TAG, drawings_of
from capbench_tracking.pages.report import PAGE, report_page
from capbench_tracking.records import Seeds, spans_of, spelled_seeds
from capbench_tracking.store.experiment import FINISHED, entry_params
from capbench_tracking.store.runs import Run

_CURVE_POINTS = 48  # MLflow takes over 0.1 ms a point, and its charts need no more
_JSON = "leaderboard.json"
_EMPTY_REPORT = "<!doctype html><title>capbench</title><p>Every row is forgotten.</p>"
_WHOSE = "Everyone's trials of this version are here. The metrics are from"


def _logged(curve: Curve, seeds: Seeds) -> dict[str, list[tuple[int, float]]]:
    """Its points under a key. Naming the seeds keeps curves over different seeds off one chart."""
    name = "value" if np.isnan(curve.regret[-1]) else "regret"
    which = f"seeds_{seeds[0]}-{seeds[-1]}"
    if len(spans_of(seeds)) > 1:
        which = f"{len(seeds)}_seeds_{hashlib.sha256(seeds.tobytes()).hexdigest()[:6]}"
    places = np.unique(np.linspace(0, len(curve.rounds) - 1, _CURVE_POINTS).round().astype(int))
    points = [(int(curve.rounds[place]), float(getattr(curve, name)[place])) for place in places]
    return {f"{name}_curve/{which}": points}


def metrics_of(standing: Standing) -> dict[str, Any]:
    """A row's figures as MLflow's metrics."""
    if standing.stats["place"] is None:
        return {}
    return standing.stats | standing.means


def publish_entries(board: Board) -> None:
    """Give each entry the figures that it has on this board."""
    for setting in board.settings:
        found = curves_of(setting)
        curves = {curve.row: _logged(curve, found.seeds) for curve in found.curves}
        for standing in standings(setting):
            row, stats = standing.row, standing.stats
            if row.entry is None:
                continue
            twins = [other for other in setting.rows if other.policy.version == row.policy.version]
            if any(twin.entry and twin.entry.inputs != row.entry.inputs for twin in twins):
                twins = [twin for twin in twins if twin.owner == board.request.owner] or twins[:1]
                if row not in twins:  # the run has the figures of only one set of inputs
                    continue
            names = [twin.title for twin in twins]
            tags = {"mlflow.runName": " = ".join(names)[:240], "setting": setting.setting.name}
            tags["note"] = stats["note"] or ""
            # All boards share this run, so it says whose figures it has, and has no place.
            metrics = {k: v for k, v in metrics_of(standing).items() if k not in OF_PLACE}
            if row.entry.run.tags.get(DESCRIPTION, _WHOSE).startswith(_WHOSE):
                whose = f"the board of {board.request.owner}, on {len(setting.seeds):,} seeds"
                tags[DESCRIPTION] = f"{_WHOSE} {text(whose)}."
            tags["seeds"], tags["convergence"] = spelled_seeds(setting.seeds), ""
            if metrics:
                metrics |= {f"theory.{bound.key}": bound.value for bound in setting.setting.bounds}
                tags["convergence"] = convergence(stats, setting.setting.horizon)
            params = entry_params(setting.setting, row.policy)
            row.entry.run.log(params=params, metrics=metrics, tags=tags, curves=curves.get(row))


def _leaderboard_files(board: Board) -> dict[str, bytes]:
    """Return the leaderboard as CSV, and as the JSON that MLflow shows as a table."""
    table = leaderboard_table([board]) if board.settings else pd.DataFrame()
    logged = {"columns": list(table.columns), "data": plain_rows(table) if len(table) else []}
    csv = io.BytesIO()
    if board.settings:
        write_table(table, "csv", csv)
    return {"leaderboard.csv": csv.getvalue(), _JSON: json.dumps(logged).encode()}


def _write_report(run: Run, board: Board, leaderboard: dict[str, bytes]) -> dict[str, bytes]:
    """Give a request's run the plots, the report and the leaderboard. Return the plots by name."""
    plots: dict[str, bytes] = {}
    report = _EMPTY_REPORT
    pictures_tag: object = {}
    if board.settings:
        drawings = drawings_of(board)
        pictures_tag = drawings.tag
        plots = {name: drawing.png for name, drawing in drawings.by_name.items()}
        pictures = {name: drawing.picture for name, drawing in drawings.by_name.items()}
        report = report_page([board], [pictures])
    files = {f"plots/{name}.png": png for name, png in plots.items()}
    for path in run.paths("plots"):
        if path not in files:
            with suppress(Forbidden):  # A server may let us write files, but not remove them.
                run.remove_files(path)
    # The leaderboard goes last, since `refresh_request` judges the rest by it.
    run.put({**files, PAGE: report.encode(), **leaderboard})
    run.log(tags={TAG: pictures_tag})
    return plots


def publish_request(run: Run, board: Board) -> dict[str, bytes]:
    """Add the leaderboard, the plots and the report to a request's run. Return the plots."""
    plots = _write_report(run, board, _leaderboard_files(board))
    run.log(tags={FINISHED: [{"path": _JSON, "type": "table"}]})
    return plots


def refresh_request(board: Board) -> None:
    """Write the report of a board's request again, if the board has changed since."""
    run = board.experiment.run_of(board.request)
    leaderboard = _leaderboard_files(board)
    if run.get(_JSON) != leaderboard[_JSON]:
        _write_report(run, board, leaderboard)
