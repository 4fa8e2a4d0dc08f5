"""A scenario, read and checked whole before anything runs."""

import itertools
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from capbench.common import limits
from capbench.common.streams import stream
from capbench.errors import InputError, argument, nearest
from capbench.parsing.reader import Document, dotted, read_file, read_text
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.sources import late_imports
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.scenario import catalog
from capbench.scenario.items import Metric, metrics_of
from capbench.scenario.overrides import (
    OTHER_KEYS,
    SETTING_KEYS,
    apply,
    as_in_a_file,
    overlap,
    replaced,
)
from capbench.scenario.policies import PolicyEntry, field_of
from capbench.scenario.schema import Fault, ScenarioKeys, validated
from capbench.scenario.setting import Family, Setting
from capbench.scenario.sweep import WORLD_KEYS, settings_of
from capbench.worlds.instance import Instance
from capbench_tracking.errors import check_known
from capbench_tracking.formats.printed import short
from capbench_tracking.measures import MEASURES, OURS
from capbench_tracking.ranking import (
    RANKABLE,
    Declarations,
    check_unambiguous,
    column_of,
    without_direction,
)


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Settings × policies × seeds.

    `reference` is how a command line names it, and `source` its bundled name or absolute path.
    Both are empty for a mapping.
    """

    name: str
    reference: str
    source: str
    description: str
    settings: list[Setting]
    policies: list[PolicyEntry]
    metrics: list[Metric]
    objective: tuple[str, str]  # a column and which way is better; either may be empty
    printed: dict[str, str]  # names for print, by swept key or column
    seeds: Sequence[int]
    overrides: dict[str, Any]
    only: bool
    base: dict[str, Any]  # the horizon and the world as the file gives them

    @property
    def trials(self) -> int:
        return sum(len(self.policies_on(setting)) for setting in self.settings) * len(self.seeds)

    def policies_on(self, setting: Setting) -> list[PolicyEntry]:
        """Those that play a setting: each version once, however many labels it has."""
        playing = (p for p in self.policies if p.plays(setting.name))
        return list({policy.version: policy for policy in playing}.values())

    def declarations(self, setting: Setting) -> Declarations:
        """Return all that it says about the measures of one of its settings."""
        objective, better = self.objective
        return Declarations(
            quantities=setting.plugins[0].quantities if setting.plugins else {},
            metrics={metric.label: metric.better for metric in self.metrics},
            objective=objective,
            better=better,
        )

    @property
    def with_inner(self) -> list[Plugin]:
        """Its plugins, and the policies among their parameters."""
        return [each for plugin in self.plugins for each in plugin.with_inner]

    @property
    def plugins(self) -> list[Plugin]:
        """Its policies, environments and metrics."""
        environments = [plugin for setting in self.settings for plugin in setting.plugins]
        return [
            *(c.plugin for c in self.policies),
            *environments,
            *(m.plugin for m in self.metrics),
        ]


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What the flags of a run change in each of its scenarios."""

    policies: Sequence[Any] = ()
    only: bool = False
    seeds: Sequence[int] | None = None
    values: Mapping[str, Any] | None = None  # of `--set`
    no_policies: bool = False  # only the settings are wanted


def load_all(given: Sequence[str | Path | Mapping[str, Any]], asked: Overrides) -> list[Scenario]:
    """The scenarios of files, folders, bundled names and mappings."""
    if asked.only and not asked.policies:
        raise InputError(
            f"{argument('--only')} needs at least one policy from {argument('--policy')}"
        )
    names = [name for name in given if not isinstance(name, Mapping)]
    files = {path.resolve(): path for name in names for path in catalog.find_files(name)}
    loaded = [load_file(path, asked) for path in files.values()]
    loaded += [_load_mapping(each, asked) for each in given if isinstance(each, Mapping)]
    scenarios: dict[str, Scenario] = {}
    for scenario in loaded:
        if other := scenarios.get(scenario.name):
            both = " and ".join(each.reference or "a mapping" for each in (other, scenario))
            raise InputError(f"{both} are both named {scenario.name!r}. Give one another `name`")
        scenarios[scenario.name] = scenario
    if sum(scenario.trials for scenario in scenarios.values()) > limits.TRIALS:
        raise InputError(f"these scenarios make more than {limits.TRIALS:,} trials, the limit")
    return list(scenarios.values())


