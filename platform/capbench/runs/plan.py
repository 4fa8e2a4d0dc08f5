"""A scenario as a request: the records and files that the store keeps of it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from capbench import theory
from capbench.errors import InputError, NotApplicable
from capbench.execution.entry import Entry
from capbench.execution.tasks import Needs
from capbench.plugins.configured import Plugin
from capbench.plugins.versions.code import Code, hashed
from capbench.runs import provenance
from capbench.runs.options import Options
from capbench.runs.sharing.trust import note_as_own
from capbench.scenario.loading import Scenario
from capbench.scenario.policies import PolicyEntry
from capbench.scenario.setting import Family, Setting
from capbench.scenario.sweep import readable
from capbench.scenario.writing import Naming, as_yaml, policy_item, scenario_text
from capbench.worlds.instance import Instance
from capbench_tracking.credentials import line_with_token
from capbench_tracking.records import (
    DETAILED_SEEDS,
    Bound,
    MetricRecord,
    PolicyRecord,
    Request,
    SettingRecord,
    spans_of,
    spelled_seeds,
)
from capbench_tracking.store.location import current_owner

SOURCE_FOLDERS = {"policy": "source", "environment": "environment", "metric": "metrics"}
_BOUND_SEEDS = 100
_REGRET_BOUNDS: dict[Callable[[Instance, int], float], str] = {
    theory.theorem_3: "Theorem 3: lower bound, on the worst instance only",
    theory.theorem_4: "Theorem 4: lower bound, only as T → ∞",
    theory.theorem_5: "Theorem 5: upper bound for pc-capul",
    theory.theorem_6: "Theorem 6: upper bound for pc-capul, any utilities",
    theory.theorem_7: "Theorem 7: upper bound for pc-capul, refined",
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A scenario with its request. It is made where the command is typed, so that a cluster needs
    none of the user's files.

    `replays` has the command that replays a trial, by setting name and label.
    """

    scenario: Scenario
    request: Request
    files: dict[str, bytes]
    replays: dict[tuple[str, str], str]

    @cached_property
    def entries(self) -> list[Entry]:
        """Each once, however many labels it has."""
        scenario = self.scenario
        metrics = list({m.plugin.version: m.plugin for m in scenario.metrics}.values())
        last_detailed = scenario.seeds[:DETAILED_SEEDS][-1]
        return [
            Entry(policy.label, policy.plugin, setting, metrics, needs_of(policy), last_detailed)
            for setting in scenario.settings
            for policy in scenario.policies_on(setting)
        ]

    def records(self, entry: Entry) -> tuple[SettingRecord, PolicyRecord]:
        """What the request says of an entry."""
        setting = next(each for each in self.request.settings if each.id == entry.setting.id)
        return setting, next(
            p for p in self.request.policies_on(setting.id) if p.label == entry.label
        )


def needs_of(policy: PolicyEntry) -> Needs:
    return Needs(**dict(policy.resources))


def plans_of(scenarios: Sequence[Scenario], options: Options) -> list[Plan]:
    """The plans for some scenarios, in the name of the current owner."""
    origin, owner = provenance.origin(), current_owner()
    plans = [plan_of(scenario, owner, origin) for scenario in scenarios]
    if not options.dry_run:
        codes = {plugin.code for scenario in scenarios for plugin in scenario.with_inner}
        note_as_own((source.text for code in codes for source in code.stored), options.location)
    return plans


def plan_of(scenario: Scenario, owner: str, origin: Mapping[str, str]) -> Plan:
    """The request for a scenario."""
    _refuse_tokens(scenario)
    reproduce = provenance.reproduce(scenario, origin["command"])
    request = Request(
        scenario=scenario.name,
        description=scenario.description,
        owner=owner,
        spans=spans_of(scenario.seeds),
        settings=[_setting_record(scenario, setting) for setting in scenario.settings],
        policies=[_policy_record(scenario, policy) for policy in scenario.policies],
        metrics=[
            MetricRecord(
                label=m.label, version=m.plugin.version, better=m.better, summary=m.plugin.summary
            )
            for m in scenario.metrics
        ],
        objective=scenario.objective[0],
        better=scenario.objective[1],
        printed=scenario.printed,
        provenance={**origin, "scenario": scenario.source, "reproduce": reproduce},
        files=_files(scenario.plugins[len(scenario.policies) :]),
        libraries=provenance.libraries(plugin.code for plugin in scenario.with_inner),
    )
    own = {(plugin.kind, plugin.code): plugin for plugin in scenario.with_inner}
    return Plan(
        scenario=scenario,
        request=request,
        files={
            "scenario.yaml": _stored_text(scenario).encode(),
            **{
                path: text
                for p in own.values()
                for path, text in source_files(p, _folder(p)).items()
            },
        },
        replays={
            (setting.name, policy.label): provenance.replay(scenario, setting, policy)
            for setting in scenario.settings
            for policy in scenario.policies_on(setting)
        },
    )


def _stored_text(scenario: Scenario) -> str:
    """It runs beside the copies of its plugins anywhere, and by itself where the originals are."""
    name = _among(_folder)
    copied = [p for p in scenario.with_inner if p.code.among_stored and p.code.reference]
    originals = {"originals": {name(plugin): plugin.code.reference for plugin in copied}}
    text = scenario_text(scenario, spelled_seeds(scenario.seeds), name)
    return text + as_yaml(originals) if copied else text


def source_files(plugin: Plugin, folder: str) -> dict[str, bytes]:
    """A plugin's modules, by their paths as artifacts."""
    return {f"{folder}/{source.relative_path}": source.text for source in plugin.code.stored}


