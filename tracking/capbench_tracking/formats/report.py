"""The report: one HTML page that needs nothing else."""

import base64
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.overall import overall
from capbench_tracking.boards.standings import standings
from capbench_tracking.formats.sheets import number, overall_sheet, printable, setting_sheet
from capbench_tracking.plots.figures import figures_of, file_name, rendered


def _failures(board: Board) -> list[dict[str, Any]]:
    """For each entry, its first failed trial and how many there are."""
    return [
        {
            "where": f"{row.title} on {s.setting.name}",
            "count": len(errors),
            "error": printable(errors[0]),
        }
        for s in board.settings
        for row in s.rows
        if (errors := row.failures["error"].tolist())
    ]


def _section(board: Board, pictures: Mapping[str, bytes]) -> dict[str, Any]:
    rows = {(row.title, row.policy.version): row for s in board.settings for row in s.rows}
    return {
        "request": board.request,
        "settings": [(setting.setting, setting_sheet(setting)) for setting in board.settings],
        "pictures": {name: base64.b64encode(png).decode() for name, png in pictures.items()},
        "rows": list(rows.values()),
        "failures": _failures(board),
    }


def report_page(boards: Sequence[Board], pictures: Sequence[Mapping[str, bytes]]) -> str:
    """The page for some boards, given each one's figures as PNG."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["number"] = number
    template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    names = [board.request.scenario for board in boards]
    suites = {name.rpartition("/")[0] for name in names}
    several = sum(len(board.settings) for board in boards) > 1
    settings = [setting for board in boards for setting in board.settings]
    measure = settings[0].measure
    return environment.from_string(template).render(
        title=names[0] if len(names) == 1 else (len(suites) == 1 and suites.pop()) or "Results",
        ranked_by=f"Ranked by {measure.title}: {measure.direction}.",
        recovery=any(s.figures.recovery_time is not None for b in settings for s in standings(b)),
        metrics={metric.column: metric for s in settings for metric in s.metrics}.values(),
        overall=overall_sheet(overall(boards)) if several else None,
        sections=[_section(*pair) for pair in zip(boards, pictures, strict=True)],
    )


def write_report(boards: Sequence[Board], folder: Path) -> Path:
    """Write `report.html`, and beside it each figure as PDF and PNG."""
    folder.mkdir(parents=True, exist_ok=True)
    pictures: list[dict[str, bytes]] = []
    for board in boards:
        pictures.append({})
        for name, figure in figures_of(board).items():
            stem = f"{file_name(board.request.scenario)}-{name}"
            pictures[-1][name] = rendered(figure, "png")
            (folder / f"{stem}.png").write_bytes(pictures[-1][name])
            (folder / f"{stem}.pdf").write_bytes(rendered(figure, "pdf"))
    page = folder / "report.html"
    page.write_text(report_page(boards, pictures), "utf-8")
    return page
