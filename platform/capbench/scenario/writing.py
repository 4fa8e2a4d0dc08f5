"""A scenario as a file again, with what the flags changed written in."""

import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from capbench.plugins.makers import key_of
from capbench.plugins.plain import plain
from capbench.plugins.plugin import Plugin
from capbench.scenario.loading import Scenario
from capbench.scenario.overrides import replaced
from capbench.scenario.policies import PolicyEntry

Naming = Callable[[Plugin], str]


def _with_items(
    value: Any, given: Any, outer: Plugin, name: Naming, path: Callable[[Path], str]
) -> Any:
    """Parameters, with each policy among them that has a source of its own named by that."""
    inner = outer.inner.get(key_of(given))
    if inner is not None:
        return item_of(inner, name, path) if inner.is_users else given
    if isinstance(value, dict):
        return {key: _with_items(value[key], given[key], outer, name, path) for key in value}
    if isinstance(value, list):
        return [_with_items(*pair, outer, name, path) for pair in zip(value, given, strict=True)]
    return value


def item_of(plugin: Plugin, name: Naming, path: Callable[[Path], str] = str) -> dict[str, Any]:
    """Its name and its given parameters. Every file is named, so that none is found by chance."""
    files = {typed: path(file.path) for typed, file in plugin.data.files.items()}
    located = _with_items(replaced(plugin.params, files), plugin.params, plugin, name, path)
    params = {k: v for k, v in located.items() if k in plugin.given or v != plugin.params[k]}
    return {"name": name(plugin), **({"params": params} if params else {})}


def policy_item(
    policy: PolicyEntry, name: Naming, path: Callable[[Path], str] = str
) -> dict[str, Any]:
    more = {
        "resources": policy.resources.model_dump(exclude_defaults=True),
        "tuned": policy.tuned,
        "settings": list(policy.settings),
    }
    item = {**item_of(policy.plugin, name, path), "label": policy.label}
    return item | {key: value for key, value in more.items() if value} | policy.look


def _policy_items(
    scenario: Scenario, name: Naming, path: Callable[[Path], str]
) -> list[dict[str, Any]]:
    """An ablation keeps its `from`, if that entry is above it, so that it goes on following."""
    items: list[dict[str, Any]] = []
    for policy in scenario.policies:
        item, ablation = policy_item(policy, name, path), policy.ablation
        if ablation and any(other["label"] == ablation.base for other in items):
            # As the item has them, since it names files by their way from the new place.
            params = {k: item["params"].get(k, plain(v)) for k, v in ablation.changes.items()}
            inherited = ("params", "tuned", "settings", *([] if ablation.code else ["name"]))
            own = {key: value for key, value in item.items() if key not in inherited}
            item = {"from": ablation.base, **own, **({"params": params} if params else {})}
        if "from" not in item or item not in items:
            items.append(item)
    return items


def _world(scenario: Scenario, item: Callable[[Plugin], dict[str, Any]]) -> dict[str, Any]:
    base, rows = plain(scenario.base), [plain(setting.swept) for setting in scenario.settings]
    for row, setting in zip(rows, scenario.settings, strict=True):
        for environment in setting.plugins:
            own = item(environment)
            for key in [key for key in row if key.startswith("environment.")]:
                row[key] = own["params"].pop(key.removeprefix("environment."))
            if "environment" in row:
                row["environment"] = own
                base.pop("environment", None)
            elif base.get("environment") is not None:
                base["environment"] = own
    sweep: dict[str, list[Any]] = {}
    for key, value in (pair for row in rows for pair in row.items()):
        if value not in sweep.setdefault(key, []):
            sweep[key].append(value)
    is_grid = all(len(row) == len(sweep) for row in rows)
    points = itertools.islice(itertools.product(*sweep.values()), len(rows) + 1)
    if is_grid and [dict(zip(sweep, point, strict=True)) for point in points] == rows:
        return {**base, **({"sweep": sweep} if sweep else {})}
    return {**base, "settings": rows}


def as_yaml(data: Mapping[str, Any]) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    return yaml.dump(
        data, Dumper=Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def scenario_text(
    scenario: Scenario, seeds: str, name: Naming, path: Callable[[Path], str] = str
) -> str:
    """A file for the same trials. `name` and `path` say how it reaches plugins and their files."""
    metrics = []
    for metric in scenario.metrics:
        item = {**item_of(metric.plugin, name, path), "label": metric.label}
        if metric.better:
            item["better"] = metric.better
        metrics.append(item)
    objective = {k: v for k, v in zip(("name", "better"), scenario.objective, strict=True) if v}
    return as_yaml(
        {
            "name": scenario.name,
            "description": scenario.description,
            "seeds": seeds,
            **_world(scenario, lambda plugin: item_of(plugin, name, path)),
            "policies": _policy_items(scenario, name, path),
            **({"print": scenario.printed} if scenario.printed else {}),
            **({"metrics": metrics} if metrics else {}),
            **({"objective": objective} if objective else {}),
        }
    )