def _refuse_tokens(scenario: Scenario) -> None:
    """Sources and parameters are stored as they are, for all who share the store to read."""
    advice = "which would be stored. Have the plugin read it from an environment variable"
    for source in {source for plugin in scenario.with_inner for source in plugin.code.stored}:
        if line := line_with_token(source.text.decode(errors="replace")):
            raise InputError(f"{source.path}:{line}: holds a token or a password, {advice}")
    for plugin in scenario.plugins:
        for name, value in plugin.params.items():
            if isinstance(value, str | list | dict) and line_with_token(str(value)):
                where = f"the parameter {name} of {plugin.code.name}"
                raise InputError(f"{where} holds a token or a password, {advice}")


def _folder(plugin: Plugin) -> str:
    """Where a request has its modules. Two plugins may each have one of the same name."""
    return f"{SOURCE_FOLDERS[plugin.kind.noun]}/{plugin.code.digest[:8]}"


def folder_in_entry(outer: Plugin, plugin: Plugin) -> str:
    """Where an entry has the modules of a plugin, or of a policy among its parameters."""
    folder = SOURCE_FOLDERS[outer.kind.noun]
    return folder if plugin is outer else f"{folder}/{plugin.code.digest[:8]}"


def _among(folder: Naming) -> Naming:
    """Names a plugin by its stored file in some folder, if it has one."""

    def name(plugin: Plugin) -> str:
        code = plugin.code
        return (
            f"{folder(plugin)}/{code.among_stored}"
            if code.among_stored
            else code.reference or code.name
        )

    return name


def _files(plugins: Iterable[Plugin]) -> dict[str, str]:
    return {str(file.path): file.digest for p in plugins for file in p.data.files.values()}


def _named(plugin: Plugin) -> dict[str, Any]:
    """As a scenario in the current folder would give it."""
    name = provenance.from_here(plugin.code.reference) or plugin.code.name
    return {"name": name, "params": plugin.params}


def _origin(code: Code) -> str:
    """A module's name and its class's, which stay when a file is moved or named another way."""
    is_file = ".py:" in code.reference
    module = (
        Path(code.reference.rpartition(":")[0]).stem if is_file else code.module.rpartition(".")[2]
    )
    return f"{module}:{code.qualname}"


def _policy_record(scenario: Scenario, policy: PolicyEntry) -> PolicyRecord:
    codes = [policy.code, *(code for code in policy.plugin.codes[1:] if code.is_users)]
    return PolicyRecord(
        label=policy.label,
        version=policy.version,
        name=_named(policy.plugin)["name"],
        summary=policy.plugin.summary,
        params=policy.plugin.params,
        origin=" of ".join(map(_origin, codes)),
        source=hashed(*(code.digest for code in codes)) if codes[1:] else codes[0].digest,
        converts=policy.plugin.converts,
        settings=[each.id for each in scenario.settings if each.name in policy.settings],
        flag=provenance.policy_flag(policy),
        files=_files([policy.plugin]),
        item=policy_item(policy, _among(partial(folder_in_entry, policy.plugin))),
    )


def _setting_record(scenario: Scenario, setting: Setting) -> SettingRecord:
    family, world = setting.family, dict[str, Any](instance={}, bounds=[])
    if isinstance(family, Plugin):
        world["environment"] = {**_named(family), "version": family.version}
        world["quantities"] = family.quantities
    else:
        bounds = _bounds(scenario, family, setting.horizon)
        world = {"instance": family.written(), "bounds": [b for b in bounds if b.value < math.inf]}
    return SettingRecord(
        id=setting.id,
        name=setting.name,
        horizon=setting.horizon,
        swept={key: readable(value) for key, value in setting.swept.items()},
        **world,
    )


def _bounds(scenario: Scenario, family: Family, horizon: int) -> Iterator[Bound]:
    """Each theorem that applies to all of the first instances, as its mean over them."""
    if family.changes is not None or family.shared["demand"]:
        return
    seeds = scenario.seeds[: 1 if family.is_fixed else _BOUND_SEEDS]
    instances = [family.instance(seed) for seed in seeds]
    for theorem, label in _REGRET_BOUNDS.items():
        with suppress(NotApplicable, OverflowError):
            value = fmean(theorem(instance, horizon) for instance in instances)
            yield Bound(key=theorem.__name__, label=label, measure="regret", value=value)

    # Theorem 1 speaks of one arm at one δ, so it needs the policies to agree on that.
    usual = min(2 / horizon, 0.5)
    deltas = {c.plugin.params["delta"] or usual for c in scenario.policies if _has_delta(c)} or {
        usual
    }
    first = instances[0]
    if first.arms == 1 and first.reward == "additive" and first.utility and len(deltas) == 1:
        (delta,) = deltas
        with suppress(NotApplicable):
            value = fmean(
                theory.theorem_1(utility=mu, sigma=float(np.max(first.sigma or 0)), delta=delta)
                for instance in instances
                for mu in instance.utility or ()
            )
            label = f"Theorem 1: lower bound on the rounds to infer a capacity, at δ = {delta:.3g}"
            yield Bound(key="theorem_1", label=label, measure="convergence_time", value=value)


def _has_delta(policy: PolicyEntry) -> bool:
    """Whether it has a parameter that could be the paper's δ."""
    delta = policy.plugin.params.get("delta", 0)
    return delta is None or (isinstance(delta, float) and 0 < delta <= 0.5)
