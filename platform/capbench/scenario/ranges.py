"""The ranges that tuning searches, checked against what a policy's parameters take."""

from collections.abc import Iterable, Mapping
from typing import Any

from capbench.errors import FieldError, InputError
from capbench.parsing.reader import Key
from capbench.plugins.configured import variants
from capbench.plugins.plugin import Plugin
from capbench.scenario.schema import Fault
from capbench.scenario.values import read_ranges
from capbench.worlds.draws import Draw


def _free_ranges(plugin: Plugin) -> dict[str, Any]:
    free = {name: given for name, given in plugin.ranges.items() if name not in plugin.given}
    for outer in plugin.params:
        if (inner := plugin.inner_at(outer)) and outer not in free:
            free |= {f"{outer}.{name}": given for name, given in _free_ranges(inner).items()}
    return free


def usual_ranges(plugin: Plugin) -> dict[str, Draw]:
    """Those that its class and any wrapped policy bring, for the parameters not given."""
    free = _free_ranges(plugin)
    try:
        return checked_ranges(plugin, read_ranges(free), ())
    except FieldError as error:
        raise InputError(f"{plugin.code.name}.ranges: {error}") from None
    except Fault as fault:
        raise InputError(f"{plugin.code.name}.ranges: {fault.key[-1]}: {fault.cause}") from None


def _refusal(plugin: Plugin, name: str, values: Iterable[Any]) -> str | None:
    try:
        variants(plugin, [{name: value} for value in values])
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
