"""From an item of `policies` or `metrics`, or from `environment`, to versions of a plugin.

An item is a name, or a mapping with `name`, `params` and more keys. Each function takes `at`, the
key at which the item stands, so that a fault can be shown at its line.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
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
from capbench.plugins.kinds import ENVIRONMENT, METRIC, Kind
from capbench.plugins.parameters import Params
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.code import Code
from capbench.scenario.faults import Fault
from capbench.scenario.schema import LabelledKeys, MetricKeys, PluginKeys, validated

LONGEST_LABEL = 200
Keys = TypeVar("Keys", bound=PluginKeys)
Labelled = TypeVar("Labelled", bound=LabelledKeys)
Sweep = Mapping[str, Sequence[object]]


@dataclass(frozen=True)
class Metric:
    """One version of a metric. `better` is ``lower``, ``higher``, or empty if nobody has said."""

    label: str
    better: str
    plugin: Plugin


def items_by_key(listed: object, section: str) -> dict[Key, object]:
    """Return the items of a section that has none, one or a list, each by where it stands."""
    if isinstance(listed, list):
        return {(section, position): item for position, item in enumerate(listed)}
    return {} if listed is None else {(section,): listed}


def metrics_of(listed: object, folder: Path | None) -> list[Metric]:
    """Return the metrics of a scenario's `metrics`."""
    by_label: dict[str, Metric] = {}
    for at, item in items_by_key(listed, "metrics").items():
        keys, plugins = plugins_of(METRIC, MetricKeys, item, at, folder)
        for plugin in plugins:
            label = label_of(keys, plugin)
            if label in by_label:
                raise Fault(at, f"a second metric has the label {label!r}. Give one a `label`")
            by_label[label] = Metric(label, keys.better or plugin.better, plugin)
    if len(by_label) > limits.METRICS:
        raise Fault(("metrics",), f"makes {len(by_label):,} metrics; the limit is {limits.METRICS}")
    return list(by_label.values())


def environment_of(item: object, folder: Path | None, changes: Params) -> Plugin:
    """Return the version of a scenario's `environment` with some of its parameters changed."""
    at = ("environment",)
    _, code, params = _read_item(ENVIRONMENT, PluginKeys, item, at, folder)
    with parameters_at(at, {}):
        (plugin,) = configured(ENVIRONMENT, code, [params | changes], folder)
    return plugin


def plugins_of(
    kind: Kind, schema: type[Labelled], item: object, at: Key, folder: Path | None
) -> tuple[Labelled, list[Plugin]]:
    """Return an item's keys, and a version of its plugin for each point of its sweep."""
    keys, code, params = _read_item(kind, schema, item, at, folder)
    _refuse_repeats(keys.sweep, params, (*at, "sweep"))
    grid = grid_of(params, keys.sweep, at)
    with parameters_at(at, keys.sweep):
        return keys, configured(kind, code, grid, folder)


def _read_item(
    kind: Kind, schema: type[Keys], item: object, at: Key, folder: Path | None
) -> tuple[Keys, Code, Params]:
    """Return an item's keys, its code, and its parameters with those that follow its name."""
    is_mapping = isinstance(item, dict)
    keys = validated(schema, item if is_mapping else {"name": item}, at)
    name_at = (*at, "name") if is_mapping else at
    name: Any = keys.name
    if isinstance(name, int | float | list | dict | None):
        raise Fault(name_at, f"must name one of the {kind.plural}, not {name!r}")
    params_in_name: Params = {}
    try:
        if isinstance(name, str):
            name, params_in_name = split_call(name)
        code = registry.find(name, folder, kind)
    except InputError as error:
        raise Fault(name_at, str(error)) from None
    _refuse_repeats(keys.params, params_in_name, (*at, "params"))
    return keys, code, params_in_name | keys.params


def _refuse_repeats(params: Mapping[str, object], earlier: Params, at: Key) -> None:
    for name in params:
        if name in earlier:
            raise Fault((*at, name), "is given twice")


def grid_of(params: Params, sweep: Sweep, at: Key) -> list[Params]:
    """Return some parameters together with the swept ones, for each point of a sweep."""
    if math.prod(map(len, sweep.values())) > limits.ENTRIES:
        raise Fault((*at, "sweep"), f"makes more than {limits.ENTRIES:,} entries, the limit")
    points = itertools.product(*sweep.values())
    return [params | dict(zip(sweep, point, strict=True)) for point in points]


@contextmanager
def parameters_at(at: Key, sweep: Sweep) -> Iterator[None]:
    """Turn the error for a refused parameter into a fault at that parameter's key."""
    try:
        yield
    except FieldError as error:
        section = "sweep" if error.key in sweep else "params"
        raise Fault((*at, section, error.key), error.cause) from None
    except InputError as error:
        raise Fault(at, str(error)) from None


def label_of(keys: LabelledKeys, plugin: Plugin) -> str:
    """Return an item's `label` with its swept parameters, or else its name with all given ones."""
    if keys.label is None:
        label = call_form(plugin.code.name, plugin.given)
    else:
        label = call_form(keys.label, {name: plugin.given[name] for name in keys.sweep})
    if len(label) > LONGEST_LABEL:
        return f"{label[:180]}… {plugin.version[:8]})"
    return label
