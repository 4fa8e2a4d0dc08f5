"""What policies, environments and metrics hand back, checked and copied."""

import math
import numbers
import reprlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from capbench.common.values import Ints, set_checked
from capbench.contracts.environment import Environment, Step
from capbench.contracts.kernels import BEST_VALUE, REGRET, VALUE
from capbench.contracts.policy import Problem
from capbench.errors import PluginError, PolicyError
from capbench.simulation import ledger as ledgers
from capbench.simulation.ledger import Ledger

_INT64 = np.dtype(np.int64)
_MOST_DIAGNOSTICS = 100


def whole_numbers(values: Any, arms: int, what: str) -> Ints:
    """A new array of one whole number an arm. `what` begins the message if there is none."""
    try:
        array = np.array(values)
    except (ValueError, TypeError):
        array = np.array(None)
    if array.dtype is _INT64 and array.shape == (arms,):
        return array
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise PolicyError(f"{what} {reprlib.repr(values)}; it must be {arms} whole numbers")
    if array.shape != (arms,):
        size = f"{len(array)} values" if array.ndim == 1 else f"an array of shape {array.shape}"
        raise PolicyError(f"{what} {size} for {arms} arms: {reprlib.repr(array.tolist())}")
    exact = array.astype(np.float64)
    bad = ~(np.abs(exact) < 2.0**63) | (exact != np.floor(exact))
    if bad.any():
        arm = int(bad.argmax())
        raise PolicyError(f"{what} {array[arm]} for arm {arm}; it must be a whole number")
    return array.astype(np.int64)


def illegal(action: Ints, plays: int) -> PolicyError:
    """Why the ledger refused an action."""
    if action.min() < 0:
        arm = int(action.argmin())
        return PolicyError(f"select() returned {action[arm]} for arm {arm}; it cannot be negative")
    listed = action.tolist()
    return PolicyError(
        f"select() returned {sum(listed)} plays, but only {plays} are allowed: "
        f"{reprlib.repr(listed)}"
    )


def checked_bounds(bounds: Any, arms: int) -> tuple[Ints, Ints]:
    """The lower and upper bounds as arrays."""
    try:
        lower, upper = bounds
    except (TypeError, ValueError):
        raise PolicyError(
            f"capacity_bounds() returned {reprlib.repr(bounds)}; it must be (lower, upper) or None"
        ) from None
    return (
        whole_numbers(lower, arms, "capacity_bounds() returned as lower"),
        whole_numbers(upper, arms, "capacity_bounds() returned as upper"),
    )


def checked_diagnostics(diagnostics: Any) -> dict[str, float]:
    """Diagnostics as floats. None, NaN and infinities count as empty."""
    if diagnostics is None:
        return {}
    if not isinstance(diagnostics, Mapping) or len(diagnostics) > _MOST_DIAGNOSTICS:
        raise PolicyError(
            f"diagnostics() returned {reprlib.repr(diagnostics)}; "
            f"it must be a dict of at most {_MOST_DIAGNOSTICS} numbers"
        )
    for name, value in diagnostics.items():
        if not isinstance(name, str) or not isinstance(value, numbers.Real | np.bool_ | None):
            raise PolicyError(
                f"diagnostics() returned {name!r}: {reprlib.repr(value)}; "
                "each name must be text and each value one number"
            )
    return {k: float(v) for k, v in diagnostics.items() if v is not None and math.isfinite(v)}


def checked_metric(value: Any) -> float | None:
    """A metric's value as a float. None is empty; NaN is a mistake, such as 0/0."""
    if value is None:
        return None
    if not isinstance(value, numbers.Real | np.bool_) or not math.isfinite(value):
        raise PluginError(
            f"it returned {reprlib.repr(value)}; it must be one finite number or None"
        )
    return float(value)


