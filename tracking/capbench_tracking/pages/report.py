"""The report, one HTML page that needs nothing else, and the front page, made the same way."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import jinja2

from capbench_tracking.boards.board import Board, settings_of
from capbench_tracking.boards.overall import overall
from capbench_tracking.boards.standings import standings
from capbench_tracking.formats.numbers import number
from capbench_tracking.formats.sheets import Sheet
from capbench_tracking.formats.summaries import overall_sheet
from capbench_tracking.measures import HEADED, Measure
from capbench_tracking.pages.descriptions import run_route
from capbench_tracking.pages.folders import without_folders
from capbench_tracking.pages.sections import Picture, Pictures, Section, Size, embedded, section_of
from capbench_tracking.plots.names import caption, file_name

if TYPE_CHECKING:  # `plots` must be the first to import Matplotlib
    from matplotlib.figure import Figure

PAGE = "report.html"


def tables_html(sheets: Sequence[Sheet]) -> str:
    """Return some sheets as a part of a page, for a notebook."""
    text = '{% from "table.html.jinja" import table with context %}'
    text += "{% for sheet in sheets %}<p><b>{{ sheet.title }}</b></p>{{ table(sheet) }}{% endfor %}"
    return _templates().from_string(text).render(sheets=sheets)


def report_page(
    boards: Sequence[Board],
    pictures: Sequence[Pictures],
    profile: Pictures | None = None,
    *,
    bundle_lacks: Sequence[str] | None = None,
    anonymous: bool = False,
) -> str:
    """Return the report on some boards, given each one's figures and those of all together.

    It is for other people, so it shows none of the folders above the user's files. If a folder
    that reproduces it lies beside it, `bundle_lacks` says what that folder lacks.
    """
    page = _page(
        boards,
        title=_title(boards),
        overall=overall_sheet(overall(boards)) if len(boards) > 1 else None,
        profile=profile or {},
        sections=list(map(section_of, boards, pictures)),
        warnings=[],
        bundle=bundle_lacks is not None,
        lacking=bundle_lacks,
        anonymous=anonymous,
    )
    return without_folders(page, boards)


def _title(boards: Sequence[Board]) -> str:
    """Return the name of the one scenario, or else of the one suite that has them all."""
    names = [board.request.scenario for board in boards]
    if len(names) == 1:
        return names[0]
    suites = {name.rpartition("/")[0] for name in names}
    if len(suites) == 1 and "" not in suites:
        return suites.pop()
    return "Results"


def front_page(sections: Mapping[Board, Section], mlflow: str, warnings: Sequence[str]) -> str:
    """Return the page of a store, whose own pages are at the address `mlflow`."""
    return _page(
        list(sections),
        title="Leaderboards",
        overall=None,
        sections=list(sections.values()),
        mlflow=mlflow,
        warnings=warnings,
    )


def write_report(
    boards: Sequence[Board], folder: Path, lacking: Sequence[str], anonymous: bool
) -> None:
    """Write `report.html`, and beside it each figure as PDF and PNG.

    `lacking` says what the folder that reproduces it lacks.
    """
    from capbench_tracking.plots.figures import figures_of, profile_of

    folder.mkdir(parents=True, exist_ok=True)
    pictures = []
    for board in boards:
        prefix = f"{file_name(board.request.scenario)}-"
        pictures.append(_save_figures(figures_of(board, boards), folder, prefix))
    profile = _save_figures(profile_of(boards), folder, "") if len(boards) > 1 else {}
    page = report_page(boards, pictures, profile, bundle_lacks=lacking, anonymous=anonymous)
    (folder / PAGE).write_text(page, "utf-8")


def _save_figures(figures: Mapping[str, "Figure"], folder: Path, prefix: str) -> Pictures:
    from capbench_tracking.plots.rendering import rendered

    pictures = {}
    for name, figure in figures.items():
        stem = prefix + name
        png = rendered(figure, "png")
        (folder / f"{stem}.png").write_bytes(png)
        (folder / f"{stem}.pdf").write_bytes(rendered(figure, "pdf"))
        pictures[name] = Picture(embedded(png), Size.of(figure), pdf=quote(f"{stem}.pdf"))
    return pictures


def _page(boards: Sequence[Board], **values: object) -> str:
    """Fill in the template with some `values`, and with what both kinds of page have."""
    files = resources.files(__package__)
    script = files.joinpath("report.js").read_text("utf-8")
    settings = settings_of(boards)
    rankings = {
        f"Ranked by {setting.measure.caption}: {setting.measure.direction}." for setting in settings
    }
    metrics = {metric.column: metric for setting in settings for metric in setting.metrics}
    template = _templates().get_template("report.html.jinja")
    return template.render(
        sortable=True,
        style=files.joinpath("report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        ranked_by=rankings.pop() if len(rankings) == 1 else "",  # Otherwise each table says.
        measures=[measure for measure in HEADED if _is_shown(measure, boards)],
        metrics=metrics.values(),
        **values,
    )


def _is_shown(measure: Measure, boards: Sequence[Board]) -> bool:
    """Return whether any row has a figure for a measure, so that the page must explain it."""
    for setting in settings_of(boards):
        for standing in standings(setting):
            if standing.summaries.get(measure.column) is not None:
                return True
    return False


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["number"] = number
    environment.globals.update(
        caption=caption,
        run_route=run_route,
        mlflow="",
        sortable=False,
        bundle=False,
        anonymous=False,
    )
    return environment
