"""`policies`, `new-policy` and `check-policy`."""

from pathlib import Path
from typing import Annotated

import typer


def policies() -> None:
    """List the installed policies and their parameters."""
    import shutil

    from capbench.authoring.listing import listing

    print(listing(shutil.get_terminal_size().columns))


def new_policy(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as my-idea.")],
    package: Annotated[
        bool, typer.Option("--package", help="An installable project, with a test.")
    ] = False,
) -> None:
    """Write a working policy to start from."""
    from capbench.authoring import scaffold

    print(scaffold.write(Path(name), package=package))


def check_policy(
    policy: Annotated[
        str, typer.Argument(metavar="P", help="NAME, FILE.py[:Class] or module:Class.")
    ],
) -> None:
    """Check that a policy keeps its contract."""
    import sys
    from contextlib import redirect_stdout

    from capbench.authoring.check import findings

    with redirect_stdout(sys.stderr):
        found = findings(policy, None)
    print("\n".join(map(str, found)))
    raise typer.Exit(0 if all(finding.passed for finding in found) else 1)
