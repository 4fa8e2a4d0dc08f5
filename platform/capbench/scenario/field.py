"""The field of a scenario: the policies of its `policies` together with those of `--policy`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from capbench.common import limits
from capbench.errors import argument
from capbench.parsing.reader import Key
from capbench.scenario.faults import Fault
from capbench.scenario.items import items_by_key
from capbench.scenario.policies import PolicyEntry, PrintNames, ablations_of, policy_entries_of

POLICY_FLAG = "--policy"
"""The key of a fault in a policy that was added by that flag."""

# `NAME as LABEL`, where the name may have parameters or be a path with spaces.
_WITH_LABEL = re.compile(r"(?P<name>[\w.:-]+|.+?(?:\)|\.py(?::[\w.]+)?))\s+as\s+(?P<label>.+)")


class _Placed(NamedTuple):
    """An entry, and the key at which it was given."""

    at: Key
    policy: PolicyEntry


def field_of(
    listed: object, added: Sequence[object], only: bool, folder: Path | None, names: PrintNames
) -> list[PolicyEntry]:
    """Return a scenario's listed policies with the added ones, or with `only`, just the added.

    An added item that is the label of a listed policy means that policy.
    """
    in_file = _listed(listed, only, folder, names)
    field = [] if only else in_file.copy()
    for item in added:
        with_that_label = [policy for _, policy in in_file if policy.label == item]
        for policy in with_that_label or _added(item):
            if not any(_is_same_entry(policy, other) for _, other in field):
                field.append(_Placed((POLICY_FLAG,), policy))
    if not field:
        cause = f"is missing: list at least one, or give {argument(POLICY_FLAG)}"
        raise Fault(("policies",), cause)
    field = _told_apart(field)
    _check_labels(field)
    return [policy for _, policy in field]


def _is_same_entry(one: PolicyEntry, other: PolicyEntry) -> bool:
    return (one.label, one.version, one.settings) == (other.label, other.version, other.settings)


def _listed(listed: object, only: bool, folder: Path | None, names: PrintNames) -> list[_Placed]:
    placed: list[_Placed] = []
    for at, item in items_by_key(listed, "policies").items():
        try:
            if isinstance(item, dict) and "from" in item:
                above = [policy for _, policy in placed]
                entries = list(ablations_of(item, at, folder, names, above))
            else:
                entries = policy_entries_of(item, at, folder, names)
        except Fault:
            if only:  # A broken policy that is not asked for stops nothing.
                continue
            raise
        placed += [_Placed(at, replace(entry, listed=True)) for entry in entries]
        if len(placed) > limits.ENTRIES:
            raise Fault(("policies",), f"makes more than {limits.ENTRIES:,} entries, the limit")
    return _told_apart(placed)


def _added(item: object) -> list[PolicyEntry]:
    """Read a `--policy`. ``P as LABEL`` gives a label, unless all of it is the name of a file."""
    try:
        return policy_entries_of(item, (POLICY_FLAG,), None)
    except Fault:
        match = _WITH_LABEL.fullmatch(item.strip()) if isinstance(item, str) else None
        if match is None:
            raise
    return policy_entries_of(match.groupdict(), (POLICY_FLAG,), None)


def _told_apart(field: Sequence[_Placed]) -> list[_Placed]:
    """Give classes of one name from different modules the module's name in their default label."""
    modules_by_label = defaultdict(set)
    for _, policy in field:
        modules_by_label[policy.label].add(policy.code.module)
    renamed = []
    for at, policy in field:
        is_entry_point = policy.code.reference == policy.code.name
        if len(modules_by_label[policy.label]) > 1 and not policy.labelled and not is_entry_point:
            policy = replace(policy, label=f"{policy.code.module}:{policy.label}")
        renamed.append(_Placed(at, policy))
    return renamed


def _check_labels(field: Sequence[_Placed]) -> None:
    """Two entries may share a label only if they play different settings."""
    earlier_by_label: defaultdict[str, list[PolicyEntry]] = defaultdict(list)
    for at, policy in field:
        for other in earlier_by_label[policy.label]:
            if not policy.settings or any(map(other.plays, policy.settings)):
                cause = f"a second entry has the label {policy.label!r}. Give one a `label`"
                raise Fault(at, cause)
        earlier_by_label[policy.label].append(policy)
