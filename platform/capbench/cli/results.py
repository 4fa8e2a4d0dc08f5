"""`leaderboard`, `compare`, `export` and `forget`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import capbench
from capbench.cli.commands import command
from capbench.cli.flags import BoardFlags, RankingFlags, Stored, StoreFlags
from capbench.errors import InputError

if TYPE_CHECKING:
    from capbench import Results
    from capbench_tracking.formats.sheets import Sheet

Form = Annotated[Literal["table", "csv", "json", "markdown", "latex"], typer.Option("--format")]
_CAPTION = Option(None, metavar="LATEX", help="The caption of a LaTeX table, in place of ours.")


def _print(
    form: str, table: Any, sheets: "list[Sheet]", results: "Results", caption: str | None
) -> None:
    from capbench_tracking.boards.places import TOO_FEW_SEEDS
    from capbench_tracking.formats import data, latex, markdown, summaries, terminal

    if caption and (form != "latex" or len(sheets) > 1):
        raise InputError("--caption is for one table, as of --matrix, with --format latex")
    if form == "table":
        terminal.print_sheets(sheets)
    elif form == "markdown":
        print(markdown.as_markdown(sheets), end="")
    elif form == "latex":
        print(latex.as_latex(summaries.for_print(sheets, results._boards), caption), end="")
    else:
        data.write_table(table, "csv" if form == "csv" else "json", sys.stdout.buffer)
        if any(TOO_FEW_SEEDS in sheet.notes for sheet in sheets):
            print(TOO_FEW_SEEDS, file=sys.stderr)


@command
def leaderboard(
    flags: RankingFlags,
    scenario: Stored = None,
    form: Form = "table",
    caption: str | None = _CAPTION,
    overall: bool = Option(False, "--overall", help="Only the table across settings."),
    matrix: bool = Option(False, "--matrix", help="One table of policies × settings."),
) -> None:
    """Rank the stored results."""
    from capbench_tracking.boards.overall import overall as across
    from capbench_tracking.boards.places import TOO_FEW_SEEDS
    from capbench_tracking.boards.tables import matrix_table
    from capbench_tracking.formats.summaries import leaderboard_sheets, matrix_sheet, overall_sheet

    if overall and matrix:
        raise InputError("give --overall or --matrix, not both")
    results = capbench.load(scenario, **vars(flags))
    if matrix:
        _print(
            form, matrix_table(results._boards), [matrix_sheet(results._boards)], results, caption
        )
    elif overall:
        found = across(results._boards)
        _print(form, found.table, [overall_sheet(found)], results, caption)
        for note in found.notes if form in ("csv", "json") else ():
            if note != TOO_FEW_SEEDS:  # every table has said that
                print(note, file=sys.stderr)
    else:
        _print(form, results.leaderboard(), leaderboard_sheets(results._boards), results, caption)


@command
def compare(
    a: Annotated[str, Argument(metavar="A", help="A label.")],
    b: Annotated[str, Argument(metavar="B", help="Another label.")],
    flags: RankingFlags,
    scenario: Stored = None,
    form: Form = "table",
    caption: str | None = _CAPTION,
) -> None:
    """Compare two policies seed by seed, on each setting."""
    from capbench_tracking.formats.summaries import comparison_sheet

    flags.policies = flags.policies and [*flags.policies, a, b]
    results = capbench.load(scenario, **vars(flags))
    table = results.compare(a, b)
    _print(form, table, [comparison_sheet(table)], results, caption)


@command
def export(
    flags: BoardFlags,
    scenario: Stored = None,
    table: Literal["trials", "rounds", "arms"] = "trials",
    form: Literal["csv", "json", "parquet"] | None = Option(
        None, "--format", help="Default: the file's ending, else csv."
    ),
    output: Path | None = Option(None, "-o", "--output", metavar="FILE", help="Default: print it."),
) -> None:
    """Write the stored trials, rounds or arms as a table."""
    from capbench_tracking.formats.data import write_file, write_table

    form = form or (output.suffix.lower()[1:] if output else "") or "csv"  # type: ignore[assignment]
    if form not in ("csv", "json", "parquet"):
        raise InputError(f"cannot tell the format of {output}. Give --format csv, json or parquet")
    if output is None and form == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not text: give -o FILE")
    if output is not None and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"-o must name a file in a folder that exists, not {output}")
    rows = getattr(capbench.load(scenario, **vars(flags)), table)
    if output is None:
        write_table(rows, form, sys.stdout.buffer)
    else:
        write_file(rows, form, output)
        print(f"Wrote {len(rows):,} rows to {output}.", file=sys.stderr)


@command
def forget(
    flags: StoreFlags,
    labels: list[str] = Argument(metavar="LABEL_OR_GLOB...", help="Such as mine or 'orch(*'."),
    scenario: str | None = Option(
        None, metavar="NAME", help="A scenario or a suite. Default: all."
    ),
) -> None:
    """Take rows off your boards. No trial is deleted, and running a policy brings it back."""
    from capbench.api.results import stored_boards
    from capbench_tracking.boards import forgetting
    from capbench_tracking.boards.board import Selection
    from capbench_tracking.boards.overall import some
    from capbench_tracking.formats.sheets import printable
    from capbench_tracking.pages.board_pages import publish_for
    from capbench_tracking.store.location import Location, current_owner

    selection = Selection(owner=current_owner(), everything=True)  # earlier settings too
    store, boards = stored_boards(scenario, Location.of(**vars(flags)), selection)
    for board, names in forgetting.forget(boards, labels).items():
        print(printable(f"{board.request.scenario}: forgot {some(names)}"))
        publish_for(store, board.experiment, [selection.owner])
