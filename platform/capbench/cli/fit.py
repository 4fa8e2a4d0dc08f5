"""`capbench fit`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option


def fit(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="A load tool's output or any table, or folders of them."),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="SCENARIO.yaml",
            help="The scenario to write. The plot goes beside it, as SCENARIO.png.",
        ),
    ] = None,
    arm_column: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="Names the deployment. Repeat it to join columns. Without it, each file is one.",
        ),
    ] = None,
    arm_pattern: Annotated[
        str | None,
        Option(metavar="REGEX", help="Group files: what it captures in a path names the arm."),
    ] = None,
    plays_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Holds the concurrency.")
    ] = None,
    reward_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Holds the throughput.")
    ] = None,
    latency_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Holds the latency.")
    ] = None,
    latency_target: Annotated[
        float | None,
        Option(
            metavar="X", help="A load with a higher latency earns nothing. In its column's unit."
        ),
    ] = None,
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
    """Find the best split of users from a load test, and write it as a scenario."""
    from capbench.loadtest.conversion import convert
    from capbench.loadtest.points import Choices

    choices = Choices(
        arm_columns=arm_column or (),
        arm_pattern=arm_pattern,
        plays_column=plays_column,
        reward_column=reward_column,
        latency_column=latency_column,
        latency_target=latency_target,
        where=where or (),
        decimal=decimal,
    )
    done = convert(
        [file.expanduser() for file in files],
        output and output.expanduser(),
        choices,
        model=model,
        overrides=overrides or (),
        force=force,
    )
    for sentence in done.taken:
        typer.echo(sentence, err=True)
    typer.echo(done.summary)
    for warning in done.warnings:
        typer.echo(f"warning: {warning}", err=True)
    if output is None:
        typer.echo("To write the scenario and its plot, add -o SCENARIO.yaml.", err=True)
    else:
        wrote = f"Wrote {output} and {output.with_suffix('.png')}."
        typer.echo(f"{wrote} Next: capbench run {shlex.quote(str(output))}", err=True)
