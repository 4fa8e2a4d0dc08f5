"""`capbench fit`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option


def fit(
    load_test: Annotated[
        Path, Argument(metavar="LOADTEST.csv", help="A table with one measurement a row.")
    ],
    arm_column: Annotated[
        list[str],
        Option(metavar="COLUMN", help="Names the deployment. Repeat it to join several columns."),
    ],
    plays_column: Annotated[str, Option(metavar="COLUMN", help="Holds the concurrency.")],
    reward_column: Annotated[str, Option(metavar="COLUMN", help="Holds the throughput.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="SCENARIO.yaml",
            help="The scenario to write. The plot goes beside it, as SCENARIO.png.",
        ),
    ],
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Use only the rows with this value. Repeatable."),
    ] = None,
    model: Annotated[
        Literal["curves", "capacity"],
        Option(help="Replay the measured curves, or idealise each as a capacity and a utility."),
    ] = "curves",
    overrides: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="Replace an assumed value, as in --set plays=200."
        ),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(help="The decimal mark, where the table leaves it open."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the scenario and its plot.")] = False,
) -> None:
    """Turn a load test into a scenario, and show each arm's fitted capacity."""
    from capbench.loadtest.conversion import convert

    done = convert(
        load_test.expanduser(),
        output.expanduser(),
        arm_columns=arm_column,
        plays_column=plays_column,
        reward_column=reward_column,
        where=where or (),
        decimal=decimal,
        model=model,
        overrides=overrides or (),
        force=force,
    )
    typer.echo(done.summary)
    for warning in done.warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(
        f"Wrote {output} and {done.plot}. Next: capbench run {shlex.quote(str(output))}", err=True
    )
