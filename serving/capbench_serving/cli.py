"""`capbench fit`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import typer
from typer import Argument, Option

from capbench import InputError


@dataclass
class ReadingFlags:
    arm_columns: list[str] | None = Option(
        None, "--arm-column", metavar="COLUMN", help="Names the deployment. Repeatable."
    )
    arm_pattern: str | None = Option(
        None, metavar="REGEX", help="Group files: what it captures in a path names the arm."
    )
    plays_column: str | None = Option(None, metavar="COLUMN", help="Holds the concurrency.")
    reward_column: str | None = Option(None, metavar="COLUMN", help="Holds the throughput.")
    latency_column: str | None = Option(None, metavar="COLUMN", help="Holds the latency.")
    latency_target: float | None = Option(
        None, metavar="X", help="A load with a higher latency earns nothing. In its column's unit."
    )
    error_column: str | None = Option(None, metavar="COLUMN", help="Holds the errors.")
    max_errors: float | None = Option(
        None,
        metavar="X",
        help="Stay below any load with more. In its column's unit. Default: 0.01.",
    )
    start_column: str | None = Option(None, metavar="COLUMN", help="In a log: a request's start.")
    duration_column: str | None = Option(None, metavar="COLUMN", help="In a log: its duration.")
    time_unit: Literal["s", "ms", "us", "ns"] | None = Option(
        None, help="Of the columns whose names do not say it."
    )
    request_size: float | None = Option(
        None, metavar="N", help="The tokens of an answer, where the table has tokens a second."
    )
    ignored: list[str] | None = Option(
        None, "--ignore-column", metavar="COLUMN", help="Pool runs that differ in it. Repeatable."
    )
    where: list[str] | None = Option(
        None, metavar="COLUMN=VALUE", help="Use only the rows with this value. Repeatable."
    )
    decimal: Literal["point", "comma"] | None = Option(
        None, help="The decimal mark, where the table leaves it open."
    )


def fit(
    flags: ReadingFlags,
    files: list[Path] = Argument(metavar="FILE...", help="A tool's output, a table, or a folder."),
    output: Path | None = Option(
        None, "--output", "-o", metavar="SCENARIO.yaml", help="Its plot goes beside it, as a PNG."
    ),
    rate: float | None = Option(None, metavar="R", help="Find limits for R requests a second."),
    users: int | None = Option(None, metavar="N", help="Find limits for N users who never pause."),
    emit: Literal["haproxy"] | None = Option(None, help="Print the limits as lines to paste."),
    model: Literal["curves", "capacity"] = Option(
        "curves", help="Replay the measured curves, or idealise each as a capacity and a utility."
    ),
    set: list[str] | None = Option(
        None, metavar="KEY=VALUE", help="Replace an assumed value, as in --set plays=200."
    ),
    force: bool = Option(False, "--force", help="Replace the scenario and its plot."),
) -> None:
    """Find a proxy's limits, or the best split of users, from a load test."""
    from capbench_serving.loadtest.advice_files import haproxy_lines
    from capbench_serving.loadtest.choices import Choices
    from capbench_serving.loadtest.conversion import convert

    load = {
        key: value for key, value in {"rate": rate, "users": users}.items() if value is not None
    }
    if len(load) > 1 or (emit and not load) or not all(0 < n < 1e9 for n in load.values()):
        raise InputError("for a proxy's limits give one of --rate and --users, above 0")
    choices = Choices(**{name: value for name, value in vars(flags).items() if value is not None})
    paths, output = [file.expanduser() for file in files], output and output.expanduser()
    done = convert(paths, output, choices, load=load, model=model, overrides=set or (), force=force)
    for sentence in done.descriptions:
        typer.echo(sentence, err=True)
    typer.echo(done.summary, err=bool(emit))
    if emit and done.advice:
        typer.echo(haproxy_lines(done.advice))
    for warning in done.warnings:
        typer.echo(f"warning: {warning}", err=True)
    if output is None:
        typer.echo("To write the scenario and its plot, add -o SCENARIO.yaml.", err=True)
    else:
        wrote = f"Wrote {output} and {output.with_suffix('.png')}."
        typer.echo(f"{wrote} Next: capbench run {shlex.quote(str(output))}", err=True)
