"""A scenario's `metrics`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capbench.common import limits
from capbench.plugins.configured import Plugin
from capbench.plugins.kinds import METRIC
from capbench.scenario.naming import label_of, plugins_of
from capbench.scenario.schema import Fault, MetricKeys


@dataclass(frozen=True)
class Metric:
    """One version of a metric. `better` is ``lower`` or ``higher``."""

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
            metrics[label] = Metric(label, keys.better, plugin)
    if len(metrics) > limits.METRICS:
        raise Fault(("metrics",), f"makes {len(metrics):,} metrics; the limit is {limits.METRICS}")
    return list(metrics.values())