def problem_of(environment: Environment, horizon: int) -> Problem:
    """Never a subclass, which could lead back to the environment."""
    problem = getattr(environment, "problem", None)
    if not isinstance(problem, Problem):
        raise PluginError("its constructor must set self.problem to a capbench.Problem")
    if problem.horizon != horizon:
        raise PluginError(f"its problem has the horizon {problem.horizon}, and the trial {horizon}")
    plain = object.__new__(Problem)  # its fields have been checked already
    set_checked(plain, **{field.name: getattr(problem, field.name) for field in _FIELDS})
    return plain


_FIELDS = fields(Problem)


def whole_by_arm(given: Any, arms: int, what: str) -> Ints:
    """One whole number an arm, or else the environment's error."""
    try:
        return whole_numbers(given, arms, what)
    except PolicyError as error:
        raise PluginError(str(error)) from None


def live_array(environment: Environment, name: str, kind: type, size: int) -> Any:
    """An array that a compiled environment may overwrite, or an empty one if it has none."""
    given = getattr(environment, name)
    if given is None:
        return np.empty(0, kind)
    array = given if isinstance(given, np.ndarray) else np.array(given)
    if array.dtype != kind or array.shape != (size,) or not array.flags.c_contiguous:
        raise PluginError(f"its {name} must be an array of {size} {kind.__name__}, or None")
    return array


def write_step(step: Any, ledger: Ledger) -> None:
    """Put what a Python environment returned where a compiled one would have."""
    if not isinstance(step, Step):
        raise PluginError(f"step() returned {reprlib.repr(step)}; it must be a capbench.Step")
    try:
        reward = np.asarray(step.reward)
    except (TypeError, ValueError):
        reward = np.array(None)
    if reward.dtype.kind not in "biuf" or reward.shape != ledger.reward.shape:
        raise _bad_reward(step.reward, len(ledger.reward))
    ledger.reward[:] = reward
    regret = np.nan if step.regret is None else step.regret
    for place, name, number in (
        (VALUE, "value", step.value),
        (BEST_VALUE, "best_value", step.best_value),
        (REGRET, "regret", regret),
    ):
        if not isinstance(number, float | numbers.Real):
            raise _bad_value(name, number)
        ledger.values[place] = number
    if step.action is not None:
        ledger.action[:] = whole_by_arm(step.action, len(reward), "step() returned as action")


def _bad_reward(reward: Any, arms: int) -> PluginError:
    return PluginError(
        f"step() returned the reward {reprlib.repr(reward)}; it must be {arms} finite numbers"
    )


def _bad_value(name: str, value: Any) -> PluginError:
    return PluginError(
        f"step() returned the {name} {reprlib.repr(value)}; it must be one finite number"
    )


def error_for(fault: int, ledger: Ledger) -> PluginError:
    """Why the ledger refused a round."""
    value, best, regret = ledger.values.tolist()
    if fault == ledgers.ILLEGAL:
        return illegal(ledger.action, int(ledger.totals["plays"][0]))
    if fault == ledgers.BAD_REWARD:
        return _bad_reward(ledger.reward.tolist(), len(ledger.reward))
    if fault == ledgers.BAD_VALUE:
        return _bad_value(
            *(("best_value", best) if abs(value) <= ledgers.LARGEST else ("value", value))
        )
    if fault == ledgers.BAD_CAPACITY:
        return PluginError(
            f"capacity is {reprlib.repr(ledger.capacity.tolist())}; it cannot be negative"
        )
    if fault == ledgers.BAD_SKIP:
        return PluginError("skip() must return a number from 0 to the rounds that it is given")
    if value <= best:
        return PluginError(
            f"step() gave the regret {regret:.12g}, but its values differ by {best - value:.12g}"
        )
    return PluginError(
        f"step() returned the value {value:.12g}, above the best_value {best:.12g}. "
        "Both are expected values, without noise and net of cost"
    )


def checked_info(info: Any, what: str) -> Mapping[str, Any] | None:
    """A copy that shares nothing with the environment."""
    if info is not None and not isinstance(info, Mapping):
        raise PluginError(f"{what} {reprlib.repr(info)}; it must be a mapping or None")
    copied: Mapping[str, Any] | None = _copied(info, what)
    return copied


def _copied(value: Any, what: str) -> Any:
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
