"""The command line. Commands only parse, call and print, and import their needs as they run.

It may import all the rest.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

import typer

import capbench
from capbench.api.status import exit_with_status
from capbench.cli.commands import app as app
from capbench.cli.installed import WithInstalledCommands
from capbench.common.folders import keep_matplotlib_in_cache

# Each adds its own commands, and `--help` lists them in this order.
for _module in ("runs", "results", "ui", "sharing", "plugins", "clusters"):
    import_module(f"capbench.cli.{_module}")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"capbench {capbench.__version__}")
        raise typer.Exit


@app.callback(cls=WithInstalledCommands)
def _top(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Print the version."
    ),
) -> None:
    """Benchmarks for multi-play bandits with shareable arm capacities.

    Start with: capbench run quickstart
    """


@cache
def _program() -> Callable[..., object]:
    """Build the commands once, however often a process calls `main`."""
    return typer.main.get_command(app)


def main() -> None:
    """Run the `capbench` program."""
    keep_matplotlib_in_cache()
    exit_with_status(lambda: _program()(prog_name="capbench"))
