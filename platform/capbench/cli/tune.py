"""`tune`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from capbench.cli import clusters, flags, runs


def tune(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help="A file or a bundled name.")],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="FILE", help="For the scenario with the winners."),
    ],
    budget: Annotated[int, typer.Option(metavar="N", help="Candidates for each policy.")] = 40,
    tuning_seeds: Annotated[
        str, typer.Option(metavar="S", help="A count, or a range or list apart from --seeds.")
    ] = "20",
    policy: flags.Policies = None,
    only: flags.Only = False,
    seeds: flags.Seeds = None,
    sets: flags.Sets = None,
    backend: flags.Backend = "ray",
    address: Annotated[
        str | None,
        typer.Option(metavar="A", help="A cluster: HOST:PORT, or its dashboard's URL for a job."),
    ] = None,
    pip: flags.Pip = None,
    cpus: flags.Cpus = None,
    timeout: flags.Timeout = None,
    force: flags.Force = False,
    trial_runs: flags.TrialRuns = None,
    dry_run: flags.DryRun = False,
    tracking_uri: flags.TrackingUri = None,
    project: flags.Project = None,
) -> None:
    """Search each policy's parameters, and run the scenario with the winners."""
    from dataclasses import replace

    from capbench.errors import InputError
    from capbench.jobs.submission import WINNERS, submission_of
    from capbench.runs.options import Options
    from capbench.runs.order import order_of, scenarios_of
    from capbench.tuning import search_options, tuner
    from capbench_tracking.formats.terminal import print_sheets
    from capbench_tracking.store.location import Location

    is_job = (address or "").startswith(("http://", "https://"))
    if pip and not is_job:
        raise InputError("--pip is for a job: give the dashboard's URL as --address")
    options = Options(
        backend=backend,
        address=None if is_job else address,
        cpus=cpus,
        timeout=timeout,
        force=force,
        trial_runs=trial_runs,
        dry_run=dry_run,
    )
    loaded = scenarios_of(scenario, policy, only, seeds, sets)
    agreed = search_options.search_options_of(loaded, budget, tuning_seeds, output)

    def announce(winners: search_options.Winners) -> None:
        search_options.write(search_options.with_winners(loaded[0], agreed, winners), output)
        print_sheets([tuner.winners_sheet(agreed, winners)])
        print(f"Wrote {output}.\n", flush=True)

    def pass_on(log: str) -> None:
        for line in log.splitlines(keepends=True):
            if line.startswith(WINNERS):
                announce(json.loads(line.removeprefix(WINNERS)))
            else:
                sys.stdout.write(line)
        sys.stdout.flush()

    if is_job:
        submission = replace(
            submission_of(loaded, options, tracking_uri, project), search_options=agreed
        )
        clusters.start(submission, address, pip, pass_on)
    location = Location.of(tracking_uri, project)
    order, show = order_of(loaded, location, options), partial(runs.show, location)
    raise typer.Exit(1 if tuner.tune(order, agreed, announce, show).failed else 0)
