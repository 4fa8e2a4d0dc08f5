"""`submit` and `jobs`."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from capbench.cli.commands import app, command
from capbench.cli.flags import PIP, RunFlags, Scenarios

if TYPE_CHECKING:
    from capbench.jobs.dashboard import Dashboard

jobs = typer.Typer(no_args_is_help=True, help="List, follow and stop submitted jobs.")
app.add_typer(jobs, name="jobs")
_ADDRESS = Option(
    None, metavar="URL", help="The Ray dashboard. Default: RAY_API_SERVER_ADDRESS or RAY_ADDRESS."
)
JobId = Annotated[str, Argument(metavar="JOB", help="Its id, as `submit` printed it.")]


def _cluster(address: str | None) -> "Dashboard":
    from capbench.jobs.dashboard import Dashboard

    return Dashboard(address)


@command
def submit(
    scenarios: Scenarios,
    flags: RunFlags,
    address: str | None = _ADDRESS,
    wait: bool = Option(True, help="Follow the log, and exit as the job does."),
    pip: list[str] | None = PIP,
) -> None:
    """Run scenarios as a job on a Ray cluster."""
    from capbench.api.running import prepared
    from capbench.jobs.submission import submission_of

    submission = submission_of(*prepared(scenarios, vars(flags)), flags.tracking_uri)
    cluster = _cluster(address)
    job = cluster.submit(submission, pip)
    if wait:
        raise typer.Exit(cluster.follow(job))
    print(job)
    print(cluster.way_back(job), file=sys.stderr)


@partial(command, group=jobs, name="list")
def list_jobs(address: str | None = _ADDRESS) -> None:
    """List the cluster's capbench jobs, oldest first."""
    from capbench_tracking.formats.sheets import Sheet
    from capbench_tracking.formats.terminal import print_sheets

    cluster, header = _cluster(address), ["job", "status", "started", "owner", "scenarios"]
    print_sheets([Sheet(f"Jobs on {cluster.shown}", header, cluster.rows(), text_columns=header)])


@partial(command, group=jobs)
def status(job: JobId, address: str | None = _ADDRESS) -> None:
    """Print a job's status."""
    print(_cluster(address).status(job))


@partial(command, group=jobs)
def logs(
    job: JobId,
    address: str | None = _ADDRESS,
    follow: bool = Option(False, "--follow", "-f", help="Go on to its end, and exit as it does."),
) -> None:
    """Print a job's log."""
    if follow:
        raise typer.Exit(_cluster(address).follow(job))
    print(_cluster(address).log(job), end="")


@partial(command, group=jobs)
def stop(job: JobId, address: str | None = _ADDRESS) -> None:
    """Stop a job. What it has stored stays, and submitting it again resumes."""
    print(_cluster(address).stop(job))
