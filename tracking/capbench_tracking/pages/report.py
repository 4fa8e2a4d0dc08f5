"""The report, one HTML page that needs nothing else, and the front page, made the same way."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2
import yaml
from markupsafe import escape

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.overall import overall
from capbench_tracking.boards.standings import standings
from capbench_tracking.formats.leaderboard import setting_sheet
from capbench_tracking.formats.print_names import row_names
from capbench_tracking.formats.sheets import Sheet, number, parameter_list, printable
from capbench_tracking.formats.summaries import overall_sheet, scenario_sheet
from capbench_tracking.measures import HEADED
from capbench_tracking.pages.descriptions import run_route
from capbench_tracking.pages.reproducing import commands_for, limits_of_commands
from capbench_tracking.plots.names import caption, file_name
from capbench_tracking.records import SettingRecord

if TYPE_CHECKING:  # `plots` must be the first to import Matplotlib
    from matplotlib.figure import Figure


PAGE = "report.html"
_PIXELS = 110  # to an inch of a figure, on the page


@dataclass(frozen=True)
class Picture:
    """A figure on a page. `source` and `pdf` are addresses, and `size` is in pixels."""

    source: str
    size: tuple[int, int]
    pdf: str = ""

    @classmethod
    def of(cls, figure: "Figure", source: bytes | str, pdf: str = "") -> "Picture":
        """A `source` that is the PNG itself goes into the page."""
        if isinstance(source, bytes):
            source = embedded(source)
        width, height = figure.get_size_inches() * _PIXELS
        return cls(source, (round(width), round(height)), pdf)


def embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


Pictures = Mapping[str, Picture]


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


def _written(setting: SettingRecord) -> str:
    """As a scenario gives it."""
    world = {"instance": dict(setting.instance)}
    if setting.environment:
        world = {"environment": {key: setting.environment[key] for key in ("name", "params")}}
    elif curves := setting.instance.get("curves"):  # JSON has made text of their plays
        points = {name: {int(a): mean for a, mean in own.items()} for name, own in curves.items()}
        world["instance"]["curves"] = points
    data = {"horizon": setting.horizon, **world}
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _policies(board: Board) -> Sheet:
    names = row_names([board])
    rows = [
        {
            "policy": row.title,
            **({"in figures": names.get(row.title, row.title)} if names else {}),
            "what it is": row.policy.summary or row.policy.name,
            "parameters": parameter_list(
                {key: value for key, value in row.policy.params.items() if value is not None}
            ),
            "owner": row.owner,
            "version": row.policy.version,
        }
        for row in {(row.title, row.policy.version): row for row in board.rows}.values()
    ]
    return Sheet("Policies", list(rows[0]), rows, text_columns=list(rows[0]))


def _tuning(board: Board) -> Sheet | None:
    """Who was tuned, over what and with what budget, if anyone was."""
    tuned = {row.title: row.policy.item.get("tuned") for row in board.rows}
    rows = [
        {
            "policy": title,
            "over": yaml.safe_dump(how.get("over"), default_flow_style=True, width=10**6).strip(),
            "candidates": str(how.get("budget")),
            "tuning seeds": str(how.get("seeds")),
        }
        for title, how in tuned.items()
        if how and "from" not in how
    ]
    others = [title for title, how in tuned.items() if not how]
    notes = [f"Not tuned by capbench: {', '.join(others)}."] if others else []
    starts = {title: how["from"] for title, how in tuned.items() if how and "from" in how}
    notes += [f"{title} starts from the values of {base}." for title, base in starts.items()]
    return Sheet("Tuning", list(rows[0]), rows, notes, ["policy", "over"]) if rows else None


def _section(board: Board, pictures: Pictures) -> dict[str, Any]:
    return {
        "id": f"s-{file_name(board.request.scenario)}",
        "request": board.request,
        "overall": scenario_sheet(board) if len(board.settings) > 1 else None,
        "settings": [(s.setting, setting_sheet(s), _written(s.setting)) for s in board.settings],
        "pictures": pictures,
        "policies": _policies(board),
        "tuning": _tuning(board),
        "failures": _failures(board),
        "commands": commands_for(board),
        "limits": limits_of_commands(board),
    }


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, ".")
    found = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    found.filters["number"] = number
    found.globals.update(
        caption=caption,
        run_route=run_route,
        mlflow="",
        sortable=False,
        bundle=False,
        anonymous=False,
    )
    return found


def tables_html(sheets: Sequence[Sheet]) -> str:
    """Sheets as a part of a page, for a notebook."""
    text = '{% from "table.html.jinja" import table with context %}'
    text += "{% for sheet in sheets %}<p><b>{{ sheet.title }}</b></p>{{ table(sheet) }}{% endfor %}"
    return _templates().from_string(text).render(sheets=sheets)


def _page(boards: Sequence[Board], **values: Any) -> str:
    style, script = (
        resources.files(__package__).joinpath(f"report.{ending}").read_text("utf-8")
        for ending in ("css", "js")
    )
    settings = [setting for board in boards for setting in board.settings]
    ranked_by = {f"Ranked by {s.measure.caption}: {s.measure.direction}." for s in settings}
    stats = [standing.stats for setting in settings for standing in standings(setting)]
    return (
        _templates()
        .get_template("report.html.jinja")
        .render(
            sortable=True,
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            ranked_by=ranked_by.pop() if len(ranked_by) == 1 else "",  # else each table says
            measures=[m for m in HEADED if any(row[m.column] is not None for row in stats)],
            metrics={metric.column: metric for s in settings for metric in s.metrics}.values(),
            **values,
        )
    )


def report_page(
    boards: Sequence[Board],
    pictures: Sequence[Pictures],
    profile: Pictures | None = None,
    **more: Any,
) -> str:
    """The report on some boards, given each one's figures and those of all together.

    It is for other people, so it shows none of the folders above the user's files.
    """
    names = [board.request.scenario for board in boards]
    suites = {name.rpartition("/")[0] for name in names}
    page = _page(
        boards,
        title=names[0] if len(names) == 1 else (len(suites) == 1 and suites.pop()) or "Results",
        overall=overall_sheet(overall(boards)) if len(boards) > 1 else None,
        profile=profile or {},
        sections=[_section(*pair) for pair in zip(boards, pictures, strict=True)],
        warnings=[],
        **more,
    )
    return without_folders(page, boards)


def front_page(
    boards: Mapping[Board, tuple[Pictures, str]], mlflow: str, warnings: Sequence[str]
) -> str:
    """The page of a store. Each board has its figures and its route in MLflow, at `mlflow`."""
    sections = [_section(board, own) | {"page": page} for board, (own, page) in boards.items()]
    values = {"sections": sections, "mlflow": mlflow, "warnings": warnings}
    return _page(list(boards), title="Leaderboards", overall=None, **values)


def write_report(
    boards: Sequence[Board], folder: Path, lacking: Sequence[str], anonymous: bool
) -> None:
    """Write `report.html`, and beside it each figure as PDF and PNG.

    `lacking` says what the folder that reproduces it lacks.
    """
    from capbench_tracking.plots.figures import figures_of, profile_of
    from capbench_tracking.plots.rendering import rendered

    def saved(prefix: str, figures: Mapping[str, "Figure"]) -> Pictures:
        pictures = {}
        for name, figure in figures.items():
            (folder / f"{prefix}{name}.png").write_bytes(png := rendered(figure, "png"))
            (folder / f"{prefix}{name}.pdf").write_bytes(rendered(figure, "pdf"))
            pictures[name] = Picture.of(figure, png, quote(f"{prefix}{name}.pdf"))
        return pictures

    folder.mkdir(parents=True, exist_ok=True)
    pictures = [saved(f"{file_name(b.request.scenario)}-", figures_of(b, boards)) for b in boards]
    profile = saved("", profile_of(boards)) if len(boards) > 1 else {}
    page = report_page(boards, pictures, profile, bundle=True, lacking=lacking, anonymous=anonymous)
    (folder / PAGE).write_text(page, "utf-8")


_FRAME = re.compile(r"(?<=File &#34;)/(?:(?!&#34;).)*/")  # a traceback's, as HTML has it


def paths_in(boards: Sequence[Board]) -> Iterator[str]:
    """The files that their requests name."""
    for board in boards:
        for request in (board.request, *(row.request for row in board.rows)):
            yield from (request.provenance.get("scenario", ""), *request.files)
            yield from (setting.environment.get("name", "") for setting in request.settings)
            yield from (
                path for policy in request.policies for path in (policy.name, *policy.files)
            )


def without_folders(page: str, boards: Sequence[Board]) -> str:
    """Paths in the current folder become relative. Any other keeps only its last part."""
    folders = {Path(path).parent for path in set(paths_in(boards)) if path.startswith("/")}
    longest_first = sorted([*folders, Path.home()], key=lambda folder: -len(str(folder)))
    for folder, short in [(Path.cwd(), ""), *((folder, "…/") for folder in longest_first)]:
        if folder != folder.parent:
            # Not in the middle of a word, an address or a picture's data.
            shown = re.escape(escape(f"{folder}/"))
            page = re.sub(rf"{shown}(?<![\w+/.…]{shown})", short, page)
    return _FRAME.sub("…/", page)
