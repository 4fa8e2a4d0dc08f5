"""From a scenario's `settings` and `sweep` to its settings."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from capbench.common import limits
from capbench.errors import FieldError
from capbench.parsing.calls import call_form, spelled
from capbench.parsing.notation import number_in
from capbench.parsing.reader import Key
from capbench.plugins.kinds import ENVIRONMENT
from capbench.plugins.plain import plain
from capbench.scenario.items import plugins_of
from capbench.scenario.overrides import apply, is_setting_key, overlap, setting_key
from capbench.scenario.schema import Fault, PluginKeys, SettingKeys, key_of, validated
from capbench.scenario.setting import Setting
from capbench_tracking.formats.printed import short

WORLD_KEYS = ("horizon", "instance", "environment")

Point = dict[str, tuple[Any, Key]]
"""Full keys, each with its value and where that stands in the scenario."""


def readable(value: Any) -> Any:
    """A swept value for a table's cell: a number, or a short text."""
    if isinstance(value, dict) and "name" in value and value.keys() <= {"name", "params"}:
        return call_form(str(readable(value["name"])), plain(value.get("params") or {}))
    if isinstance(value, dict) and len(value) == 1:
        ((kind, items),) = value.items()
        if kind == "ratio":
            return f"{readable(items)}M"
        if kind == "integers":
            return f"{readable(items[0])}..{readable(items[1])}"
        if isinstance(items, list):
            return f"{kind}({', '.join(str(readable(item)) for item in items)})"
    value = value.__name__ if callable(value) and hasattr(value, "__name__") else plain(value)
    if isinstance(value, str):
        number = number_in(value)
        return value if number is None else readable(number)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value if isinstance(value, int | float) else spelled(value)


def _name(values: Mapping[str, Any]) -> str:
    parts = [f"{short(key)}={readable(value)}" for key, value in values.items()]
    return ", ".join(part if len(part) <= 60 else part[:59] + "…" for part in parts) or "default"


def _full(key: Any, at: Key) -> str:
    try:
        return setting_key(key)
    except FieldError as error:
        raise Fault((*at, key), error.cause) from None


def _listed(settings: Sequence[Mapping[Any, Any]]) -> list[Point]:
    points: list[Point] = []
    for place, values in enumerate(settings):
        points.append({})
        for key, value in values.items():
            full, at = _full(key, ("settings", place)), ("settings", place, key)
            if any(overlap(full, other) for other in points[-1]):
                raise Fault(at, "is given twice")
            points[-1][full] = value, at
    return points or [{}]


def _axes(sweep: Mapping[Any, list[Any]], overrides: Mapping[str, Any]) -> dict[str, list[Point]]:
    typed: dict[str, Any] = {}
    for key in sweep:
        full = _full(key, ("sweep",))
        for other in [other for other in typed if overlap(full, other)]:
            if f"sweep.{full}" not in overrides:
                raise Fault(("sweep", key), f"sweeps the same value as {typed[other]}")
            del typed[other]
        typed[full] = key
    return {
        full: [{full: (value, ("sweep", key, place))} for place, value in enumerate(sweep[key])]
        for full, key in typed.items()
    }


def settings_of(
    data: Mapping[str, Any],
    listed: Sequence[Mapping[Any, Any]],
    sweep: Mapping[Any, list[Any]],
    overrides: Mapping[str, Any],
    folder: Path | None,
) -> list[Setting]:
    """Each listed setting at every point of the grid. An override replaces its key in both."""
    fixed = {key: value for key, value in overrides.items() if is_setting_key(key)}

    def is_free(key: str) -> bool:
        return not any(overlap(key, other) for other in fixed)

    rows = [{k: v for k, v in row.items() if is_free(k)} for row in _listed(listed)]
    axes = {key: axis for key, axis in _axes(sweep, overrides).items() if is_free(key)}
    for key, (_, at) in (item for row in rows for item in row.items()):
        if any(overlap(key, other) for other in axes):
            raise Fault(at, "is swept too. Give it in `settings` or in `sweep`")
    section = ("settings",) if listed else ("sweep",)
    if (count := len(rows) * math.prod(map(len, axes.values()))) > limits.SETTINGS:
        raise Fault(section, f"makes {count:,} settings; the limit is {limits.SETTINGS:,}")

    settings: dict[str, Setting] = {}
    for parts in itertools.product(rows, *axes.values()):
        point = {key: item for part in parts for key, item in part.items()}
        setting = _explained(data, point, fixed, folder)
        if setting.id in settings:
            if listed and fixed:
                continue  # they differed only in what is now overridden
            raise Fault(section, f"gives the setting {setting.name} twice")
        if any(setting.name == other.name for other in settings.values()):
            setting = replace(setting, name=f"{setting.name} #{len(settings) + 1}")
        settings[setting.id] = setting
    return list(settings.values())


def _setting(data: Mapping[str, Any], values: dict[str, Any], folder: Path | None) -> Setting:
    world, params = {key: data[key] for key in WORLD_KEYS if key in data}, {}
    for key, value in values.items():
        if key.startswith("environment."):
            params[key.removeprefix("environment.")] = value
        else:
            apply(world, key, value)
    if params and world.get("environment") is None:
        raise Fault(("environment", next(iter(params))), "needs a scenario with an `environment`")
    keys = validated(SettingKeys, world)
    if keys.instance is not None:
        try:
            return Setting(_name(values), keys.instance.family(keys.horizon), keys.horizon, values)
        except FieldError as error:
            raise Fault(("instance", *key_of(error.key)), error.cause) from None
    at = ("environment",)
    _, (plugin,) = plugins_of(ENVIRONMENT, PluginKeys, keys.environment, at, folder, params)
    return Setting(_name(values), plugin, keys.horizon, values)


def _explained(
    data: Mapping[str, Any], point: Point, fixed: Mapping[str, Any], folder: Path | None
) -> Setting:
    """A setting, or a fault at the value that is to blame."""
    values = {key: value for key, (value, _) in point.items()} | dict(fixed)
    try:
        return _setting(data, values, folder)
    except Fault as fault:
        at = ".".join(map(str, fault.key)).replace("environment.params.", "environment.")
        for key, (_, origin) in point.items():
            if overlap(key, at) or (key == "environment" and at.startswith(key)):
                raise Fault(origin, fault.cause) from None
        others = {key: value for key, value in values.items() if not overlap(key, at)}
        if others and _passes(data, folder):
            blamed = ", ".join(f"{key}={value}" for key, value in others.items())[:200]
            raise Fault(fault.key, f"{fault.cause} (with {blamed})") from None
        raise


def _passes(data: Mapping[str, Any], folder: Path | None) -> bool:
    """Whether the scenario is sound without its sweep and overrides, which are then to blame."""
    try:
        _setting(data, {}, folder)
    except Fault:
        return False
    return True
