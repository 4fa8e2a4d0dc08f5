"""`capbench.run` and `capbench.tune`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import capbench
from capbench.contracts.policy import Policy
from capbench.errors import InputError, called_from_python
from capbench.parsing.notation import GivenSeeds, parse_seeds
from capbench.plugins.versions.surroundings import remembering
from capbench.runs.options import Options, open_backend
from capbench.scenario.loading import Overrides, load_all
from capbench.scenario.overrides import parse_overrides
from capbench.scenario.scenario import Scenario
from capbench.tuning import search_options
from capbench_tracking.store.location import Location

if TYPE_CHECKING:
    from capbench.runs.runner import Finished, Show

Given = str | Path | Mapping[str, Any]
Named = str | Path | type[Policy] | Mapping[str, Any]


def prepared(given: Any, arguments: Mapping[str, Any]) -> tuple[list[Scenario], Options]:
    """The scenarios and options of a run, from its arguments by the names that `run` has."""
    own = {f.name: arguments[f.name] for f in fields(Options) if f.name in arguments}
    if arguments.get("debug"):
        own["backend"] = "local"
    options = Options(location=Location.of(arguments["tracking_uri"], arguments["project"]), **own)
    names, seeds = _several(given), arguments["seeds"]
    if not names or not all(isinstance(name, str | Path | Mapping) for name in names):
        raise InputError("name a scenario: a file, a folder, a bundled name or a mapping")
    policies = _several(arguments["policies"] or ())
    asked = Overrides(
        policies=[dict(p) if isinstance(p, Mapping) else p for p in policies],
        only=arguments["only"],
        seeds=None if seeds is None else parse_seeds(seeds),
        values=parse_overrides(arguments["set"]),
    )
    return load_all(names, asked), options


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def execute(scenarios: list[Scenario], options: Options, show: "Show | None" = None) -> "Finished":
    """Run some scenarios. Ray starts first, while pandas and the store are yet to be loaded."""
    with closing(open_backend(options, scenarios)) as backend:
        from capbench.runs import plan, runner

        return runner.execute(plan.plans_of(scenarios, options), options, backend, show)


@contextmanager
def _as_a_command() -> Iterator[None]:
    """Plugins are imported anew, as they are by each command, and messages name keywords."""
    with called_from_python(), remembering({}):
        yield


@_as_a_command()
def run(
    scenarios: Given | Sequence[Given],
    *,
    policies: Named | Sequence[Named] = (),
    only: bool = False,
    seeds: GivenSeeds | None = None,
    set: Mapping[str, Any] | Sequence[str] | None = None,
    backend: Literal["ray", "local"] = "ray",
    address: str | None = None,
    cpus: int | None = None,
    timeout: float | None = None,
    force: bool = False,
    trial_runs: bool | None = None,
    dry_run: bool = False,
    debug: bool = False,
    tracking_uri: str | Path | None = None,
    project: str | None = None,
) -> "capbench.Results":
    """Run scenarios, as ``capbench run`` does, and return their results.

    It uses a Ray that you have started, and leaves it running; otherwise it starts its own and
    stops it. A trial that fails is reported on standard error and in the results, and raises
    nothing.

    Args:
        scenarios: files, folders, bundled names, or mappings with the keys of a file.
        policies: more policies: classes, names, or mappings as in a scenario's ``policies``.
        only: run just those.
        seeds: a count, a list, or a text such as ``"1000..1199"``.
        set: values to change, such as ``{"instance.arms": 10}``.
        backend: ``"local"`` plays the trials in this process.
        address: a Ray cluster; by default ``RAY_ADDRESS``.
        cpus: the most CPUs to use at once.
        timeout: the most seconds that one trial may run.
        force: run stored trials again.
        trial_runs: whether each trial gets an MLflow run; by default up to 100 seeds.
        dry_run: print what would run. The results are empty.
        debug: play here, store nothing, and open a debugger at a failure. The results are empty.
        tracking_uri: the store; by default ``MLFLOW_TRACKING_URI``, else ``./capbench-results``.
        project: keeps a group's experiments apart; by default ``CAPBENCH_PROJECT``.

    Raises:
        InputError: for a mistake in the input, before anything starts.
        CapbenchError: if the run cannot finish. Running it again resumes.
    """
    loaded, options = prepared(scenarios, locals())
    if debug:
        from capbench.runs import debugging

        debugging.debug(loaded)
        return capbench.Results([])
    boards = execute(loaded, options).boards
    return capbench.Results(boards)


@_as_a_command()
def tune(
    scenario: Given,
    *,
    budget: int = search_options.BUDGET,
    tuning_seeds: GivenSeeds = search_options.SEEDS,
    output: str | Path | None = None,
    metric: str | None = None,
    per_setting: bool = False,
    policies: Named | Sequence[Named] = (),
    only: bool = False,
    seeds: GivenSeeds | None = None,
    set: Mapping[str, Any] | Sequence[str] | None = None,
    backend: Literal["ray", "local"] = "ray",
    address: str | None = None,
    cpus: int | None = None,
    timeout: float | None = None,
    force: bool = False,
    trial_runs: bool | None = None,
    dry_run: bool = False,
    tracking_uri: str | Path | None = None,
    project: str | None = None,
) -> "capbench.Results":
    """Tune a scenario's policies, as ``capbench tune`` does, and run it with the winners.

    A winner's label ends in ``(tuned)``, and its parameters are in the columns ``params.NAME``.

    Args:
        scenario: a file, a bundled name or a mapping.
        budget: the candidates for each policy, its defaults among them.
        tuning_seeds: a count, a list or a range of seeds that the scenario does not have.
        output: a file to write the scenario with the winners to.
        metric: the column to tune for; by default the scenario's ``objective``.
        per_setting: search on each setting apart, in place of one winner for all.

    The other arguments, and the errors, are those of `run`.
    """
    from capbench.runs.plan import plans_of
    from capbench.tuning import tuner

    loaded, options = prepared(scenario, locals())
    path = Path(output) if output else None
    agreed = search_options.search_options_of(
        loaded, budget, tuning_seeds, path, metric, per_setting
    )

    def keep(winners: search_options.Winners) -> None:
        if path:
            search_options.write(search_options.with_winners(loaded[0], agreed, winners), path)

    (plan,) = plans_of(loaded, options)
    return capbench.Results(tuner.tune(plan, options, agreed, keep).boards)
