"""From a scenario's sweep to its settings."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from capbench.errors import FieldError
from capbench.model import limits
from capbench.parsing.calls import spelled
from capbench.parsing.notation import number_in
from capbench.parsing.reader import Key
from capbench.scenario.overrides import SETTING_KEYS, apply, overlap, setting_key
from capbench.scenario.schema import Fault, SettingKeys, validated
from capbench.scenario.setting import Setting


def readable(value: Any) -> Any:
    """A swept value for a table's cell: a number, or a short text."""
    if isinstance(value, dict) and len(value) == 1:
        ((kind, items),) = value.items()
        if kind == "ratio":
            return f"{readable(items)}M"
        if kind == "integers":
            return f"{readable(items[0])}..{readable(items[1])}"
        if isinstance(items, list):
            return f"{kind}({', '.join(str(readable(item)) for item in items)})"
    if isinstance(value, str):
        number = number_in(value)
        return value if number is None else readable(number)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value if isinstance(value, int | float) else spelled(value)


def _name(values: Mapping[str, Any]) -> str:
    parts = [f"{key.removeprefix('instance.')}={readable(v)}" for key, v in values.items()]
    return ", ".join(part if len(part) <= 60 else part[:59] + "…" for part in parts) or "default"


def settings_of(
    data: Mapping[str, Any], sweep: Mapping[Any, list[Any]], overrides: Mapping[str, Any]
) -> list[Setting]:
    """Every point of the grid. An override takes the place of a sweep over its key."""
    fixed = {key: value for key, value in overrides.items() if key in SETTING_KEYS}
    typed: dict[str, Any] = {}
    for key in sweep:
        try:
            full = setting_key(key)
        except FieldError as error:
            raise Fault(("sweep", key), error.cause) from None
        for other in [other for other in typed if overlap(full, other)]:
            if f"sweep.{full}" not in overrides:
                raise Fault(("sweep", key), f"sweeps the same value as {typed[other]}")
            del typed[other]
        if not any(overlap(full, other) for other in fixed):
            typed[full] = key
    sizes = [len(sweep[key]) for key in typed.values()]
    if math.prod(sizes) > limits.SETTINGS:
        raise Fault(
            ("sweep",), f"makes {math.prod(sizes):,} settings; the limit is {limits.SETTINGS:,}"
        )

    settings: dict[str, Setting] = {}
    for places in itertools.product(*map(range, sizes)):
        origins = {f: ("sweep", k, i) for (f, k), i in zip(typed.items(), places, strict=True)}
        values = {full: sweep[key][i] for full, (_, key, i) in origins.items()} | fixed
        keys = _checked(data, values, origins)
        setting = Setting(_name(values), keys.instance.family(), keys.horizon, values)
        if setting.id in settings:
            raise Fault(("sweep",), f"gives the setting {setting.name} twice")
        if any(setting.name == other.name for other in settings.values()):
            setting = replace(setting, name=f"{setting.name} #{len(settings) + 1}")
        settings[setting.id] = setting
    return list(settings.values())


def _checked(
    data: Mapping[str, Any], values: Mapping[str, Any], origins: Mapping[str, Key]
) -> SettingKeys:
    point = {key: data[key] for key in ("horizon", "instance") if key in data}
    for key, value in values.items():
        apply(point, key, value)
    try:
        return validated(SettingKeys, point)
    except Fault as fault:
        at = ".".join(map(str, fault.key))
        origin = next((origin for key, origin in origins.items() if overlap(key, at)), None)
        if origin is not None:
            raise Fault(origin, fault.cause) from None
        if others := {key: value for key, value in values.items() if not overlap(key, at)}:
            with_others = f" (with {', '.join(f'{k}={v}' for k, v in others.items())[:200]})"
            raise Fault(fault.key, fault.cause + with_others * _passes(data)) from None
        raise


def _passes(data: Mapping[str, Any]) -> bool:
    """Whether the scenario is sound without its sweep and overrides, which are then to blame."""
    try:
        validated(SettingKeys, {key: data.get(key) for key in ("horizon", "instance")})
    except Fault:
        return False
    return True
