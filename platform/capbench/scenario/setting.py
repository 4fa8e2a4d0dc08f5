"""A setting: a family of instances and a horizon."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

import numpy as np

from capbench.model import curves as curve_arms
from capbench.model.instance import Instance
from capbench.model.streams import stream

# Part of every setting's identity. Raise it whenever the same setting and seed would give another
# result: stored trials are then kept, and no longer mixed with new ones.
SIMULATOR_VERSION = 1


@dataclass(frozen=True)
class Draw:
    """How each arm gets a capacity or a utility."""

    kind: Literal["list", "integers", "choice", "uniform", "loguniform"]
    values: tuple[Any, ...]

    def sample(self, seed: int, purpose: Literal["capacity", "utility"], arms: int) -> Any:
        """One value an arm. With more arms, the first ones stay the same."""
        if self.kind == "list":
            return self.values
        rng = stream(seed, purpose)
        if self.kind == "choice":
            return np.array(self.values)[rng.integers(len(self.values), size=arms)].tolist()
        low, high = self.values
        if self.kind == "integers":
            return rng.integers(low, high + 1, arms).tolist()
        if self.kind == "uniform":
            return rng.uniform(low, high, arms).tolist()
        # NumPy's exp differs in the last digit between processors.
        logs = rng.uniform(math.log(low), math.log(high), arms).tolist()
        return [min(max(math.exp(log), low), high) for log in logs]

    def written(self) -> Any:
        """As a scenario gives it."""
        return list(self.values) if self.kind == "list" else {self.kind: list(self.values)}


@dataclass(frozen=True, kw_only=True)
class Family:
    """The `instance` of a scenario, checked. Exactly one of `plays` and `ratio` is set."""

    arms: int
    capacity: Draw | None
    utility: Draw | None
    curves: dict[str, curve_arms.Curve] | None
    plays: int | None
    ratio: float | None
    cost: float
    sigma: float | None
    reward: str
    noise: str
    assumed_sigma: float | None
    seed: int | None

    @property
    def is_fixed(self) -> bool:
        """Whether all seeds meet one instance."""
        draws = [draw for draw in (self.capacity, self.utility) if draw is not None]
        return self.seed is not None or all(draw.kind == "list" for draw in draws)

    def instance(self, seed: int) -> Instance:
        """The instance that a seed meets."""
        return self._only_instance if self.is_fixed else self._drawn(seed)

    @cached_property
    def _only_instance(self) -> Instance:
        return self._drawn(self.seed or 0)

    def _drawn(self, seed: int) -> Instance:
        if self.capacity is None or self.utility is None:
            return self.with_arms(None, None)
        return self.with_arms(
            self.capacity.sample(seed, "capacity", self.arms),
            self.utility.sample(seed, "utility", self.arms),
        )

    def with_arms(self, capacity: Any, utility: Any) -> Instance:
        """The instance with these capacities and utilities, or with the curves."""
        plays = self.plays
        if plays is None:
            points = tuple((self.curves or {}).values())
            total = curve_arms.fitted_total(points) if points else sum(capacity)
            plays = math.ceil(self._exact_ratio * total)
        return Instance(
            capacity=capacity,
            utility=utility,
            curves={name: dict(c) for name, c in self.curves.items()} if self.curves else None,
            plays=plays,
            cost=self.cost,
            sigma=self.sigma,
            reward=self.reward,
            noise=self.noise,
            assumed_sigma=self.assumed_sigma,
        )

    @cached_property
    def _exact_ratio(self) -> Fraction:
        """The decimal that was typed: in floating point, 1.1 of 300 would round up to 331."""
        return Fraction(repr(self.ratio))

    def written(self) -> dict[str, Any]:
        """As a scenario gives it, with defaults filled in."""
        sigma = 0.5 if self.sigma is None else self.sigma
        values = {
            "arms": self.arms,
            "capacity": self.capacity and self.capacity.written(),
            "utility": self.utility and self.utility.written(),
            "curves": {name: dict(curve) for name, curve in (self.curves or {}).items()} or None,
            "plays": {"ratio": self.ratio} if self.plays is None else self.plays,
            "cost": self.cost,
            "sigma": sigma,
            "reward": self.reward,
            "noise": self.noise,
            "assumed_sigma": sigma if self.assumed_sigma is None else self.assumed_sigma,
            "seed": self.seed,
        }
        return {key: value for key, value in values.items() if value is not None}


@dataclass(frozen=True)
class Setting:
    """One point of a sweep. `swept` holds each swept or overridden key's value as typed."""

    name: str
    family: Family
    horizon: int
    swept: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        """The hash of the values that define the setting. No name is part of it."""
        values = self.family.written()
        if self.family.curves:
            values["curves"] = list(self.family.curves.values())
        text = json.dumps([SIMULATOR_VERSION, self.horizon, values], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]
