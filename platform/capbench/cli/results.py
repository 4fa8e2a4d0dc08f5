"""`leaderboard`, `compare`, `export`, `report` and `forget`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import capbench
from capbench.cli import flags
from capbench.errors import InputError

if TYPE_CHECKING:
    from capbench_tracking.formats.sheets import Sheet

Form = Annotated[Literal["table", "csv", "json", "markdown", "latex"], typer.Option("--format")]


def _load(context: typer.Context, *more: str) -> "capbench.Results":
    """The results that a command's flags select."""
    given = context.params
    return capbench.load(
        given["scenario"],
        policies=[*given["policy"], *more] if given.get("policy") else (),
        seeds=given.get("seeds"),
        all=given.get("everything", False),
        latest=given.get("latest", False),
        metric=given.get("metric", "regret"),
        tracking_uri=given["tracking_uri"],
        project=given["project"],
    )


def _print(form: str, table: Any, sheets: "list[Sheet]") -> None:
    from capbench_tracking.boards.places import TOO_FEW_SEEDS
    from capbench_tracking.formats import data, markup, terminal

    if form == "table":
        terminal.print_sheets(sheets)
    elif form in ("markdown", "latex"):
        print((markup.as_latex if form == "latex" else markup.as_markdown)(sheets), end="")
    else:
        data.write_table(table, "csv" if form == "csv" else "json", sys.stdout.buffer)
        if any(TOO_FEW_SEEDS in sheet.notes for sheet in sheets):
            print(TOO_FEW_SEEDS, file=sys.stderr)


def leaderboard(
    context: typer.Context,
    scenario: flags.Stored = None,
    form: Form = "table",
    overall: Annotated[
        bool, typer.Option("--overall", help="Only the table across settings.")
    ] = False,
    matrix: Annotated[
        bool, typer.Option("--matrix", help="One table of policies × settings, for a paper.")
    ] = False,
    policy: flags.Labels = None,
    seeds: flags.Seeds = None,
    everything: flags.All = False,
    latest: flags.Latest = False,
    metric: flags.Metric = "regret",
    tracking_uri: flags.TrackingUri = None,
    project: flags.Project = None,
) -> None:
    """Rank the stored results."""
    from capbench_tracking.boards.overall import overall as across
    from capbench_tracking.boards.places import TOO_FEW_SEEDS
    from capbench_tracking.boards.tables import matrix_table
    from capbench_tracking.formats.summaries import leaderboard_sheets, matrix_sheet, overall_sheet

    if overall and matrix:
        raise InputError("give --overall or --matrix, not both")
    results = _load(context)
    if matrix:
        _print(form, matrix_table(results._boards), [matrix_sheet(results._boards)])
    elif overall:
        found = across(results._boards)
        _print(form, found.table, [overall_sheet(found)])
        for note in found.notes if form in ("csv", "json") else ():
            if note != TOO_FEW_SEEDS:  # every table has said that
                print(note, file=sys.stderr)
    else:
        _print(form, results.leaderboard(), leaderboard_sheets(results._boards))


def compare(
    context: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help="A label.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another label.")],
    scenario: flags.Stored = None,
    form: Form = "table",
    policy: flags.Labels = None,
    seeds: flags.Seeds = None,
    everything: flags.All = False,
    latest: flags.Latest = False,
    metric: flags.Metric = "regret",
    tracking_uri: flags.TrackingUri = None,
    project: flags.Project = None,
) -> None:
    """Compare two policies seed by seed, on each setting."""
    from capbench_tracking.formats.summaries import comparison_sheet

    table = _load(context, a, b).compare(a, b)
    _print(form, table, [comparison_sheet(table)])


def export(
    context: typer.Context,
    scenario: flags.Stored = None,
    table: Annotated[Literal["trials", "rounds", "arms"], typer.Option()] = "trials",
    form: Annotated[
        Literal["csv", "json", "parquet"] | None,
        typer.Option("--format", help="Default: the file's ending, else csv."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Default: print it.")
    ] = None,
    policy: flags.Labels = None,
    seeds: flags.Seeds = None,
    everything: flags.All = False,
    latest: flags.Latest = False,
    tracking_uri: flags.TrackingUri = None,
    project: flags.Project = None,
) -> None:
    """Write the stored trials, rounds or arms as a table."""
    from capbench_tracking.formats.data import DataFormat, write_file, write_table

    endings: dict[str, DataFormat] = {
        "": "csv",
        ".csv": "csv",
        ".json": "json",
        ".parquet": "parquet",
    }
    form = form or endings.get(output.suffix.lower() if output else "")
    if form is None:
        raise InputError(f"cannot tell the format of {output}. Give --format csv, json or parquet")
    if output is None and form == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not text: give -o FILE")
    if output is not None and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"-o must name a file in a folder that exists, not {output}")
    rows = getattr(_load(context), table)
    if output is None:
        write_table(rows, form, sys.stdout.buffer)
    else:
        write_file(rows, form, output)
        print(f"Wrote {len(rows):,} rows to {output}.", file=sys.stderr)


def report(
    context: typer.Context,
    scenario: flags.Stored = None,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FOLDER")] = Path("report"),
    policy: flags.Labels = None,
    seeds: flags.Seeds = None,
    everything: flags.All = False,
    latest: flags.Latest = False,
    metric: flags.Metric = "regret",
    tracking_uri: flags.TrackingUri = None,
    project: flags.Project = None,
) -> None:
    """Write one HTML page, with its figures and all that reproduces it."""
    from capbench.runs.sharing import report_folder
    from capbench_tracking.formats.cells import printable
    from capbench_tracking.formats.report import PAGE

    if output.is_file():
        raise InputError(f"-o must name a folder, and {output} is a file")
    packed, lacking = report_folder.write(_load(context)._boards, output)
    lines = ["Packed, for anyone who gets the report:"]
    lines += [f"  {name} ({size:,} bytes)" for name, size in packed.items()]
    lines += [f"warning: {sentence}" for sentence in lacking]
    print(printable("\n".join(lines)), file=sys.stderr)
    print(output / PAGE)


def forget(
    labels: Annotated[
        list[str], typer.Argument(metavar="LABEL_OR_GLOB...", help="Such as mine or 'orch(*'.")
    ],
    scenario: Annotated[
        str | None, typer.Option(metavar="NAME", help="A scenario or a suite. Default: all.")
    ] = None,
    tracking_uri: flags.TrackingUri = None,
    project: flags.Project = None,
) -> None:
    """Take rows off your boards. No trial is deleted, and running a policy brings it back."""
    from capbench.api.results import stored_boards
    from capbench_tracking.boards import forgetting
    from capbench_tracking.boards.board import Selection
    from capbench_tracking.boards.overall import some
    from capbench_tracking.formats.cells import printable
    from capbench_tracking.pages.board_pages import publish_for
    from capbench_tracking.store.location import Location, current_owner

    selection = Selection(owner=current_owner(), everything=True)  # earlier settings too
    store, boards = stored_boards(scenario, Location.of(tracking_uri, project), selection)
    for board, names in forgetting.forget(boards, labels).items():
        print(printable(f"{board.request.scenario}: forgot {some(names)}"))
        publish_for(store, board.experiment, [selection.owner])
