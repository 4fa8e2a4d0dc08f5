"""The commands that take scenarios: `run`, `tune`, `validate` and `scenarios`."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from typer import Argument, Option

from capbench.cli.commands import command
from capbench.cli.flags import METRIC, PIP, RunFlags, Scenarios
from capbench.errors import InputError
from capbench_tracking.errors import check_known

if TYPE_CHECKING:
    from capbench.runs.runner import Finished
    from capbench_tracking.boards.board import Board
    from capbench_tracking.store.location import Location


@command
def run(
    scenarios: Scenarios,
    flags: RunFlags,
    address: str | None = Option(
        None, metavar="RAY_ADDRESS", help="Default: RAY_ADDRESS, else an embedded Ray."
    ),
    debug: bool = Option(False, "--debug", help="Play here, store nothing, and open pdb on error."),
) -> None:
    """Run scenarios and print their leaderboards."""
    from capbench.api.arguments import RunArguments, prepare_run
    from capbench.api.running import execute

    arguments = RunArguments(**vars(flags), address=address, debug=debug)
    loaded, options = prepare_run(scenarios, arguments)
    if debug:
        from capbench.runs import debugging

        raise typer.Exit(0 if debugging.debug(loaded) else 1)
    finished = execute(loaded, options, print_boards)
    _print_links_and_exit(finished, options.location)


@command
def tune(
    flags: RunFlags,
    scenario: str = Argument(metavar="SCENARIO", help="A file or a bundled name."),
    output: Path = Option(..., "-o", "--output", metavar="FILE", help="For the tuned scenario."),
    budget: int = Option(40, metavar="N", help="Candidates for each policy."),
    tuning_seeds: str = Option("20", metavar="S", help="As --seeds, but not the scenario's own."),
    address: str | None = Option(
        None, metavar="A", help="A cluster: HOST:PORT, or its dashboard's URL for a job."
    ),
    pip: list[str] | None = PIP,
    metric: str | None = METRIC,
    per_setting: bool = Option(False, "--per-setting", help="Search on each setting apart."),
) -> None:
    """Search each policy's parameters, and run the scenario with the winners."""
    from capbench.api.arguments import RunArguments, prepare_run
    from capbench.jobs.dashboard import Dashboard
    from capbench.jobs.submission import WINNERS, submission_of
    from capbench.runs.plan import plans_of
    from capbench.tuning import tuner
    from capbench.tuning.search_options import SearchArguments, search_options_of
    from capbench.tuning.summary import winners_sheet
    from capbench.tuning.tuned_scenario import with_winners, write_tuned
    from capbench.tuning.winners import Winners, winners_from_json
    from capbench_tracking.formats.terminal import print_sheets

    is_job = (address or "").startswith(("http://", "https://"))
    if pip and not is_job:
        raise InputError("--pip is for a job: give the dashboard's URL as --address")
    arguments = RunArguments(**vars(flags), address=None if is_job else address)
    loaded, options = prepare_run(scenario, arguments)
    search_arguments = SearchArguments(
        budget=budget, seeds=tuning_seeds, output=output, metric=metric, per_setting=per_setting
    )
    search = search_options_of(loaded, search_arguments)

    def announce(winners: Winners) -> None:
        write_tuned(with_winners(loaded[0], search, winners), output)
        print_sheets([winners_sheet(search, winners)])
        print(f"Wrote {output}.\n", flush=True)

    def print_job_log(log: str) -> None:
        """Print a job's log, in which one line carries the winners as JSON."""
        for line in log.splitlines(keepends=True):
            if line.startswith(WINNERS):
                announce(winners_from_json(line.removeprefix(WINNERS)))
            else:
                print(line, end="", flush=True)

    if is_job:
        submission = submission_of(loaded, options, flags.tracking_uri, search)
        cluster = Dashboard(address)
        job = cluster.submit(submission, pip)
        raise typer.Exit(cluster.follow(job, print_job_log))
    (plan,) = plans_of(loaded, options)
    finished = tuner.tune(plan, options, search, announce, print_boards)
    _print_links_and_exit(finished, options.location)


def print_boards(boards: "list[Board]") -> None:
    from capbench_tracking.formats.summaries import end_of_run
    from capbench_tracking.formats.terminal import print_sheets

    print_sheets(end_of_run(boards))
    print(flush=True)


def _print_links_and_exit(finished: "Finished", location: "Location") -> None:
    from capbench.runs.commands import from_here, store_flags

    for plot in finished.plots:
        print(f"Plot: {from_here(str(plot))}")
    if finished.boards:
        print(f"Browse: capbench ui{store_flags(location)}")
    raise typer.Exit(1 if finished.failed else 0)


@command
def validate(scenarios: Scenarios) -> None:
    """Check scenarios without running them."""
    from capbench.parsing.notation import counted
    from capbench.scenario.catalog import find_files
    from capbench.scenario.loading import Overrides, load_file

    paths = []
    for given in scenarios:
        paths += find_files(given)
    status = 0
    for path in paths:
        try:
            scenario = load_file(path, Overrides())
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 2
            continue
        sizes = [
            counted(len(scenario.settings), "setting"),
            counted(len(scenario.policies), "policy", "policies"),
            counted(len(scenario.seeds), "seed"),
            counted(scenario.trials, "trial"),
        ]
        print(f"{scenario.name}: ok, {', '.join(sizes)}")
    raise typer.Exit(status)


@command
def scenarios(
    name: str | None = Argument(None, metavar="[NAME]", help="Print its file, to copy and edit."),
) -> None:
    """List the bundled scenarios."""
    from capbench.parsing.reader import read_file
    from capbench.scenario.catalog import bundled

    files = bundled()
    if name is not None:
        check_known("there is no bundled scenario", name, files)
        print(files[name].read_text("utf-8"), end="")
        return
    indent = max(map(len, files)) + 2
    width = max(shutil.get_terminal_size().columns, indent + 30)
    suites_last = sorted(files, key=lambda listed: ("/" in listed, listed))
    for listed in suites_last:
        description = read_file(files[listed]).data.get("description", "")
        lines = textwrap.wrap(" ".join(description.split()), width - indent)
        print(listed.ljust(indent) + ("\n" + " " * indent).join(lines))
