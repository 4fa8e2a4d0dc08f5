"""A setting: a horizon, and a family of instances or an environment."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from capbench.plugins.plugin import Plugin
from capbench.worlds.changes import Schedule
from capbench.worlds.curves import fitted
from capbench.worlds.draws import Draw
from capbench.worlds.instance import Instance

# Part of every setting's identity. Raise it whenever the same setting and seed would give another
# result: stored trials are then kept, and no longer mixed with new ones.
SIMULATOR_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Family:
    """The `instance` of a scenario: what each seed draws, and what all instances share."""

    arms: int
    capacity: Draw | None
    utility: Draw | None
    plays: int | float  # a float is a ratio to the total capacity
    seed: int | None
    changes: Schedule | None
    shared: dict[str, Any]  # the other arguments of `Instance`

    @property
    def is_fixed(self) -> bool:
        """Whether all seeds meet one instance."""
        draws = [draw for draw in (self.capacity, self.utility) if draw is not None]
        rules = self.changes is not None and self.changes.rules
        return self.seed is not None or (all(draw.kind == "list" for draw in draws) and not rules)

    def instance(self, seed: int) -> Instance:
        """The instance that a seed meets."""
        return self._only_instance if self.is_fixed else self._drawn(seed)

    @cached_property
    def _only_instance(self) -> Instance:
        return self._drawn(self.seed or 0)

    def _drawn(self, seed: int) -> Instance:
        if self.capacity is None or self.utility is None:
            return self._with_arms(None, None, seed)
        return self._with_arms(
            self.capacity.sample(seed, "capacity", self.arms),
            self.utility.sample(seed, "utility", self.arms),
            seed,
        )

    def extreme(self, choose: Callable[[Any], Any]) -> Instance:
        """The instance in which every arm draws the least, or the greatest, that it can."""
        capacity, utility = (
            draw and (draw.values if draw.kind == "list" else [choose(draw.values)] * self.arms)
            for draw in (self.capacity, self.utility)
        )
        return self._with_arms(capacity, utility, 0)

    def _with_arms(self, capacity: Any, utility: Any, seed: int) -> Instance:
        """The instance with these capacities and utilities, or with the curves."""
        plays, curves = self.plays, self.shared["curves"]
        if isinstance(plays, float):
            points = tuple(tuple(curve.items()) for curve in (curves or {}).values())
            plays = math.ceil(self._exact_ratio * sum(fitted(points) if curves else capacity or ()))
        changes = () if self.changes is None else replace(self.changes, seed=seed)
        drawn = {"capacity": capacity, "utility": utility, "changes": changes}
        return Instance(plays=max(plays, 1), **drawn, **self.shared)

    @cached_property
    def _exact_ratio(self) -> Fraction:
        """The decimal that was typed: in floating point, 1.1 of 300 would round up to 331."""
        return Fraction(repr(self.plays))

    def written(self) -> dict[str, Any]:
        """As a scenario gives it, with defaults filled in."""
        one = self.extreme(min)
        values = {
            "arms": self.arms,
            "capacity": self.capacity and self.capacity.written(),
            "utility": self.utility and self.utility.written(),
            "curves": one.curves,
            "plays": {"ratio": self.plays} if isinstance(self.plays, float) else self.plays,
            "cost": one.cost,
            "sigma": list(one.sigma) if isinstance(one.sigma, tuple) else one.sigma,
            "reward": one.reward,
            "noise": one.noise,
            "assumed_sigma": one._told_sigma,
            "seed": self.seed,
            "changes": None if self.changes is None else self.changes.written(),
            "demand": one.demand,
        }
        return {key: value for key, value in values.items() if value is not None}


@dataclass(frozen=True)
class Setting:
    """One point of a sweep. `swept` holds each swept or overridden key's value as typed."""

    name: str
    family: Family | Plugin
    horizon: int
    swept: dict[str, Any] = field(default_factory=dict)

    @property
    def plugins(self) -> list[Plugin]:
        """Its environment, if it has one."""
        return [self.family] if isinstance(self.family, Plugin) else []

    @cached_property
    def id(self) -> str:
        """The hash of the values that define the setting. No name is part of it."""
        if isinstance(self.family, Plugin):
            values: dict[str, Any] = {"environment": self.family.version}
        else:
            values = self.family.written()
            if "curves" in values:
                values["curves"] = [[*curve.items()] for curve in values["curves"].values()]
        text = json.dumps([SIMULATOR_VERSION, self.horizon, values], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
