"""The ranges over which a policy is tuned: its own `tune`, or those that a built-in brings."""

from collections.abc import Iterable, Mapping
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


def _refusal(plugin: Plugin, name: str, values: Iterable[Any]) -> str | None:
    try:
        plugin.variants([{name: value} for value in values])
    except InputError as error:
        return str(getattr(error, "cause", error))
    return None


def checked_ranges(plugin: Plugin, ranges: Mapping[str, Draw], at: Key) -> dict[str, Draw]:
    """Refuse a range that holds a value which its parameter does not take.

    For a parameter that takes only whole numbers, the ends of any range become ints.
    """
    checked = dict(ranges)
    for name, draw in ranges.items():
        if cause := _refusal(plugin, name, draw.values):
            raise Fault((*at, "tune", name), cause)
        if draw.kind in ("uniform", "loguniform"):
            low, high = draw.values
            between = low + (high - low) / 2**0.5
            if not _refusal(plugin, name, [between]):
                continue
            if low % 1 or high % 1 or _refusal(plugin, name, [round(between)]):
                cause = "does not take every number in this range. List its values under `choice`"
                raise Fault((*at, "tune", name), cause)
            checked[name] = Draw(draw.kind, (int(low), int(high)))
    return checked
