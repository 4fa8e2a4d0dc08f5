"""The commands that list, start and check plugins."""

import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from capbench.cli.commands import command

if TYPE_CHECKING:
    from capbench.authoring.findings import Finding
    from capbench.plugins.kinds import Kind

Name = Annotated[str, typer.Argument(metavar="NAME", help="Such as my-idea.")]
Package = Annotated[bool, typer.Option("--package", help="An installable project, with a test.")]
Compiled = Annotated[bool, typer.Option("--compiled", help="With its rounds compiled by Numba.")]


def _list(kind: "Kind") -> None:
    from capbench.authoring.listing import listing

    print(listing(kind, shutil.get_terminal_size().columns))


@command
def policies() -> None:
    """List the installed policies and their parameters."""
    from capbench.plugins.kinds import POLICY

    _list(POLICY)


@command
def environments() -> None:
    """List the installed environments and their parameters."""
    from capbench.plugins.kinds import ENVIRONMENT

    _list(ENVIRONMENT)


@command
def metrics() -> None:
    """List the installed metrics."""
    from capbench.plugins.kinds import METRIC

    _list(METRIC)


@command
def new_policy(name: Name, package: Package = False, compiled: Compiled = False) -> None:
    """Write a working policy to start from."""
    from capbench.authoring import scaffold
    from capbench.plugins.kinds import POLICY

    print(scaffold.write(POLICY, Path(name), package=package, compiled=compiled))


@command
def new_environment(name: Name, package: Package = False, compiled: Compiled = False) -> None:
    """Write a working environment to start from, and a scenario for it."""
    from capbench.authoring import scaffold
    from capbench.plugins.kinds import ENVIRONMENT

    print(scaffold.write(ENVIRONMENT, Path(name), package=package, compiled=compiled))


def _check(check: "Callable[[], list[Finding]]") -> None:
    """Print what a check finds, and exit with 1 unless all of it passes."""
    with redirect_stdout(sys.stderr):  # the plugin may print too
        findings = check()
    for finding in findings:
        print(finding)
    raise typer.Exit(0 if all(finding.passed for finding in findings) else 1)


@command
def check_policy(
    policy: str = typer.Argument(metavar="P", help="NAME, FILE.py[:Class] or module:Class."),
    environment: str | None = typer.Option(None, metavar="E", help="Check it in this world."),
    scenario: str | None = typer.Option(None, metavar="S", help="Check it on these settings."),
) -> None:
    """Check that a policy keeps its contract."""
    from capbench.authoring.check_policy import findings

    _check(lambda: findings(policy, None, environment, scenario))


@command
def check_environment(
    environment: str = typer.Argument(metavar="E", help="NAME, FILE.py[:name] or module:name."),
    horizon: int = typer.Option(1000, metavar="T", help="The rounds of each trial."),
) -> None:
    """Check that an environment keeps its contract."""
    from capbench.authoring.check_environment import findings

    _check(lambda: findings(environment, None, horizon))
