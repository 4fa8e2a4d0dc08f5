"""A user's `Environment` being played. All that it returns is checked and copied."""

import math
import numbers
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from capbench.errors import InputError, PluginError, PolicyError
from capbench.model import limits
from capbench.model.arrays import Floats, Ints
from capbench.model.environment import Environment, Step
from capbench.model.problem import Problem
from capbench.simulation.bandit import Bandit, Keep
from capbench.simulation.clock import CLOCK, ROUND
from capbench.simulation.ledger import NOTE_ROUND, TIE, blank_ledger
from capbench.simulation.legality import illegal, whole_numbers

_ROUNDING = 1e-9  # relative: how far a value may pass the best before that is a mistake


class EnvironmentBandit(Bandit):
    world: Environment
    speaks = True

    def __init__(self, environment: Environment, horizon: int, keep: Keep) -> None:
        if getattr(environment, "_capbench_played", False):
            raise InputError("this environment has been played. Give its class, or a new object")
        object.__setattr__(environment, "_capbench_played", True)
        problem = _problem_of(environment, horizon)
        super().__init__(problem, blank_ledger(problem, keep > Keep.NOTHING), keep)
        self.world = environment
        self._info = _checked_info(environment.first_info, "first_info is")
        self._capacity = b""
        self._has_capacity = environment.capacity is not None

    def news(self) -> Mapping[str, Any] | None:
        return self._info

    def step(self, action: Ints) -> Floats:
        self._stop()
        plays = action.tolist()
        if min(plays) < 0 or sum(plays) > self.problem.plays:
            raise illegal(action, self.problem.plays)
        self._last, self.at_fault = plays, True
        step = self.world.step(action.copy())
        if not isinstance(step, Step):
            raise PluginError(f"step() returned {reprlib.repr(step)}; it must be a capbench.Step")
        reward, gap = _checked_reward(step.reward, len(plays)), _gap(step)
        self._info = _checked_info(step.info, "step() returned an info that is")
        self._read_capacity()
        self.at_fault = False
        book, arms, _, marks = self._ledger
        NOTE_ROUND.unchecked(book, arms, marks, action, gap, float(step.best_value))
        self._played(action, reward)
        return reward

    def _read_capacity(self) -> None:
        given = self.world.capacity
        if self.round == 0:
            self._has_capacity = given is not None
        if (given is not None) != self._has_capacity:
            raise PluginError("capacity must be set in every round or in none")
        if given is None:
            return
        try:
            capacity = whole_numbers(given, self.problem.arms, "capacity is")
        except PolicyError as error:
            raise PluginError(str(error)) from None
        if capacity.tobytes() != self._capacity:
            if capacity.min() < 0:
                raise PluginError(f"capacity is {reprlib.repr(given)}; it cannot be negative")
            book, arms, _, _ = self._ledger
            arms["size"], arms["capacity"] = capacity, np.minimum(capacity, self.problem.plays)
            if self.round:
                book["episodes"] += 1
                book["changed_at"] = self.round + 1
            self._capacity = capacity.tobytes()

    def watched_rounds(self) -> Iterator[tuple[int, int]]:
        """All of them: they are played anyway, and the world may change in any."""
        yield self.round + 1, self.end

    def hold(self, until: int) -> None:
        """Only the environment knows what comes next, so every round is played."""
        while self.round < until:
            CLOCK.position[ROUND] = self.round + 1
            self.step(np.array(self._last, np.int64))
            self.repeat_bounds()


def _problem_of(environment: Environment, horizon: int) -> Problem:
    """A plain copy, since a subclass could lead back to the environment."""
    problem = getattr(environment, "problem", None)
    if not isinstance(problem, Problem):
        raise PluginError("its constructor must set self.problem to a capbench.Problem")
    if problem.horizon != horizon:
        raise PluginError(f"its problem has the horizon {problem.horizon}, and the trial {horizon}")
    return Problem(**{field.name: getattr(problem, field.name) for field in fields(Problem)})


def _checked_reward(given: Any, arms: int) -> Floats:
    try:
        reward = np.array(given)
    except (TypeError, ValueError):
        reward = np.array(None)
    if reward.dtype.kind in "biuf" and reward.shape == (arms,):
        reward = reward.astype(np.float64, copy=False)
        if np.abs(reward).max() <= limits.MAGNITUDE:
            return reward
    raise PluginError(
        f"step() returned the reward {reprlib.repr(given)}; it must be {arms} finite numbers"
    )


def _gap(step: Step) -> float:
    for name in ("value", "best_value"):
        number = getattr(step, name)
        if (
            not isinstance(number, float | numbers.Real)
            or not abs(float(number)) <= limits.MAGNITUDE
        ):
            raise PluginError(
                f"step() returned the {name} {reprlib.repr(number)}; it must be one finite number"
            )
    value, best = float(step.value), float(step.best_value)
    if value > best and not math.isclose(value, best, rel_tol=_ROUNDING, abs_tol=1e-12):
        raise PluginError(
            f"step() returned the value {value:.12g}, above the best_value {best:.12g}. "
            "Both are expected values, without noise and net of cost"
        )
    return best - value if best - value > TIE * (abs(best) + abs(value)) else 0.0


def _checked_info(info: Any, what: str) -> Mapping[str, Any] | None:
    if info is not None and not isinstance(info, Mapping):
        raise PluginError(f"{what} {reprlib.repr(info)}; it must be a mapping or None")
    copied: Mapping[str, Any] | None = _copied(info, what)
    return copied


def _copied(value: Any, what: str) -> Any:
    """Plain data that shares nothing with the environment."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return np.array(value) if isinstance(value, np.ndarray) else value.item()
    if isinstance(value, Mapping):
        return {_copied(key, what): _copied(item, what) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_copied(item, what) for item in value)
    raise PluginError(
        f"{what} not plain data: it holds {reprlib.repr(value)}. "
        "Use numbers, text, arrays, lists and dicts"
    )
