"""How an instance's arms change, at given rounds or again and again."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from capbench.common import limits
from capbench.common.streams import stream
from capbench.common.values import Records
from capbench.errors import FieldError
from capbench.worlds.draws import Draw

VALUES = ("capacity", "utility", "scale")
"""What a change can give an arm."""

CHANGE = np.dtype([("at", "i8"), ("arm", "i8"), *((name, "f8") for name in VALUES)])
"""One change as a record. NaN stands for a value that it leaves as it is."""

Arms = tuple[str, ...] | int
"""The names of an instance's curves, or the number of its arms with capacities."""

Change = Mapping[str, Any]
"""One change as users give it, such as ``{"at": 100, "arm": 0, "capacity": 3}``."""

_MOST_SHOWN = 100


@dataclass(frozen=True)
class Rule:
    """A change that recurs, or whose arm or values are drawn.

    Attributes:
        first: the round of its first change.
        every: the rounds between its changes, or 0 if there is only one.
        arm: None if it is drawn for each change.
        draws: each of the `VALUES` that it changes, with how that is drawn.
    """

    first: int
    every: int
    arm: int | None
    draws: tuple[tuple[str, Draw], ...]

    def count(self, last_round: int) -> int:
        """Return the number of its changes up to a round."""
        if last_round < self.first:
            return 0
        return (last_round - self.first) // self.every + 1 if self.every else 1

    def draw(self, rng: np.random.Generator, arms: int, last_round: int) -> Records:
        """Draw its changes up to a round. With a later round, the first ones stay the same."""
        count = self.count(last_round)
        columns = ("arm", *VALUES)
        chances = dict(zip(columns, rng.random((count, len(columns))).T, strict=True))
        changes = _blank_changes(count)
        changes["at"] = self.first + self.every * np.arange(count)
        changes["arm"] = chances["arm"] * arms if self.arm is None else self.arm  # It rounds down.
        for name, draw in self.draws:
            changes[name] = draw.quantiles(chances[name])
        return changes

    def written(self) -> dict[str, Any]:
        """Return it as a scenario gives it."""
        keys: dict[str, Any] = {"at": self.first}
        if self.every:
            keys["every"] = self.every
        if self.arm is not None:
            keys["arm"] = self.arm
        return keys | {name: draw.written() for name, draw in self.draws}


def _blank_changes(count: int) -> Records:
    changes = np.zeros(count, CHANGE)
    for name in VALUES:
        changes[name] = np.nan
    return changes


class Start(NamedTuple):
    """The round in which an item of `changes` begins, its position, and the key that says so."""

    round: int = 0
    position: int = 0
    key: str = "at"


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Sequence[Change]):
    """All changes of an instance. To a user it is a list of mappings, in the order of their rounds.

    Attributes:
        listed: the changes that were given one by one.
        rules: those that stand for drawn changes.
        latest: the item that begins last, which is named if that is after the horizon.
        seed, horizon: what the rules draw from, and up to which round.
    """

    arms: Arms
    listed: tuple[Change, ...]
    rules: tuple[Rule, ...]
    latest: Start
    seed: int = 0
    horizon: int = 0

    def __len__(self) -> int:
        return len(self.listed) + sum(rule.count(self.horizon) for rule in self.rules)

    def __iter__(self) -> Iterator[Change]:
        for at, arm, *values in self.records.tolist():
            change = {"at": at, "arm": arm}
            for name, value in zip(VALUES, values, strict=True):
                if not math.isnan(value):
                    change[name] = int(value) if name == "capacity" else value
            yield change

    def __getitem__(self, position: Any) -> Any:
        return list(self)[position]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __hash__(self) -> int:
        return len(self)

    def __deepcopy__(self, memo: dict[int, object]) -> "Schedule":
        """Only the listed changes can be altered. The records are drawn again when needed."""
        return replace(self, listed=tuple(map(dict, self.listed)))

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= _MOST_SHOWN else f"<{len(self):,} changes>"

    @cached_property
    def records(self) -> Records:
        """All the changes as records of `CHANGE`, in the order of their rounds."""
        listed = _blank_changes(len(self.listed))
        for name in CHANGE.names or ():
            listed[name] = [change.get(name, np.nan) for change in self.listed]
        arms = self.arms if isinstance(self.arms, int) else len(self.arms)
        drawn = [
            rule.draw(stream(self.seed, f"changes/{position}"), arms, self.horizon)
            for position, rule in enumerate(self.rules)
        ]
        changes = np.concatenate([listed, *drawn])
        return changes[np.argsort(changes["at"], kind="stable")]

    def possible(self, name: str) -> list[float]:
        """Return values of one of the `VALUES`, among them the least and the greatest possible."""
        values = [change[name] for change in self.listed if name in change]
        for rule in self.rules:
            draw = dict(rule.draws).get(name)
            if draw is not None:
                values += draw.values
        return values

    def check(self, horizon: int) -> None:
        """Refuse a change after a horizon, changes that were not drawn that far, and too many."""
        latest = self.latest
        if latest.round > horizon:
            verb = "is" if latest.key == "at" else "puts the first change in"
            cause = f"{verb} round {latest.round:,}, after the horizon of {horizon:,}"
            raise FieldError(f"changes[{latest.position}].{latest.key}", cause)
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
        """Return the changes as a scenario gives them."""
        return [*map(dict, self.listed), *(rule.written() for rule in self.rules)]
