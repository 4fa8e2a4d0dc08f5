"""The ranges over which a policy is tuned: its own `tune`, or those that a built-in brings."""

from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

from capbench.errors import InputError
from capbench.model.draws import Draw
from capbench.parsing.reader import Key
from capbench.plugins.configured import Plugin
from capbench.scenario.schema import Fault, ranges_of


@cache
def _built_in() -> dict[str, Any]:
    points = metadata.entry_points(group="capbench.ranges")
    return {name: ranges for point in points for name, ranges in point.load().items()}


def usual_ranges(plugin: Plugin) -> dict[str, Draw]:
    """A built-in's, for the parameters that are not given."""
    ranges = _built_in().get(plugin.code.name, {}) if plugin.code.built_in else {}
    return ranges_of({name: given for name, given in ranges.items() if name not in plugin.given})


def check_ranges(plugin: Plugin, ranges: Mapping[str, Draw], at: Key) -> None:
    """Refuse a range that holds a value which its parameter does not take."""
    for name, draw in ranges.items():
        values = list(draw.values)
        if draw.kind in ("uniform", "loguniform"):  # one that is no whole number
            values.append(values[0] + (values[1] - values[0]) / 2**0.5)
        try:
            plugin.variants([{name: value} for value in values])
        except InputError as error:
            raise Fault((*at, "tune", name), getattr(error, "cause", str(error))) from None
