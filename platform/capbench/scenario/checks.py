"""The checks that need a whole scenario: its size, its plugins' modules and the names in it."""

import itertools
import math
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout, suppress

from capbench.common import limits
from capbench.common.streams import stream
from capbench.errors import InputError, nearest
from capbench.plugins.versions.code import Code
from capbench.plugins.versions.sources import late_imports
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.scenario.faults import Fault
from capbench.scenario.overrides import SETTING_KEYS
from capbench.scenario.scenario import Scenario
from capbench.scenario.setting import Family, Setting
from capbench.worlds.instance import Instance
from capbench_tracking.errors import check_known
from capbench_tracking.formats.printed import short
from capbench_tracking.measures import MEASURES, OUR_PREFIX
from capbench_tracking.ranking import RANKABLE, check_unambiguous, column_of, without_direction


def check(scenario: Scenario) -> None:
    """Raise a `Fault` for the first thing that is wrong with a scenario as a whole."""
    _check_size(scenario)
    _check_traces_fit(scenario)
    _check_modules(scenario)
    checks_by_key: dict[str, Callable[[Scenario], None]] = {
        "objective": _check_objective,
        "print": _check_names_for_print,
        "policies": _check_settings_of_policies,
    }
    for key, check_key in checks_by_key.items():
        try:
            check_key(scenario)
        except InputError as error:
            raise Fault((key,), str(error)) from None


def _check_size(scenario: Scenario) -> None:
    entries = len(scenario.settings) * len(scenario.policies)
    if entries > limits.ENTRIES:
        raise Fault(("policies",), f"makes {entries:,} entries; the limit is {limits.ENTRIES:,}")
    if scenario.trials > limits.TRIALS:
        raise Fault(("seeds",), f"makes {scenario.trials:,} trials; the limit is {limits.TRIALS:,}")


def _check_traces_fit(scenario: Scenario) -> None:
    if not any(metric.plugin.needs_rounds for metric in scenario.metrics):
        return
    for setting in scenario.settings:
        arms = _arms_of(setting, scenario.seeds[0])
        if setting.horizon * arms > limits.TRACE_VALUES:
            raise Fault(
                ("metrics",),
                f"a metric of your own needs every round, and {setting.horizon:,} rounds × "
                f"{arms:,} arms pass the limit of {limits.TRACE_VALUES:,}",
            )


def _arms_of(setting: Setting, seed: int) -> int:
    """Return a setting's number of arms, or 1 where that cannot matter or cannot be found out."""
    if isinstance(setting.family, Family):
        return setting.family.arms
    if setting.horizon * limits.ARMS <= limits.TRACE_VALUES:
        return 1
    # If the environment cannot be made here, its trials will say why, or it needs a cluster's node.
    with (
        suppress(Exception, SystemExit),
        random_state_kept(),
        redirect_stdout(sys.stderr),
        setting.family.loaded(unpacked="") as (_, make),
    ):
        world = make(stream(seed, "environment"), setting.horizon)
        return int(world.arms if isinstance(world, Instance) else math.prod(world.problem.shape))
    return 1


def _check_modules(scenario: Scenario) -> None:
    """The plugins of a trial share a process, where a name can import only one module at a time.

    Two policies never meet in a trial. An environment, a metric or a wrapped policy may meet any.
    """
    every_code = {plugin.code for plugin in scenario.with_inner}
    meeting_others = {plugin.code for plugin in scenario.environments_and_metrics}
    meeting_others |= {code for plugin in scenario.plugins for code in plugin.codes[1:]}
    for one, other in itertools.product(every_code, meeting_others):
        module = _clashing_module(one, other)
        if module:
            raise Fault(
                (),
                f"{one.name} and {other.name} each have a module {module}, which is "
                "imported inside a function. Import it at the top of the file, or rename one",
            )


def _clashing_module(one: Code, other: Code) -> str | None:
    """Return a name that stands for two modules, and that is imported only while a trial plays."""
    texts = {source.name: source.text for source in one.snapshot.sources}
    both = (*one.snapshot.sources, *other.snapshot.sources)
    for source in other.snapshot.sources:
        has_namesake = texts.get(source.name, source.text) != source.text
        if has_namesake and any(source.package in late_imports(importer) for importer in both):
            return source.name
    return None


def _check_objective(scenario: Scenario) -> None:
    if scenario.policies:
        # Without an objective, value ranks a scenario that turns out to have no regret.
        check_column(scenario, scenario.objective.name or OUR_PREFIX + "value")


def check_column(scenario: Scenario, name: str) -> None:
    """Refuse to rank by a name that no trial can have, with two meanings, or without a direction.

    Only trials show all that an environment measures, so any name may be one of its measures.
    """
    every_setting = [scenario.declarations(setting) for setting in scenario.settings]
    declared = {column for declarations in every_setting for column in declarations.columns}
    known = [*RANKABLE, *(metric.label for metric in scenario.metrics)]
    bare_name = without_direction(name)
    has_environment = any(setting.plugins for setting in scenario.settings)
    may_be_measured = has_environment and not _looks_mistyped(bare_name, known)
    # It is a column of capbench's, or has a prefix such as `metrics.` that says whose it is.
    names_a_column_outright = column_of(name) in (bare_name, bare_name.removeprefix(OUR_PREFIX))
    if not (may_be_measured or names_a_column_outright or column_of(name) in declared):
        check_known("there is no measured column", bare_name, known)
    check_unambiguous(name, declared)
    directions = set()
    for declarations in every_setting:
        measure = declarations.measure(name)
        if measure.better is None:
            raise declarations.no_direction(measure)
        directions.add(measure.better)
    if len(directions) > 1:
        raise InputError(
            f"{bare_name} is better when lower on some settings, and when higher on others. "
            "Put those in scenarios of their own"
        )


def _looks_mistyped(word: str, known: Iterable[str]) -> bool:
    return "Did you" in nearest(word, known)


def _check_names_for_print(scenario: Scenario) -> None:
    """An unknown word passes, unless it looks like a mistake.

    It may be a parameter of a policy that `--only` has left out, or an environment's own measure.
    """
    known = {"round", *map(short, SETTING_KEYS)}
    known.update(measure.column for measure in MEASURES)
    known.update(metric.label for metric in scenario.metrics)
    for plugin in scenario.plugins:
        known.update(plugin.params)
    for setting in scenario.settings:
        known.update(scenario.declarations(setting).columns)
    for word in scenario.printed:
        if word in known:
            continue
        if _looks_mistyped(word, known):
            raise InputError(f"{word!r} is no key, parameter or column. {nearest(word, known)}")
        if any(word == policy.label for policy in scenario.policies):
            raise InputError(f"{word!r} is a row: give `print` in its own item of `policies`")


def _check_settings_of_policies(scenario: Scenario) -> None:
    names = [setting.name for setting in scenario.settings]
    for policy in scenario.policies:
        for name in policy.settings:
            check_known(f"{policy.label} is for a setting that is not here:", name, names)
