"""From a scenario's `policies` and from `--policy` to versions of policies with labels."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from capbench.common import limits
from capbench.errors import FieldError, InputError, argument
from capbench.parsing.reader import Key
from capbench.plugins.configured import Plugin
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import plain
from capbench.plugins.versions.code import Code
from capbench.scenario.items import label_of, plugins_of
from capbench.scenario.schema import Fault, PolicyKeys, ResourceKeys, ranges_of
from capbench.worlds.draws import Draw

_LABELLED = re.compile(r"(?P<name>[\w.:-]+|.+?(?:\)|\.py(?::[\w.]+)?))\s+as\s+(?P<label>.+)")


@dataclass(frozen=True, kw_only=True)
class PolicyEntry:
    """One version of a policy under one label."""

    label: str
    labelled: bool  # whether the user chose the label
    listed: bool = False  # whether it stands in the scenario's file
    plugin: Plugin
    resources: ResourceKeys
    ranges: dict[str, Draw] | None = None  # those of its `tune`, if it has one
    # How its parameters were found, if by tuning.
    tuned: dict[str, Any] = dataclasses.field(default_factory=dict)
    settings: Sequence[str] = ()  # the names of those that it plays; empty for all

    @property
    def version(self) -> str:
        return self.plugin.version

    @property
    def code(self) -> Code:
        return self.plugin.code


def policy_entries_of(item: Any, at: Key, folder: Path | None) -> list[PolicyEntry]:
    """What one item of `policies` stands for: several if it has a sweep."""
    keys, plugins = plugins_of(POLICY, PolicyKeys, item, at, folder)
    if swept := next((name for name in keys.tune or () if name in keys.sweep), None):
        raise Fault((*at, "tune", swept), "is swept too")
    ranges = keys.tune and checked_ranges(plugins[0], keys.tune, at)
    return [
        PolicyEntry(
            label=label_of(keys, plugin),
            labelled=keys.label is not None,
            plugin=plugin,
            resources=keys.resources,
            ranges=ranges,
            tuned=plain(keys.tuned),
            settings=keys.settings,
        )
        for plugin in plugins
    ]


def _added(item: Any) -> list[PolicyEntry]:
    """What `--policy` stands for. ``P as LABEL`` gives a label, unless a file has that name."""
    try:
        return policy_entries_of(item, ("--policy",), None)
    except Fault:
        if not isinstance(item, str) or not (match := _LABELLED.fullmatch(item.strip())):
            raise
    return policy_entries_of(match.groupdict(), ("--policy",), None)


def field_of(
    listed: Any, added: Sequence[Any], only: bool, folder: Path | None
) -> list[PolicyEntry]:
    """The policies of a scenario with those `added`. A text there may be one of its labels."""
    items = [] if listed is None else listed if isinstance(listed, list) else [listed]
    own: list[tuple[Key, PolicyEntry]] = []
    for place, item in enumerate(items):
        at = ("policies", place) if isinstance(listed, list) else ("policies",)
        try:
            own += [(at, replace(c, listed=True)) for c in policy_entries_of(item, at, folder)]
        except Fault:
            if not only:  # with --only, a broken policy that is not asked for stops nothing
                raise
        if len(own) > limits.ENTRIES:
            raise Fault(("policies",), f"makes more than {limits.ENTRIES:,} entries, the limit")
    own = list(_told_apart(own))

    field = [] if only else own.copy()
    for item in added:
        named = [policy for _, policy in own if policy.label == item]
        for policy in named or _added(item):
            same = (c for _, c in field if (c.label, c.version) == (policy.label, policy.version))
            if all(other.settings != policy.settings for other in same):
                field.append((("--policy",), policy))
    if not field:
        raise Fault(("policies",), f"is missing: list at least one, or give {argument('--policy')}")
    taken: dict[str, set[str]] = {}  # the settings of each label; "" stands for all
    for at, policy in (field := list(_told_apart(field))):
        own_settings, others = set(policy.settings or [""]), taken.setdefault(policy.label, set())
        if others and ("" in others | own_settings or others & own_settings):
            raise Fault(at, f"a second entry has the label {policy.label!r}. Give one a `label`")
        others |= own_settings
    return [policy for _, policy in field]


def _told_apart(field: list[tuple[Key, PolicyEntry]]) -> Iterator[tuple[Key, PolicyEntry]]:
    """Classes of one name from different modules get the module's name in their default label."""
    modules: dict[str, set[str]] = {}
    for _, policy in field:
        modules.setdefault(policy.label, set()).add(policy.code.module)
    for at, policy in field:
        code = policy.code
        is_entry_point = code.reference == code.name
        if len(modules[policy.label]) > 1 and not policy.labelled and not is_entry_point:
            policy = replace(policy, label=f"{code.module}:{policy.label}")
        yield at, policy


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
        return checked_ranges(plugin, ranges_of(free), ())
    except FieldError as error:
        raise InputError(f"{plugin.code.name}.ranges: {error}") from None
    except Fault as fault:
        raise InputError(f"{plugin.code.name}.ranges: {fault.key[-1]}: {fault.cause}") from None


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
