"""An owner's leaderboard of a scenario, as an MLflow experiment of its own.

Its description has the table. Its plain list of runs has the same rows in order, and after them a
run for each setting of a sweep. So it needs no saved view, and shares no run with another board.
"""

import hashlib
import json
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from capbench_tracking.boards.board import OLD_CODE, Board, Selection, SettingBoard
from capbench_tracking.boards.old_code import Project
from capbench_tracking.boards.overall import overall
from capbench_tracking.boards.reading import read_board
from capbench_tracking.boards.standings import shortlist, standings
from capbench_tracking.errors import StoreError
from capbench_tracking.formats.leaderboard import setting_sheet
from capbench_tracking.formats.sheets import Sheet
from capbench_tracking.formats.summaries import scenario_sheet, unranked
from capbench_tracking.measures import REGRET
from capbench_tracking.pages.descriptions import (
    DESCRIPTION,
    LONGEST,
    description_route,
    fitted,
    link,
    run_route,
    runs_route,
    table,
    text,
)
from capbench_tracking.pages.run_pages import metrics_of, publish_entries, refresh_request
from capbench_tracking.store.backend import Deleted
from capbench_tracking.store.experiment import READY, Experiment, entry_params
from capbench_tracking.store.runs import KIND, MlflowExperiment, Run
from capbench_tracking.store.store import Store
from capbench_tracking.store.values import NewRun

_BATCH, _SETTING = "capbench.batch", "capbench.setting"
_MOST_RUNS = 40  # each is written anew when any figure changes
_TABLE_ROWS = (24, 20, 16, 12, 8, 4, 1)
_SETTING_LINKS = 12
# Around our part of a description, so that people's own words there are kept. They do not show.
_BEGIN, _END = "[Leaderboard]: # (capbench rewrites this)", "[Leaderboard]: # (up to here)"


@dataclass(frozen=True)
class _Row:
    name: str
    metrics: dict[str, Any]
    params: dict[str, Any]
    description: str


def _setting_rows(setting: SettingBoard, sheet: Sheet) -> list[_Row]:
    by_title = {standing.row.title: standing for standing in standings(setting)}
    rows = []
    for place, cells in enumerate(sheet.rows):
        standing = by_title[cells["policy"]]
        # The figure comes first, since the list cuts a name short.
        figures = f"{cells.get('mean') or cells.get('regret')} {setting.measure.title}"
        figures += f", converges at {cells['conv. time']}" if "conv. time" in cells else ""
        name = f"{cells.get('place')}. {cells['policy'][:120]}: {figures}"
        if standing.stats["note"]:
            name = f"{cells['policy'][:120]}: {standing.stats['note']}"
        said = [text(name if len(name) < 500 else name[:500] + "…")]
        if place in sheet.runs:
            said.append(link("Its trials, curves and source", run_route(*sheet.runs[place])))
        params = entry_params(setting.setting, standing.row.policy)
        rows.append(_Row(name, metrics_of(standing), params, "\n\n".join(said)))
    return rows


def _overall_rows(board: Board, sheet: Sheet) -> list[_Row]:
    records = {
        record.pop("policy") + (OLD_CODE if record.pop("outdated") else ""): record
        for record in overall([board]).table.to_dict("records")
    }
    for setting in board.settings[:100]:
        for standing in standings(setting):
            own = records.get(standing.row.title, {})
            mean = standing.measured.mean if standing.measured else standing.stats["regret"]
            own[f"{setting.measure.title} on {setting.setting.name.replace('=', ' ')}"] = mean
    troubles, rows = unranked([board]), []
    for cells in sheet.rows:
        title = cells["policy"]
        name = troubles.get(title, title)
        if "place" in cells:
            figures = f"{cells['mean place']} mean place"
            if board.settings[0].measure is REGRET:
                figures += f", {cells['regret ratio']} regret ratio"
            name = f"{cells['place']}. {title[:120]}: {figures}"
        rows.append(_Row(name, records.get(title, {}), {}, text(troubles.get(title, name))))
    return rows


def _write_rows(page: MlflowExperiment, rows: list[_Row]) -> None:
    """MLflow lists runs by falling start time, and can change neither that nor drop a metric.

    So a changed board gets a new batch of runs. Of writers at once, the last one's batch stays.
    """

    def stored() -> list[Run]:
        return page.runs({KIND: "row"})

    content = json.dumps([vars(row) for row in rows], sort_keys=True)
    digest, before = hashlib.sha256(content.encode()).hexdigest()[:16], stored()
    if [run.tags.get(READY) for run in before] == [digest] * len(rows):
        return
    started = max([int(time.time() * 1000), *(run.started + len(rows) + 1 for run in before)])
    tags = {KIND: "row", _BATCH: f"{started:015}-{uuid.uuid4().hex[:6]}"}
    page.add_runs(
        [
            NewRun(
                row.name,
                tags={**tags, DESCRIPTION: row.description},
                last={READY: digest},
                params=row.params,
                metrics=row.metrics,
                status="FINISHED" if row.metrics else "FAILED",
                started=started - place,
            )
            for place, row in enumerate(rows)
        ]
    )
    now = stored()
    newest = max((run.tags[_BATCH] for run in now), default="") if rows else ""
    for run in now:
        if run.tags[_BATCH] != newest:
            run.delete()


