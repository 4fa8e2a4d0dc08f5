"""The command line. Commands only parse, call and print, and import their needs as they run."""

import typer

import capbench
from capbench.api.status import exit_with_status
from capbench.cli import clusters, fit, plugins, results, runs, sharing, tune, ui
from capbench.cli.strict import StrictCommand
from capbench.common.folders import keep_matplotlib_in_cache

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    runs.run,
    tune.tune,
    results.leaderboard,
    results.compare,
    results.export,
    results.report,
    ui.ui,
    results.forget,
    sharing.replay,
    sharing.merge,
    runs.scenarios,
    runs.validate,
    plugins.policies,
    plugins.new_policy,
    plugins.check_policy,
    plugins.environments,
    plugins.new_environment,
    plugins.check_environment,
    plugins.metrics,
    fit.fit,
    clusters.submit,
):
    app.command(cls=StrictCommand)(_command)
app.add_typer(clusters.jobs, name="jobs")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"capbench {capbench.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Print the version."
    ),
) -> None:
    """Benchmarks for multi-play bandits with shareable arm capacities.

    Start with: capbench run quickstart
    """


def main() -> None:
    """The `capbench` program."""
    keep_matplotlib_in_cache()
    exit_with_status(lambda: app(prog_name="capbench"))
