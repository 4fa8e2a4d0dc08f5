"""From a scenario's `policies` and from `--policy` to versions of policies with labels."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from capbench.common import limits
from capbench.errors import InputError, argument, nearest
from capbench.parsing.calls import call_form, spelled
from capbench.parsing.reader import Key
from capbench.plugins import registry
from capbench.plugins.configured import variants
from capbench.plugins.kinds import POLICY
from capbench.plugins.plain import plain
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.code import Code
from capbench.scenario.items import grid_of, label_of, parameters_at, plugins_of
from capbench.scenario.ranges import checked_ranges
from capbench.scenario.schema import (
    AblationKeys,
    Fault,
    PolicyKeys,
    ResourceKeys,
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


Placed = tuple[Key, PolicyEntry]
"""An entry, and where it was given."""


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
    (plugin,) = variants(start, [changes], code, folder)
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
    for key in ("tune", "tuned", "settings"):
        if key in item:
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


def _listed(listed: Any, only: bool, folder: Path | None, names: Names) -> list[Placed]:
    """The entries of a scenario's `policies`, which is one item or a list."""
    if isinstance(listed, list):
        items: dict[Key, Any] = {("policies", place): item for place, item in enumerate(listed)}
    else:
        items = {} if listed is None else {("policies",): listed}
    placed: list[Placed] = []
    for at, item in items.items():
        try:
            if isinstance(item, dict) and "from" in item:
                above = [entry for _, entry in placed]
                found = list(_ablations_of(item, at, folder, names, above))
            else:
                found = policy_entries_of(item, at, folder, names)
            placed += [(at, replace(entry, listed=True)) for entry in found]
        except Fault:
            if not only:  # with --only, a broken policy that is not asked for stops nothing
                raise
        if len(placed) > limits.ENTRIES:
            raise Fault(("policies",), f"makes more than {limits.ENTRIES:,} entries, the limit")
    return list(_told_apart(placed))


def field_of(
    listed: Any, added: Sequence[Any], only: bool, folder: Path | None, names: Names
) -> list[PolicyEntry]:
    """The policies of a scenario with those `added`. A text there may be one of its labels."""
    own = _listed(listed, only, folder, names)
    field = [] if only else own.copy()
    for item in added:
        named = [policy for _, policy in own if policy.label == item]
        for policy in named or _added(item):
            same = (c for _, c in field if (c.label, c.version) == (policy.label, policy.version))
            if all(other.settings != policy.settings for other in same):
                field.append((("--policy",), policy))
    if not field:
        raise Fault(("policies",), f"is missing: list at least one, or give {argument('--policy')}")
    field = list(_told_apart(field))
    _check_labels(field)
    return [policy for _, policy in field]


def _check_labels(field: list[Placed]) -> None:
    """Two entries may share a label only if they play different settings."""
    earlier: dict[str, list[PolicyEntry]] = {}
    for at, policy in field:
        for other in earlier.setdefault(policy.label, []):
            if not policy.settings or any(map(other.plays, policy.settings)):
                cause = f"a second entry has the label {policy.label!r}. Give one a `label`"
                raise Fault(at, cause)
        earlier[policy.label].append(policy)


def _told_apart(field: list[Placed]) -> Iterator[Placed]:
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