def _write_settings(page: MlflowExperiment, board: Board) -> dict[str, Run]:
    """A run for each setting of a sweep, with its table as the description. Gives them by name."""
    shown = board.settings if len(board.settings) > 1 else []
    keys = [f"{place} {setting.setting.id}" for place, setting in enumerate(shown)]
    runs: dict[str, Run] = {}
    for run in page.runs({KIND: "setting"}):
        if run.tags[_SETTING] not in keys or runs.setdefault(run.tags[_SETTING], run).id != run.id:
            run.delete()
    lists = {size: shortlist([board], size) for size in _TABLE_ROWS} if shown else {}
    for place, (key, setting) in enumerate(zip(keys, shown, strict=True)):
        name = setting.setting.name
        if key not in runs:  # begun before any row, so that it is listed after them
            tags, started = {KIND: "setting", _SETTING: key}, page.created - 1000 - place
            (runs[key],) = page.add_runs([NewRun(name, tags, started=started)])
        written = fitted(lambda n, s=setting: table(setting_sheet(s, lists[n])), _TABLE_ROWS)  # type: ignore[misc]
        runs[key].log(tags={DESCRIPTION: written, "mlflow.runName": name[:240]})
        runs[key].finish()
    return {setting.setting.name: runs[key] for key, setting in zip(keys, shown, strict=True)}


def _describe(experiment: MlflowExperiment, board: Board, links: list[str]) -> None:
    before, _, rest = experiment.tags.get(DESCRIPTION, "").partition(_BEGIN)
    own = "\n\n".join(filter(None, (before.strip(), rest.partition(_END)[2].strip())))
    head, tail = f"{_BEGIN}\n\n", f"\n\n{_END}\n\n{own}".rstrip()
    request = board.request
    when = f"Requested by {request.owner}, {request.provenance.get('requested', '')}."
    if len(board.settings) == 1:
        when += " ± gives the 95% interval."

    def write(size: int) -> str:
        if not board.settings:
            return "Every row is forgotten."
        return table(scenario_sheet(board, shortlist([board], size)), [text(when), *links])

    if ours := fitted(write, _TABLE_ROWS, LONGEST - len(head + tail)):
        experiment.tag(DESCRIPTION, head + ours + tail)


def _report_link(board: Board) -> str:
    request = board.experiment.run_of(board.request)
    route = run_route(request.experiment, request.id)
    return link("Report and figures", f"{route}/artifacts/report.html")


def _rows_of(board: Board) -> list[_Row]:
    if not board.settings:
        return []
    sheet = scenario_sheet(board, shortlist([board], _MOST_RUNS))
    if len(board.settings) > 1:
        return _overall_rows(board, sheet)
    return _setting_rows(board.settings[0], sheet)


def _list_link(page: MlflowExperiment, board: Board) -> str:
    words = "Compare the rows"
    if len(board.settings) > 1:
        words += ", or see any setting"
    return link(words, runs_route(page.id))


def _write_page(page: MlflowExperiment, board: Board) -> None:
    _write_rows(page, _rows_of(board))
    settings = list(_write_settings(page, board).items())[:_SETTING_LINKS]
    lines = [f"{_list_link(page, board)} · {_report_link(board)}"]
    if settings:
        links = [link(name[:60], run_route(page.id, run.id)) for name, run in settings]
        lines.insert(0, " · ".join(links))
    _describe(page, board, lines)


def publish_board(store: Store, board: Board, *, is_newest: bool = True) -> None:
    """Write a board's experiment. The newest board also stands in the scenario's description."""
    scenario = board.request.scenario
    pages = store.board_pages_of(scenario, board.request.owner)
    for page in pages:
        with suppress(Deleted):  # A page holds no results, so anyone may delete it at any time.
            _write_page(page, board)
    if not is_newest:
        return
    by_owner = list(store.board_pages(scenario).items())[-_SETTING_LINKS:]
    owners = " · ".join(link(owner[:40], description_route(page.id)) for owner, page in by_owner)
    lines = [f"The board of: {owners}", f"{_list_link(pages[-1], board)} · {_report_link(board)}"]
    # They are read again, since someone may have edited a description during a long run.
    for page in store.scenario_pages(scenario):
        _describe(page, board, lines)


def publish_for(store: Store, experiment: Experiment, owners: Iterable[str] | None = None) -> None:
    """Write some owners' boards again, with the reports that they link to.

    By default it writes those of all who have run the scenario.
    """
    newest_first = [request.owner for request in experiment.requests()]
    project = Project(store)
    for owner in dict.fromkeys(newest_first if owners is None else owners):
        if owner not in newest_first:
            continue
        board = read_board(project, experiment, Selection(owner=owner))
        if board is not None:
            publish_board(store, board, is_newest=owner == newest_first[0])
            refresh_request(board)


def refresh_all(store: Store, experiment: Experiment, viewer: str) -> None:
    """Write every owner's board, and give the entries the figures of the viewer's."""
    # Where there are logins, a board that we made for another would be closed to them.
    publish_for(store, experiment, [viewer] if experiment.connection.has_login else None)
    if board := read_board(Project(store), experiment, Selection(owner=viewer)):
        publish_entries(board)


def refresh(store: Store, boards: Sequence[Board], warn: Callable[[str], None]) -> dict[str, str]:
    """Bring MLflow's pages up to date. Gives each board's route, by scenario."""
    routes = {}
    for board in boards:
        scenario = board.request.scenario
        try:
            refresh_all(store, board.experiment, board.selection.owner)
        except StoreError as error:  # one who may only read can still browse
            warn(f"MLflow's pages of {scenario} may be out of date: {error}")
        page = store.board_pages(scenario).get(board.request.owner, board.experiment)
        routes[scenario] = description_route(page.id)
    return routes
