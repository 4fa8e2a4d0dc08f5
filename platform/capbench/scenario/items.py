"""From an item of `policies` or `metrics`, or from `environment`, to versions of a plugin."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from capbench.common import limits
from capbench.errors import FieldError, InputError
from capbench.parsing.calls import call_form, split_call
from capbench.parsing.reader import Key
from capbench.plugins import registry
from capbench.plugins.configured import configured
from capbench.plugins.kinds import METRIC, Kind
from capbench.plugins.plugin import Plugin
from capbench.scenario.schema import Fault, MetricKeys, PluginKeys, validated

Keys = TypeVar("Keys", bound=PluginKeys)


def plugins_of(
    kind: Kind,
    schema: type[Keys],
    item: Any,
    at: Key,
    folder: Path | None,
    changed: Mapping[str, Any] | None = None,
) -> tuple[Keys, list[Plugin]]:
    """An item's keys, and a version for each point of its sweep. `changed` replaces parameters."""
    keys = validated(schema, item if isinstance(item, dict) else {"name": item}, at)
    name_at = (*at, "name") if isinstance(item, dict) else at
    if isinstance(keys.name, int | float | list | dict | None):
        raise Fault(name_at, f"must name one of the {kind.plural}, not {keys.name!r}")
    try:
        name, inline = split_call(keys.name) if isinstance(keys.name, str) else (keys.name, {})
        code = registry.find(name, folder, kind)
    except InputError as error:
        raise Fault(name_at, str(error)) from None
    sweep = getattr(keys, "sweep", {})
    for section, names, before in (("params", keys.params, inline), ("sweep", sweep, keys.params)):
        if twice := next((key for key in names if key in before or key in inline), None):
            raise Fault((*at, section, twice), "is given twice")
    grid = grid_of({**inline, **keys.params, **(changed or {})}, sweep, at)
    with parameters_at(at, sweep):
        return keys, configured(kind, code, grid, folder)


def grid_of(given: Mapping[str, Any], sweep: Mapping[str, Any], at: Key) -> list[dict[str, Any]]:
    """Some parameters at each point of a sweep."""
    if math.prod(map(len, sweep.values())) > limits.ENTRIES:
        raise Fault((*at, "sweep"), f"makes more than {limits.ENTRIES:,} entries, the limit")
    points = itertools.product(*sweep.values())
    return [{**given, **dict(zip(sweep, point, strict=True))} for point in points]


@contextmanager
def parameters_at(at: Key, sweep: Mapping[str, Any]) -> Iterator[None]:
    """Turn a refused parameter into a fault at its key."""
    try:
        yield
    except FieldError as error:
        raise Fault(
            (*at, "sweep" if error.key in sweep else "params", error.key), error.cause
        ) from None
    except InputError as error:
        raise Fault(at, str(error)) from None


def label_of(keys: Any, plugin: Plugin) -> str:
    """The `label` of its keys with the swept parameters, else its name with all that are given."""
    label = call_form(plugin.code.name, plugin.given)
    if keys.label is not None:
        label = call_form(keys.label, {key: plugin.given[key] for key in keys.sweep})
    return label if len(label) <= 200 else f"{label[:180]}… {plugin.version[:8]})"


@dataclass(frozen=True)
class Metric:
    """One version of a metric. `better` is ``lower``, ``higher``, or empty if nobody has said."""

    label: str
    better: str
    plugin: Plugin


def metrics_of(listed: Any, folder: Path | None) -> list[Metric]:
    """The metrics of a scenario, which gives none, one or a list."""
    items = [] if listed is None else listed if isinstance(listed, list) else [listed]
    metrics: dict[str, Metric] = {}
    for place, item in enumerate(items):
        at = ("metrics", place) if isinstance(listed, list) else ("metrics",)
        keys, plugins = plugins_of(METRIC, MetricKeys, item, at, folder)
        for plugin in plugins:
            if (label := label_of(keys, plugin)) in metrics:
                raise Fault(at, f"a second metric has the label {label!r}. Give one a `label`")
            metrics[label] = Metric(label, keys.better or plugin.better, plugin)
    if len(metrics) > limits.METRICS:
        raise Fault(("metrics",), f"makes {len(metrics):,} metrics; the limit is {limits.METRICS}")
    return list(metrics.values())
