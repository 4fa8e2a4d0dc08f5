"""From a scenario's `policies` and from `--policy` to versions of policies with labels."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from capbench.common import limits
from capbench.errors import FieldError, InputError, argument, nearest
from capbench.parsing.calls import call_form, spelled
from capbench.parsing.reader import Key
from capbench.plugins import registry
from capbench.plugins.configured import Plugin
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import plain
from capbench.plugins.versions.code import Code
from capbench.scenario.items import grid_of, label_of, parameters_at, plugins_of
from capbench.scenario.schema import (
    AblationKeys,
    Fault,
    PolicyKeys,
    ResourceKeys,
    ranges_of,
    validated,
)
from capbench.worlds.draws import Draw
from capbench_tracking.formats.printed import Printed, assignments

Names = Mapping[str, str]
"""A scenario's `print`."""

_LABELLED = re.compile(r"(?P<name>[\w.:-]+|.+?(?:\)|\.py(?::[\w.]+)?))\s+as\s+(?P<label>.+)")


class Ablation(NamedTuple):
    """How an entry follows from the one labelled `base`. `code` is its own class, if it has one."""

    base: str
    changes: dict[str, Any]
    code: Code | None
    folder: Path | None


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
    look: dict[str, Any] = dataclasses.field(default_factory=dict)  # its `print` and `style`
    ablation: Ablation | None = None

    @property
    def version(self) -> str:
        return self.plugin.version

    @property
    def code(self) -> Code:
        return self.plugin.code

    def plays(self, setting: str) -> bool:
        return not self.settings or setting in self.settings


def _look(keys: PolicyKeys, label: str, swept: Mapping[str, Any], names: Names) -> dict[str, Any]:
    """`label` is without the swept parameters, whose `names` for print go into the row's."""
    printed = keys.print and Printed(keys.print)
    if swept and (printed or names.keys() & swept):
        pairs = [(Printed(names[k]) if k in names else k, spelled(v)) for k, v in swept.items()]
        printed = Printed.of(printed or label, " (", assignments(pairs), ")")
    return {k: v for k, v in {"print": str(printed or ""), "style": keys.style}.items() if v}


def policy_entries_of(
    item: Any, at: Key, folder: Path | None, names: Names | None = None
) -> list[PolicyEntry]:
    """What one item of `policies` stands for: several if it has a sweep."""
    keys, plugins = plugins_of(POLICY, PolicyKeys, item, at, folder)
    if swept := next((name for name in keys.tune or () if name in keys.sweep), None):
        raise Fault((*at, "tune", swept), "is swept too")
    ranges = keys.tune and checked_ranges(plugins[0], keys.tune, at)
    fixed = {name: value for name, value in plugins[0].given.items() if name not in keys.sweep}
    stem = keys.label or call_form(plugins[0].code.name, fixed)
    return [
        PolicyEntry(
            label=label_of(keys, plugin),
            labelled=keys.label is not None,
            plugin=plugin,
            resources=keys.resources,
            ranges=ranges,
            tuned=plain(keys.tuned),
            settings=keys.settings,
            look=_look(keys, stem, {name: plugin.given[name] for name in keys.sweep}, names or {}),
        )
        for plugin in plugins
    ]


def ablated(entry: PolicyEntry, base: PolicyEntry) -> PolicyEntry:
    """An entry with its changes made to `base`. It is never tuned itself."""
    assert entry.ablation
    _, changes, code, folder = entry.ablation
    # With the files and policies that it has read already, since a cluster could not read them.
    known = {**entry.plugin.inner, **base.plugin.inner}
    start = replace(base.plugin, data=entry.plugin.data, inner=known)
    (plugin,) = start.variants([changes], code, folder)
    return replace(
        entry,
        plugin=plugin,
        ranges={},
        settings=base.settings,
        tuned={"from": base.label, "over": base.tuned.get("over", {})} if base.tuned else {},
        ablation=entry.ablation._replace(base=base.label),
    )


def _ablations_of(
    item: dict[str, Any], at: Key, folder: Path | None, names: Names, above: list[PolicyEntry]
) -> Iterator[PolicyEntry]:
    """What an item with `from` stands for. It follows each entry that has that label."""
    keys = validated(AblationKeys, item, at)
    for key in item.keys() & {"tune", "tuned", "settings"}:
        raise Fault((*at, key), "cannot stand beside `from`: it comes from that entry")
    if not (bases := [entry for entry in above if entry.label == keys.base]):
        hint = nearest(keys.base, (entry.label for entry in above))
        raise Fault((*at, "from"), f"no entry above this one has the label {keys.base!r}. {hint}")
    try:
        code = None if keys.name is None else registry.find(keys.name, folder, POLICY)
    except InputError as error:
        raise Fault((*at, "name"), str(error)) from None
    for changes, base in itertools.product(grid_of(keys.params, keys.sweep, at), bases):
        swept = {name: plain(changes[name]) for name in keys.sweep}
        stem = keys.label or call_form(code.name if code else keys.base, plain(keys.params))
        entry = replace(
            base,
            label=call_form(stem, swept)[:200],
            labelled=True,
            resources=keys.resources if "resources" in item else base.resources,
            look=_look(keys, stem, swept, names),
            ablation=Ablation(keys.base, changes, code, folder),
        )
        with parameters_at(at, keys.sweep):
            entry = ablated(entry, base)
        yield entry


def _added(item: Any) -> list[PolicyEntry]:
    """What `--policy` stands for. ``P as LABEL`` gives a label, unless a file has that name."""
    try:
        return policy_entries_of(item, ("--policy",), None)
    except Fault:
        if not isinstance(item, str) or not (match := _LABELLED.fullmatch(item.strip())):
            raise
    return policy_entries_of(match.groupdict(), ("--policy",), None)


def field_of(
    listed: Any, added: Sequence[Any], only: bool, folder: Path | None, names: Names
) -> list[PolicyEntry]:
    """The policies of a scenario with those `added`. A text there may be one of its labels."""
    items = [] if listed is None else listed if isinstance(listed, list) else [listed]
    own: list[tuple[Key, PolicyEntry]] = []
    for place, item in enumerate(items):
        at = ("policies", place) if isinstance(listed, list) else ("policies",)
        try:
            if isinstance(item, dict) and "from" in item:
                found = list(_ablations_of(item, at, folder, names, [entry for _, entry in own]))
            else:
                found = policy_entries_of(item, at, folder, names)
            own += [(at, replace(entry, listed=True)) for entry in found]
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
