"""`run`, `validate` and `scenarios`."""

import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from capbench.cli import flags
from capbench.errors import InputError, nearest
from capbench.parsing.notation import counted

if TYPE_CHECKING:
    from capbench.runs.runner import Finished
    from capbench_tracking.store.location import Location


def run(
    scenarios: flags.Scenarios,
    policy: flags.Policies = None,
    only: flags.Only = False,
    seeds: flags.Seeds = None,
    sets: flags.Sets = None,
    backend: flags.Backend = "ray",
    address: Annotated[
        str | None,
        typer.Option(metavar="RAY_ADDRESS", help="Default: RAY_ADDRESS, else an embedded Ray."),
    ] = None,
    cpus: flags.Cpus = None,
    timeout: flags.Timeout = None,
    force: flags.Force = False,
    trial_runs: flags.TrialRuns = None,
    dry_run: flags.DryRun = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Play here, store nothing, and open pdb at a failure.")
    ] = False,
    tracking_uri: flags.TrackingUri = None,
    project: flags.Project = None,
) -> None:
    """Run scenarios and print their leaderboards."""
    from capbench.runs import debugging, runner
    from capbench.runs.options import Options
    from capbench.runs.order import order_of, scenarios_of
    from capbench_tracking.store.location import Location

    options = Options(
        backend="local" if debug else backend,
        address=address,
        cpus=cpus,
        timeout=timeout,
        force=force,
        trial_runs=trial_runs,
        dry_run=dry_run,
    )
    loaded = scenarios_of(scenarios, policy, only, seeds, sets)
    if debug:
        raise typer.Exit(0 if debugging.debug(loaded) else 1)
    location = Location.of(tracking_uri, project)
    finished = runner.execute(order_of(loaded, location, options), show=partial(show, location))
    raise typer.Exit(1 if finished.failed else 0)


def show(location: "Location", finished: "Finished") -> None:
    """Print a run's leaderboards."""
    from capbench.runs import commands
    from capbench_tracking.formats.summaries import end_of_run
    from capbench_tracking.formats.terminal import print_sheets

    with suppress(BrokenPipeError):  # the trials' runs are still to be written
        print_sheets(end_of_run(finished.boards))
        print()
        for plot in finished.plots:
            print(f"Plot: {commands.from_here(str(plot))}")
        print(f"Browse: capbench ui{commands.store_flags(location)}", flush=True)


def validate(scenarios: flags.Scenarios) -> None:
    """Check scenarios without running them."""
    from capbench.scenario.catalog import find_files
    from capbench.scenario.loading import Overrides, load_file

    status = 0
    for path in [path for given in scenarios for path in find_files(given)]:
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


def scenarios(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="Print this one's file, to copy and edit."),
    ] = None,
) -> None:
    """List the bundled scenarios."""
    import shutil
    import textwrap

    from capbench.parsing.reader import read_file
    from capbench.scenario.catalog import bundled

    files = bundled()
    if name is not None:
        if name not in files:
            raise InputError(f"there is no bundled scenario {name!r}. {nearest(name, files)}")
        print(files[name].read_text("utf-8"), end="")
        return
    indent = max(map(len, files)) + 2
    width = max(shutil.get_terminal_size().columns, indent + 30)
    for known, path in sorted(files.items(), key=lambda item: ("/" in item[0], item[0])):
        description = " ".join(read_file(path).data.get("description", "").split())
        lines = textwrap.wrap(description, width - indent)
        print(known.ljust(indent) + ("\n" + " " * indent).join(lines))
