"""One bandit, hidden values included."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from capbench.common import limits
from capbench.common.values import Floats, Ints, one_of, real, set_checked, whole
from capbench.contracts.policy import REWARDS, Problem
from capbench.errors import FieldError
from capbench.worlds import curves as curve_arms
from capbench.worlds.best_action import NO_TABLE, solve
from capbench.worlds.changes import Schedule, always_covered, checked_demand, schedule_of

NOISES = ("gaussian", "uniform", "student-t", "bernoulli")
_SCHEDULE_FIELDS = {field.name for field in fields(Schedule)}


@dataclass(frozen=True, kw_only=True)
class Instance:
    """A bandit: arms given by `capacity` and `utility`, or by `curves`.

    Attributes:
        capacity: each arm's whole capacity m ≥ 1.
        utility: each arm's mean reward μ for one play within its capacity.
        curves: ``{name: {plays: mean reward}}``: 0 at no plays, linear between the points and
            flat after the last.
        plays: N, the most plays that one action may use.
        cost: c, what one play costs.
        sigma: the standard deviation of the noise, or one for each arm. Policies are told the
            largest. Leave it out with ``bernoulli`` noise.
        reward: ``"additive"`` or ``"per-play"``.
        noise: ``"gaussian"``, ``"uniform"``, ``"student-t"`` or ``"bernoulli"``.
        assumed_sigma: what policies are told in place of `sigma`.
        changes: mappings such as ``{"at": 100, "arm": 0, "capacity": 3}``, which holds from round
            100 on. Arms count from 0. A change gives a ``capacity`` (0 or more), a ``utility``
            or both; for a curve, which may also go by its name, it gives a ``scale``.
        demand: ``{"every": 10, "plays": [5, 9]}`` allows 5 plays for ten rounds, then 9, and so
            on again.
    """

    capacity: Sequence[int] | Ints | None = None
    utility: Sequence[float] | Floats | None = None
    curves: Mapping[str, Mapping[int, float]] | None = None
    plays: int
    cost: float = 0.0
    sigma: float | Sequence[float] | Floats | None = None
    reward: str = "additive"
    noise: str = "gaussian"
    assumed_sigma: float | None = None
    changes: Sequence[Mapping[str, Any]] = ()
    demand: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        set_checked(self, plays=whole("plays", self.plays, 1, limits.PLAYS))
        set_checked(self, cost=real("cost", self.cost, 0))
        one_of("reward", self.reward, REWARDS)
        one_of("noise", self.noise, NOISES)
        if self.assumed_sigma is not None:
            set_checked(self, assumed_sigma=real("assumed_sigma", self.assumed_sigma, 0))
        if self.curves is None:
            self._check_arms()
        else:
            self._check_curves()
        self._check_changes()
        if self.curves is not None:
            curve_arms.check_size(self._reach, self.plays)
        if self.noise == "bernoulli":
            self._check_bernoulli()
        elif self.sigma is None:
            raise FieldError("sigma", "is missing: give the noise's standard deviation")
        else:
            set_checked(self, sigma=self._checked_sigma())

    def _checked_sigma(self) -> float | tuple[float, ...]:
        if not (isinstance(self.sigma, list | tuple) or getattr(self.sigma, "shape", None)):
            return real("sigma", self.sigma, 0)
        sigmas = tuple(real("sigma", sigma, 0) for sigma in _listed("sigma", self.sigma))
        if len(sigmas) != self.arms:
            raise FieldError("sigma", f"has {len(sigmas)} values, but there are {self.arms} arms")
        return sigmas if len(set(sigmas)) > 1 else sigmas[0]

    def _check_changes(self) -> None:
        arms, changes = self.arms if self.curves is None else tuple(self.curves), self.changes
        if isinstance(changes, Mapping) and changes.keys() == _SCHEDULE_FIELDS:
            raise FieldError("changes", "were taken apart by asdict. Use dataclasses.replace")
        if changes is None or (isinstance(changes, Sequence) and not changes):
            changes = ()
        elif not isinstance(changes, Schedule) or changes.arms != arms:
            changes = schedule_of(changes, arms)
        demand = None if self.demand is None else checked_demand(self.demand, self.plays)
        set_checked(self, changes=changes, demand=demand)

    def _check_arms(self) -> None:
        capacity, utility = _listed("capacity", self.capacity), _listed("utility", self.utility)
        if len(capacity) != len(utility):
            raise FieldError(
                "utility", f"has {len(utility)} values, but capacity has {len(capacity)}"
            )
        set_checked(
            self,
            capacity=tuple([whole("capacity", m, 1, limits.PLAYS) for m in capacity]),
            utility=tuple([real("utility", mu) for mu in utility]),
        )

    def _check_curves(self) -> None:
        if self.capacity is not None or self.utility is not None:
            raise FieldError("curves", "stands instead of capacity and utility: give one or other")
        if self.reward != "additive":
            raise FieldError("reward", "must be additive for arms given as curves")
        curves = curve_arms.checked_curves(self.curves)
        set_checked(self, curves={name: dict(curve) for name, curve in curves.items()})

    def _check_bernoulli(self) -> None:
        if self.reward != "per-play" or self.utility is None:
            raise FieldError("noise", "bernoulli needs reward: per-play")
        if not 0 <= min(self.utility) <= max(self.utility) <= 1:
            raise FieldError("utility", "must lie from 0 to 1 with bernoulli noise")
        if self._schedule and not all(0 <= mu <= 1 for mu in self._schedule.possible("utility")):
            raise FieldError("changes", "must keep utilities from 0 to 1 with bernoulli noise")
        if self.sigma is not None and not np.array_equal(self.sigma, 0.5):
            raise FieldError(
                "sigma",
                "has no effect with bernoulli noise: leave it out, and set assumed_sigma "
                "to tell policies another value than 0.5",
            )
        set_checked(self, sigma=0.5)

    @property
    def _told_sigma(self) -> float:
        largest: Any = max(self.sigma) if isinstance(self.sigma, tuple) else self.sigma
        return float(largest if self.assumed_sigma is None else self.assumed_sigma)

    @property
    def _points(self) -> tuple[curve_arms.Curve, ...]:
        return tuple(tuple(curve.items()) for curve in (self.curves or {}).values())

    @property
    def _schedule(self) -> Schedule | None:
        return self.changes if isinstance(self.changes, Schedule) else None

    @property
    def _is_static(self) -> bool:
        return self._schedule is None and self.demand is None

    @property
    def _reach(self) -> list[int]:
        """The plays beyond which each curve is flat, at any scale that it may get."""
        scale = max([1, *self._schedule.possible("scale")]) if self._schedule else 1
        return [math.ceil(min(self.plays, scale * curve[-1][0])) for curve in self._points]

    @cached_property
    def _solution(self) -> tuple[Floats, Ints]:
        """The table of curves (empty without them), and the best action."""
        if self.curves is not None:
            return curve_arms.solve(self._points, self.plays, self.cost)
        capacity, utility = np.array(self.capacity, np.int64), np.array(self.utility)
        return NO_TABLE, solve(capacity, utility, NO_TABLE, self.plays, self.cost)

    @property
    def arms(self) -> int:
        """K, the number of arms."""
        return len(self.curves or ()) if self.capacity is None else len(self.capacity)

    @property
    def scarce(self) -> bool:
        """Whether the plays cover the total capacity in every round; for curves, as fitted."""
        return self._scarce_until(limits.HORIZON)

    def _scarce_until(self, horizon: int) -> bool:
        sizes: Any = curve_arms.fitted(self._points) if self.capacity is None else self.capacity
        if self._is_static:
            return bool(self.plays >= sum(sizes))
        demand = self.demand or {"every": 1, "plays": [self.plays]}
        return self.plays >= self.arms and always_covered(sizes, self._schedule, demand, horizon)

    @property
    def best_action(self) -> Ints:
        """An action with the highest expected value, before any change and with all the plays."""
        return self._solution[1].copy()

    @property
    def best_value(self) -> float:
        """The expected value of that action in one round, net of cost."""
        return self._value_of(self._solution[1])

    def _value_of(self, best: Ints) -> float:
        """That of an action which is within the capacities."""
        if self.utility is None:
            means = self._solution[0][np.arange(self.arms), best]
        else:
            means = best * np.array(self.utility)
        return float((means - self.cost * best).sum())

    def problem(self, horizon: int) -> Problem:
        """What a policy is told about this instance."""
        horizon = whole("horizon", horizon, 1, limits.HORIZON)
        if self._schedule:
            self._schedule.check(horizon)
        return Problem(
            arms=self.arms,
            plays=self.plays,
            horizon=horizon,
            cost=self.cost,
            sigma=self._told_sigma,
            scarce=self._scarce_until(horizon),
            reward=self.reward,
        )


def _listed(key: str, values: object) -> Sequence[object]:
    if values is None:
        raise FieldError(key, "is missing: give capacity and utility, or curves")
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise FieldError(key, "must be a list with one value an arm")
    if not 1 <= len(values) <= limits.ARMS:
        raise FieldError(key, f"must have from 1 to {limits.ARMS:,} values, not {len(values):,}")
    return values
