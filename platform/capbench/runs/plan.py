"""A scenario as a request: the records and files that the store keeps of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import yaml

from capbench import theory
from capbench.errors import NotApplicable
from capbench.model.instance import Instance
from capbench.runs import commands
from capbench.scenario.contenders import Contender
from capbench.scenario.loading import Scenario
from capbench.scenario.setting import Setting
from capbench.scenario.sweep import readable
from capbench_tracking.credentials import redacted
from capbench_tracking.records import (
    Bound,
    PolicyRecord,
    Request,
    SettingRecord,
    spans_of,
    spelled_seeds,
)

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
    """Made where the command is typed, so that a cluster needs none of the user's files.

    `replays` has the command that replays a trial, by setting id and label.
    """

    scenario: Scenario
    request: Request
    files: dict[str, bytes]
    replays: dict[tuple[str, str], str]


def plan_of(scenario: Scenario, owner: str, origin: Mapping[str, str]) -> Plan:
    """The request for a scenario."""
    reproduce = redacted(commands.reproduce(scenario, origin["command"]))
    request = Request(
        scenario=scenario.name,
        description=scenario.description,
        owner=owner,
        spans=spans_of(scenario.seeds),
        settings=[_setting_record(scenario, setting) for setting in scenario.settings],
        policies=[_policy_record(contender) for contender in scenario.contenders],
        provenance={**origin, "scenario": scenario.source, "reproduce": reproduce},
    )
    return Plan(
        scenario=scenario,
        request=request,
        files={"scenario.yaml": _resolved(scenario).encode()},
        replays={
            (setting.id, contender.label): commands.replay(scenario, setting, contender)
            for setting in scenario.settings
            for contender in scenario.contenders
        },
    )


def source_files(contender: Contender) -> dict[str, bytes]:
    """A plugin's modules, by their paths as artifacts."""
    return {
        f"source/{source.relative_path}": redacted(text).encode(errors="surrogateescape")
        for source in contender.code.snapshot.sources
        if source.path.endswith(".py")
        for text in [source.text.decode(errors="surrogateescape")]
    }


def _policy_record(contender: Contender) -> PolicyRecord:
    return PolicyRecord(
        label=contender.label,
        version=contender.version,
        name=commands.from_here(contender.code.reference) or contender.code.name,
        summary=contender.plugin.summary,
        params=contender.plugin.params,
        origin=contender.code.reference or f"{contender.code.module}:{contender.code.qualname}",
        source=contender.code.digest,
        files={str(file.path): file.digest for file in contender.plugin.data.files.values()},
    )


def _setting_record(scenario: Scenario, setting: Setting) -> SettingRecord:
    return SettingRecord(
        id=setting.id,
        name=setting.name,
        horizon=setting.horizon,
        swept={key: readable(value) for key, value in setting.swept.items()},
        instance=setting.family.written(),
        bounds=[bound for bound in _bounds(scenario, setting) if bound.value < float("inf")],
    )


def _bounds(scenario: Scenario, setting: Setting) -> Iterator[Bound]:
    """Each theorem that applies to all of the first instances, as its mean over them."""
    seeds = scenario.seeds[: 1 if setting.family.is_fixed else _BOUND_SEEDS]
    instances = [setting.family.instance(seed) for seed in seeds]
    for theorem, label in _REGRET_BOUNDS.items():
        with suppress(NotApplicable, OverflowError):
            value = fmean(theorem(instance, setting.horizon) for instance in instances)
            yield Bound(key=theorem.__name__, label=label, measure="regret", value=value)

    # Theorem 1 speaks of one arm at one δ, so it needs the policies to agree on that.
    usual = min(2 / setting.horizon, 0.5)
    deltas = {c.plugin.params["delta"] or usual for c in scenario.contenders if _has_delta(c)} or {
        usual
    }
    first = instances[0]
    if first.arms == 1 and first.reward == "additive" and first.utility and len(deltas) == 1:
        (delta,) = deltas
        with suppress(NotApplicable):
            value = fmean(
                theory.theorem_1(utility=mu, sigma=first.sigma or 0, delta=delta)
                for instance in instances
                for mu in instance.utility or ()
            )
            label = "Theorem 1: lower bound on the rounds to infer a capacity"
            yield Bound(key="theorem_1", label=label, measure="convergence_time", value=value)


def _has_delta(contender: Contender) -> bool:
    return contender.code.built_in and "delta" in contender.plugin.params


def _resolved(scenario: Scenario) -> str:
    """A scenario file for the same trials, with the flags' changes written in."""
    sweep: dict[str, list[Any]] = {}
    for setting in scenario.settings:
        for key, value in setting.swept.items():
            if value not in sweep.setdefault(key, []):
                sweep[key].append(value)
    policies = [
        {
            "name": commands.from_here(contender.code.reference) or contender.code.name,
            "label": contender.label,
            "params": contender.plugin.params,
            "resources": contender.resources.model_dump(exclude_defaults=True),
        }
        for contender in scenario.contenders
    ]
    data = {
        "name": scenario.name,
        "description": scenario.description,
        "seeds": spelled_seeds(scenario.seeds),
        **scenario.base,
        "sweep": sweep,
        "policies": policies,
    }
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, default_flow_style=None)
