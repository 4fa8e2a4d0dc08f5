"""`submit` and `jobs`."""

import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from capbench.cli import flags
from capbench.cli.strict import StrictCommand

if TYPE_CHECKING:
    from capbench.jobs.dashboard import Dashboard
    from capbench.jobs.submission import Submission

jobs = typer.Typer(no_args_is_help=True, help="List, follow and stop submitted jobs.")

Address = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="The Ray dashboard. Default: RAY_API_SERVER_ADDRESS, else RAY_ADDRESS.",
    ),
]
JobId = Annotated[str, typer.Argument(metavar="JOB")]


def _cluster(address: str | None) -> "Dashboard":
    from capbench.jobs.dashboard import Dashboard

    return Dashboard(address)


def _way_back(cluster: "Dashboard", job: str) -> str:
    where = f"{job} --address {shlex.quote(cluster.shown)}"
    return f"Follow it: capbench jobs logs {where} --follow\nStop it: capbench jobs stop {where}"


def _show(text: str) -> None:
    print(text, end="", flush=True)


def _follow(cluster: "Dashboard", job: str, write: Callable[[str], None] = _show) -> NoReturn:
    try:
        status = cluster.follow(job, write)
    except KeyboardInterrupt:
        print(f"\nDetached; the job goes on.\n{_way_back(cluster, job)}", file=sys.stderr)
        raise
    raise typer.Exit(status)


def start(
    submission: "Submission",
    address: str | None,
    pip: list[str] | None,
    write: Callable[[str], None] = _show,
) -> NoReturn:
    """Submit a job, pass its log on, and exit as it does."""
    cluster = _cluster(address)
    job = cluster.submit(submission, pip or [])
    print(f"Submitted {job} to {cluster.shown}. Ctrl-C detaches.", file=sys.stderr)
    _follow(cluster, job, write)


def submit(
    scenarios: flags.Scenarios,
    address: Address = None,
    wait: Annotated[bool, typer.Option(help="Follow the log, and exit as the job does.")] = True,
    pip: flags.Pip = None,
    policy: flags.Policies = None,
    only: flags.Only = False,
    seeds: flags.Seeds = None,
    sets: flags.Sets = None,
    backend: Annotated[
        Literal["ray", "local"], typer.Option(help="local runs in the job's own process.")
    ] = "ray",
    cpus: flags.Cpus = None,
    timeout: flags.Timeout = None,
    force: flags.Force = False,
    trial_runs: flags.TrialRuns = None,
    dry_run: flags.DryRun = False,
    tracking_uri: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The MLflow server, as the cluster reaches it. Default: MLFLOW_TRACKING_URI "
            "here, else on the cluster.",
        ),
    ] = None,
    project: flags.Project = None,
) -> None:
    """Run scenarios as a job on a Ray cluster."""
    from capbench.jobs.submission import submission_of
    from capbench.runs.options import Options
    from capbench.runs.order import scenarios_of

    options = Options(
        backend=backend,
        cpus=cpus,
        timeout=timeout,
        force=force,
        trial_runs=trial_runs,
        dry_run=dry_run,
    )
    loaded = scenarios_of(scenarios, policy, only, seeds, sets)
    submission = submission_of(loaded, options, tracking_uri, project)
    if wait:
        start(submission, address, pip)
    cluster = _cluster(address)
    job = cluster.submit(submission, pip or [])
    print(job)
    print(_way_back(cluster, job), file=sys.stderr)


@jobs.command("list", cls=StrictCommand)
def list_jobs(address: Address = None) -> None:
    """List the cluster's capbench jobs, oldest first."""
    from capbench_tracking.formats.sheets import Sheet
    from capbench_tracking.formats.terminal import print_sheets

    cluster = _cluster(address)
    header = ["job", "status", "started", "owner", "scenarios"]
    sheet = Sheet(f"Jobs on {cluster.shown}", header, cluster.rows(), text_columns=header)
    print_sheets([sheet])


@jobs.command(cls=StrictCommand)
def status(job: JobId, address: Address = None) -> None:
    """Print a job's status."""
    print(_cluster(address).status(job))


@jobs.command(cls=StrictCommand)
def logs(
    job: JobId,
    address: Address = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on to its end, and exit as it does.")
    ] = False,
) -> None:
    """Print a job's log."""
    cluster = _cluster(address)
    if follow:
        _follow(cluster, job)
    print(cluster.log(job), end="")


@jobs.command(cls=StrictCommand)
def stop(job: JobId, address: Address = None) -> None:
    """Stop a job. What it has stored stays, and submitting it again resumes."""
    print(_cluster(address).stop(job))