def load_file(path: Path, asked: Overrides) -> Scenario:
    """The scenario in a file."""
    bundled = catalog.bundled_name(path)
    scenario = _load(read_file(path), bundled or path.stem, path.parent, asked)
    return replace(scenario, reference=bundled, source=bundled) if bundled else scenario


def _load_mapping(mapping: Mapping[str, Any], asked: Overrides) -> Scenario:
    data = {k: v if k == "seeds" else as_in_a_file(v) for k, v in mapping.items()}
    return _load(Document("", data), "unnamed", Path(), asked)


def load_text(text: str, source: str, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """The scenario in a text, as if it stood in the file `source`."""
    path = Path(source)
    return _load(read_text(text, source), path.stem, path.parent, Overrides(values=overrides))


def name_of(path: Path) -> str:
    """The name of the scenario in a file, without loading its policies."""
    data = read_file(path).data
    given = data.get("name") if isinstance(data, dict) else None
    try:
        name = validated(ScenarioKeys, {"name": given or catalog.bundled_name(path) or path.stem})
    except Fault as fault:
        raise InputError(f"{path}: name: {fault.cause}") from None
    return str(name.name)


def _load(document: Document, name: str, folder: Path, asked: Overrides) -> Scenario:
    overrides = dict(asked.values or {})
    if document.data is None:
        raise document.error((), "is empty. A scenario needs horizon, instance and policies")
    data = document.data
    if isinstance(data, dict):
        data = {**data, "name": data.get("name") or name}
        for key, value in overrides.items():
            if key.startswith("sweep.") or key in OTHER_KEYS:
                apply(data, key, value)

    def beside(key: str) -> Path | None:
        """A path in a flag is relative to the current folder."""
        return None if {key, f"sweep.{key}"} & set(overrides) else folder

    try:
        keys = validated(ScenarioKeys, data)
        if absent := {
            copy: original
            for copy, original in keys.originals.items()
            if not (folder / copy.partition(":")[0]).exists()
        }:
            keys = validated(ScenarioKeys, data := replaced(data, absent))
        scenario = Scenario(
            name=keys.name or name,
            reference=document.source,
            source=document.source and str(Path(document.source).resolve()),
            description=keys.description,
            settings=settings_of(data, keys.settings, keys.sweep, overrides, beside("environment")),
            policies=[]
            if asked.no_policies
            else field_of(keys.policies, asked.policies, asked.only, folder, keys.print),
            metrics=[] if asked.no_policies else metrics_of(keys.metrics, beside("metrics")),
            objective=keys.objective,
            printed=keys.print,
            seeds=keys.seeds if asked.seeds is None else asked.seeds,
            overrides=overrides,
            only=asked.only,
            base={key: data[key] for key in WORLD_KEYS if key in data},
        )
        _check_size(scenario)
        _check_modules(scenario)
        _check_names(scenario)
    except Fault as fault:
        at = dotted(fault.key)
        if at.startswith("--policy"):
            below = at.removeprefix("--policy").replace(".params.", " ")
            raise InputError(f"{argument('--policy')}{below}: {fault.cause}") from None
        plain_key = ".".join(part for part in fault.key if isinstance(part, str))
        plain_key = plain_key.replace("environment.params.", "environment.")
        for key in overrides:
            whole = key.startswith("sweep.") or key in ("metrics", "environment")
            if plain_key.startswith(key) if whole else overlap(key, plain_key):
                raise InputError(f"{argument('--set')} {key}: {fault.cause}") from None
        raise document.error(fault.key, fault.cause) from None
    return scenario


def _check_size(scenario: Scenario) -> None:
    entries = len(scenario.settings) * len(scenario.policies)
    if entries > limits.ENTRIES:
        raise Fault(("policies",), f"makes {entries:,} entries; the limit is {limits.ENTRIES:,}")
    if scenario.trials > limits.TRIALS:
        raise Fault(("seeds",), f"makes {scenario.trials:,} trials; the limit is {limits.TRIALS:,}")
    if any(metric.plugin.needs_rounds for metric in scenario.metrics):
        for setting in scenario.settings:
            arms = _arms_of(setting, scenario.seeds[0])
            if setting.horizon * arms > limits.TRACE_VALUES:
                raise Fault(
                    ("metrics",),
                    f"a metric of your own needs every round, and {setting.horizon:,} rounds × "
                    f"{arms:,} arms pass the limit of {limits.TRACE_VALUES:,}",
                )


def check_column(scenario: Scenario, name: str) -> None:
    """Refuse to rank by a name that no trial can have, with two meanings, or without a direction.

    Only trials show all that an environment measures, so any name may be one of its measures.
    """
    every_setting = [scenario.declarations(setting) for setting in scenario.settings]
    declared = {column for declarations in every_setting for column in declarations.columns}
    known = [*RANKABLE, *(metric.label for metric in scenario.metrics)]
    bare_name = without_direction(name)
    has_environment = any(setting.plugins for setting in scenario.settings)
    may_be_measured = has_environment and "Did you" not in nearest(bare_name, known)
    is_in_full = column_of(name) in (bare_name, bare_name.removeprefix(OURS))
    if not (may_be_measured or is_in_full or column_of(name) in declared):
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


def _check_names(scenario: Scenario) -> None:
    at, names = "objective", [setting.name for setting in scenario.settings]
    try:
        if scenario.objective[0] and scenario.policies:
            check_column(scenario, scenario.objective[0])
        elif scenario.policies:
            check_column(scenario, OURS + "value")  # which ranks it if it has no regret
        at = "print"
        words = {"round", *(m.column for m in MEASURES), *(m.label for m in scenario.metrics)}
        words |= {*map(short, SETTING_KEYS), *(n for p in scenario.plugins for n in p.params)}
        for setting in scenario.settings:
            words |= scenario.declarations(setting).columns
        for word in scenario.printed:
            # It may be for a policy that is left out, or for an environment's own measure.
            if word not in words and "Did you" in (hint := nearest(word, words)):
                raise InputError(f"{word!r} is no key, parameter or column. {hint}")
            if word not in words and any(word == policy.label for policy in scenario.policies):
                raise InputError(f"{word!r} is a row: give `print` in its own item of `policies`")
        at = "policies"
        for policy in scenario.policies:
            for name in policy.settings:
                check_known(f"{policy.label} is for a setting that is not here:", name, names)
    except InputError as error:
        raise Fault((at,), str(error)) from None


def _arms_of(setting: Setting, seed: int) -> int:
    """An environment is made to find out, if the answer can matter."""
    if isinstance(setting.family, Family):
        return setting.family.arms
    if setting.horizon * limits.ARMS > limits.TRACE_VALUES:
        # If it cannot be made here, its trials will say why, or it needs a cluster's nodes.
        with (
            suppress(Exception, SystemExit),
            random_state_kept(),
            redirect_stdout(sys.stderr),
            setting.family.loaded("") as (_, make),
        ):
            world = make(stream(seed, "environment"), setting.horizon)
            return int(
                world.arms if isinstance(world, Instance) else math.prod(world.problem.shape)
            )
    return 1


def _check_modules(scenario: Scenario) -> None:
    """The plugins of a trial share a process, where a name can import only one module at a time."""
    everywhere = {plugin.code for plugin in scenario.plugins[len(scenario.policies) :]}
    everywhere |= {code for plugin in scenario.plugins for code in plugin.codes[1:]}
    for one, other in itertools.product(
        {plugin.code for plugin in scenario.with_inner}, everywhere
    ):
        texts = {source.name: source.text for source in one.snapshot.sources}
        for source in other.snapshot.sources:
            if texts.get(source.name, source.text) != source.text and any(
                source.name.partition(".")[0] in late_imports(each)
                for each in (*one.snapshot.sources, *other.snapshot.sources)
            ):
                raise Fault(
                    (),
                    f"{one.name} and {other.name} each have a module {source.name}, which is "
                    "imported inside a function. Import it at the top of the file, or rename one",
                )
