"""How an instance changes: its arms at given or recurring rounds, and its demand."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from capbench.common import limits
from capbench.common.streams import stream
from capbench.common.values import Records, real, whole
from capbench.errors import FieldError, below, nearest
from capbench.worlds.draws import Draw

VALUES = ("capacity", "utility", "scale")
# NaN stands for a value that the change leaves as it is.
CHANGE = np.dtype([("at", "i8"), ("arm", "i8"), *((name, "f8") for name in VALUES)])


@dataclass(frozen=True)
class Rule:
    """Changes that recur (`every` is above 0), or whose arm or values are drawn."""

    first: int
    every: int
    arm: int | None
    draws: tuple[tuple[str, Draw], ...]

    def count(self, last: int) -> int:
        """Its changes up to a round."""
        if last < self.first:
            return 0
        return (last - self.first) // self.every + 1 if self.every else 1

    def draw(self, rng: np.random.Generator, arms: int, last: int) -> Records:
        """Its changes up to a round. With a later one, the first stay the same."""
        turns = np.arange(self.count(last))
        chances = dict(zip(("arm", *VALUES), rng.random((len(turns), 4)).T, strict=True))
        changes = _blank(len(turns))
        changes["at"] = self.first + self.every * turns
        changes["arm"] = chances["arm"] * arms if self.arm is None else self.arm
        for name, draw in self.draws:
            changes[name] = draw.quantiles(chances[name])
        return changes

    def written(self) -> dict[str, Any]:
        when = {"at": self.first, "every": self.every or None, "arm": self.arm}
        draws = {name: draw.written() for name, draw in self.draws}
        return {key: value for key, value in when.items() if value is not None} | draws


def _blank(count: int) -> Records:
    changes = np.zeros(count, CHANGE)
    for name in VALUES:
        changes[name] = np.nan
    return changes


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Sequence[Mapping[str, Any]]):
    """An instance's changes by round, as mappings.

    Attributes:
        arms: the names of its curves, or the number of its other arms.
        latest: the last round in which a change begins, its place in the list, and its key.
        seed, horizon: what the rules draw from, and up to which round.
    """

    arms: tuple[str, ...] | int
    listed: tuple[Mapping[str, Any], ...]
    rules: tuple[Rule, ...]
    latest: tuple[int, int, str]
    seed: int = 0
    horizon: int = 0

    def __len__(self) -> int:
        return len(self.listed) + sum(rule.count(self.horizon) for rule in self.rules)

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        for at, arm, *values in self.records.tolist():
            given = {n: v for n, v in zip(VALUES, values, strict=True) if not math.isnan(v)}
            capacity = {"capacity": int(given["capacity"])} if "capacity" in given else {}
            yield {"at": at, "arm": arm, **given, **capacity}

    def __getitem__(self, place: Any) -> Any:
        return list(self)[place]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __hash__(self) -> int:
        return len(self)

    def __deepcopy__(self, memo: Any) -> "Schedule":
        return replace(self, listed=tuple(map(dict, self.listed)))

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 100 else f"<{len(self):,} changes>"

    @cached_property
    def records(self) -> Records:
        """All the changes, by round."""
        listed = _blank(len(self.listed))
        for name in CHANGE.names or ():
            listed[name] = [change.get(name, np.nan) for change in self.listed]
        arms = self.arms if isinstance(self.arms, int) else len(self.arms)
        drawn = (
            rule.draw(stream(self.seed, f"changes/{place}"), arms, self.horizon)
            for place, rule in enumerate(self.rules)
        )
        changes = np.concatenate([listed, *drawn])
        return changes[np.argsort(changes["at"], kind="stable")]

    def possible(self, name: str) -> list[float]:
        """Values of one kind, among them the least and the greatest that a change may give."""
        drawn = [v for rule in self.rules for n, d in rule.draws if n == name for v in d.values]
        return [change[name] for change in self.listed if name in change] + drawn

    def check(self, horizon: int) -> None:
        """Refuse a change that would never happen, too few and too many."""
        at, place, key = self.latest
        if at > horizon:
            cause = "is" if key == "at" else "puts the first change in"
            cause += f" round {at:,}, after the horizon of {horizon:,}"
            raise FieldError(f"changes[{place}].{key}", cause)
        if any(rule.count(horizon) > rule.count(self.horizon) for rule in self.rules):
            raise FieldError(
                "changes",
                f"were drawn only up to round {self.horizon:,}. For more, give instance_of "
                f"set={{'horizon': {horizon}}}",
            )
        if len(self) > limits.CHANGES:
            cause = f"makes {len(self):,} changes in a trial; the limit is {limits.CHANGES:,}"
            raise FieldError("changes", cause)

    def written(self) -> list[dict[str, Any]]:
        """As a scenario gives them."""
        return [*map(dict, self.listed), *(rule.written() for rule in self.rules)]


def schedule_of(items: object, arms: tuple[str, ...] | int, *, drawn: bool = False) -> Schedule:
    """Check a list of changes. Only with `drawn` may they recur, lack an arm or hold a `Draw`."""
    if isinstance(items, str) or not isinstance(items, Sequence):
        raise FieldError("changes", "must be a list, as in [{at: 100, arm: 0, capacity: 3}]")
    listed, rules, latest = [], [], (0, 0, "at")
    for place, item in enumerate(items):
        change = below(f"changes[{place}]", _checked, item, arms, drawn)
        every = change.get("every", 0)
        first = change.get("at", every + 1)
        latest = max(latest, (first, place, "at" if "at" in change else "every"))
        values = {name: change[name] for name in VALUES if name in change}
        if "every" in change or "arm" not in change or Draw in map(type, values.values()):
            draws = ((n, v if type(v) is Draw else Draw("choice", (v,))) for n, v in values.items())
            rules.append(Rule(first, every, change.get("arm"), tuple(draws)))
        else:
            listed.append(change)
    listed.sort(key=lambda change: change["at"])
    return Schedule(arms, tuple(listed), tuple(rules), latest)


def _checked(item: object, arms: tuple[str, ...] | int, drawn: bool) -> dict[str, Any]:
    if not isinstance(item, Mapping):
        raise FieldError("", "must be a mapping, as in {at: 100, arm: 0, capacity: 3}")
    values = ("capacity", "utility") if isinstance(arms, int) else ("scale",)
    for key in item:
        if key == "every" and not drawn:
            raise FieldError(key, "needs a scenario. List each change here with its own `at`")
        if key in VALUES and key not in values:
            raise FieldError(key, f"does not fit these arms: change their {' or '.join(values)}")
        if key not in (known := ("at", "every", "arm", *values)):
            raise FieldError(str(key), f"is not a key of a change. {nearest(str(key), known)}")
    if "at" not in item and "every" not in item:
        raise FieldError("at", "is missing: give the round from which the change holds")
    if "arm" not in item and not drawn:
        raise FieldError("arm", "is missing")
    if not item.keys() & values:
        raise FieldError("", f"changes nothing: give a {' or a '.join(values)}")
    change: dict[str, Any] = {}
    for key in filter(item.__contains__, ("at", "every", "arm", *values)):
        if key == "arm":
            change[key] = _arm(item[key], arms)
        elif drawn and isinstance(item[key], Draw):
            change[key] = item[key]
        else:
            change[key] = value_of(key, item[key], key)
    return change


def value_of(kind: str, value: object, key: str) -> float:
    """One number of a change or a draw. `key` names it in an error."""
    if kind in ("at", "every"):
        return whole(key, value, 1, limits.HORIZON)
    if kind == "capacity":
        return whole(key, value, 0, limits.PLAYS)
    return real(key, value, 0 if kind == "scale" else -limits.MAGNITUDE)


def _arm(given: object, arms: tuple[str, ...] | int) -> int:
    names, count = ((), arms) if isinstance(arms, int) else (arms, len(arms))
    if isinstance(given, str) and given in names:
        return names.index(given)
    if isinstance(given, str) and not given.isdecimal():
        hint = nearest(given, names) if names else "Only curves have names: give its number."
        raise FieldError("arm", f"there is no arm {given!r}. {hint}")
    arm = whole("arm", int(given) if isinstance(given, str) else given, 0, limits.SEED)
    if str(arm) in names and names.index(str(arm)) != arm:
        raise FieldError(
            "arm", f"could be a place or a name. For the name, write '{arm}' in quotes"
        )
    if arm >= count:
        raise FieldError("arm", f"there is no arm {arm}. The arms count from 0 to {count - 1}")
    return arm


def checked_demand(demand: object, plays: int) -> dict[str, Any]:
    """``{every, plays}``: how many plays there are, for `every` rounds each, over and over."""
    if not isinstance(demand, Mapping) or demand.keys() != {"every", "plays"}:
        raise FieldError(
            "demand", "must have `every` and `plays`, as in {every: 10, plays: [5, 9]}"
        )
    given = demand["plays"].tolist() if hasattr(demand["plays"], "tolist") else demand["plays"]
    if isinstance(given, str) or not isinstance(given, Sequence) or not given:
        raise FieldError("demand.plays", "must be a list of numbers of plays")
    levels = [whole("demand.plays", level, 0, limits.SEED) for level in given]
    if max(levels) > plays:
        raise FieldError("demand.plays", f"has {max(levels):,}, above `plays`, which is {plays:,}")
    return {"every": whole("demand.every", demand["every"], 1, limits.HORIZON), "plays": levels}


def always_covered(
    sizes: Sequence[float], changes: Schedule | None, demand: Mapping[str, Any], horizon: int
) -> bool:
    """Whether the demand covers the total capacity in every round. Scales multiply `sizes`."""
    every, levels = demand["every"], demand["plays"]

    def least(first: int, last: int) -> int:
        steps = range((first - 1) // every, (last - 1) // every + 1)[: len(levels)]
        return int(min(levels[step % len(levels)] for step in steps))

    now, total, since, floor = list(sizes), sum(sizes), 1, min(levels) + 1e-9
    records = _blank(0) if changes is None else changes.records
    for at, arm, capacity, _, scale in map(np.void.item, records):
        if at > horizon:
            break
        if at > since and total > floor and total > least(since, at - 1) + 1e-9:
            return False
        size = capacity if capacity >= 0 else scale * sizes[arm] if scale >= 0 else now[arm]
        total, now[arm], since = total + size - now[arm], size, at
    return total <= least(since, horizon) + 1e-9
