"""The ranges that tuning searches, checked against what a policy's parameters take."""

import math
from collections.abc import Iterable, Mapping

from capbench.errors import FieldError, InputError
from capbench.parsing.reader import Key
from capbench.plugins.configured import variants
from capbench.plugins.parameters import Params
from capbench.plugins.plugin import Plugin
from capbench.scenario.faults import Fault
from capbench.scenario.values import read_ranges
from capbench.worlds.draws import Draw, DrawKind


def usual_ranges(plugin: Plugin) -> dict[str, Draw]:
    """Return the ranges that a policy's class brings, for the parameters that were not given."""
    try:
        return checked_ranges(plugin, read_ranges(_open_ranges(plugin)), ())
    except FieldError as error:
        raise InputError(f"{plugin.code.name}.ranges: {error}") from None
    except Fault as fault:
        raise InputError(f"{plugin.code.name}.ranges: {fault.key[-1]}: {fault.cause}") from None


def _open_ranges(plugin: Plugin) -> Params:
    """Those of a policy that it wraps count too, under names such as `policy.delta`."""
    ranges = {name: values for name, values in plugin.ranges.items() if name not in plugin.given}
    for outer_name in plugin.params:
        wrapped = plugin.inner_at(outer_name)
        if wrapped and outer_name not in ranges:
            for name, values in _open_ranges(wrapped).items():
                ranges[f"{outer_name}.{name}"] = values
    return ranges


def checked_ranges(plugin: Plugin, ranges: Mapping[str, Draw], at: Key) -> dict[str, Draw]:
    """Refuse a range that holds a value which its parameter does not take.

    For a parameter that takes only whole numbers, the ends of any range become ints.
    """
    return {
        name: _checked(plugin, name, draw, (*at, "tune", name)) for name, draw in ranges.items()
    }


def _checked(plugin: Plugin, name: str, draw: Draw, at: Key) -> Draw:
    refusal = _refusal(plugin, name, draw.values)
    if refusal:
        raise Fault(at, refusal)
    if draw.kind not in (DrawKind.UNIFORM, DrawKind.LOGUNIFORM):
        return draw
    low, high = draw.values
    fraction = low + (high - low) / math.sqrt(2)  # It lies within the range, and is never whole.
    if not _refusal(plugin, name, [fraction]):
        return draw
    if low % 1 or high % 1 or _refusal(plugin, name, [round(fraction)]):
        raise Fault(at, "does not take every number in this range. List its values under `choice`")
    return Draw(draw.kind, (int(low), int(high)))


def _refusal(plugin: Plugin, name: str, values: Iterable[object]) -> str | None:
    """Return why a parameter does not take one of some values, or None if it takes them all."""
    try:
        variants(plugin, [{name: value} for value in values])
    except FieldError as error:
        return error.cause
    except InputError as error:
        return str(error)
    return None
