"""What policies, environments and metrics hand back, checked and copied."""

import inspect
import math
import numbers
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from capbench.common.values import Floats, Ints, set_checked
from capbench.compiling import global_generators
from capbench.contracts.environment import Environment, Step
from capbench.contracts.kernels import BEST_VALUE, REGRET, VALUE
from capbench.contracts.policy import Problem
from capbench.errors import PluginError, PolicyError
from capbench.simulation import ledger as ledgers
from capbench.simulation.ledger import Ledger

_INT64 = np.dtype(np.int64)
_MOST_NUMBERS = 100


def whole_numbers(values: Any, shape: tuple[int, ...], what: str) -> Ints:
    """A new array of whole numbers. `what` begins the message if there is none."""
    try:
        array = np.array(values)
    except (ValueError, TypeError):
        array = np.array(None)
    if array.dtype is _INT64 and array.shape == shape:
        return array
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise PolicyError(f"{what} {reprlib.repr(values)}; it must be {_size(shape)} whole numbers")
    if array.shape != shape:
        size = f"{len(array)} values" if array.ndim == 1 else f"an array of shape {array.shape}"
        wanted = f"{shape[0]} groups × {shape[1]}" if shape[1:] else shape[0]
        raise PolicyError(f"{what} {size} for {wanted} arms: {reprlib.repr(array.tolist())}")
    exact = array.astype(np.float64)
    bad = ~(np.abs(exact) < 2.0**63) | (exact != np.floor(exact))
    if bad.any():
        value, arm = array.flat[bad.argmax()], bad.argmax() % shape[-1]
        raise PolicyError(f"{what} {value} for arm {arm}; it must be a whole number")
    return array.astype(np.int64)


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def _illegal(action: Ints, groups: list[int]) -> PolicyError:
    """Why the ledger refused an action."""
    rows = action.reshape(len(groups), -1).tolist()
    row = next(g for g, own in enumerate(rows) if min(own) < 0 or sum(own) > groups[g])
    listed, where = rows[row], f" in row {row}" if len(groups) > 1 else ""
    if (least := min(listed)) < 0:
        cause = f"{least} for arm {listed.index(least)}{where}; it cannot be negative"
    else:
        cause = f"{sum(listed)} plays{where}, but only {groups[row]} are allowed"
        cause += f": {reprlib.repr(listed)}"
    return PolicyError(f"select() returned {cause}")


def checked_bounds(bounds: Any, arms: int) -> tuple[Ints, Ints]:
    """The lower and upper bounds as arrays."""
    try:
        lower, upper = bounds
    except (TypeError, ValueError):
        raise PolicyError(
            f"capacity_bounds() returned {reprlib.repr(bounds)}; it must be (lower, upper) or None"
        ) from None
    return (
        whole_numbers(lower, (arms,), "capacity_bounds() returned as lower"),
        whole_numbers(upper, (arms,), "capacity_bounds() returned as upper"),
    )


def checked_numbers(
    given: Any, method: str = "diagnostics", error: type[PluginError] = PolicyError
) -> dict[str, float]:
    """Diagnostics or measures as floats. None, NaN and infinities count as empty."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or len(given) > _MOST_NUMBERS:
        wanted = f"a dict of at most {_MOST_NUMBERS} numbers"
        raise error(f"{method}() returned {reprlib.repr(given)}; it must be {wanted}")
    for name, value in given.items():
        if not isinstance(name, str) or not isinstance(value, numbers.Real | np.bool_ | None):
            raise error(
                f"{method}() returned {name!r}: {reprlib.repr(value)}; "
                "each name must be text and each value one number"
            )
    return {k: float(v) for k, v in given.items() if v is not None and math.isfinite(v)}


def measures_in(world: Environment) -> dict[str, float | None]:
    """Return what an environment measured in its trial, by column."""
    if "quantities" in vars(world):
        raise PluginError(
            "it sets self.quantities, but capbench reads `quantities` from the class, before any "
            "trial. Declare it there, or rename the attribute if you use it for something else"
        )
    measures = _measures_method(world)()
    if not isinstance(measures, Mapping):
        raise PluginError(
            f"measures() returned {reprlib.repr(measures)}; it must be a dict of numbers by name"
        )
    finite = checked_numbers(measures, "measures", PluginError)
    return {f"metrics.{name}": finite.get(name) for name in measures}


def _measures_method(world: Environment) -> Callable[[], object]:
    """Return an environment's `measures`, unless it uses that name for something else."""
    method = world.measures
    if getattr(method, "__func__", None) is Environment.measures:
        return method  # reading a signature would take longer than a short trial
    try:
        inspect.signature(method).bind()
    except TypeError:
        what = "takes arguments" if callable(method) else f"is {reprlib.repr(method)}"
        raise PluginError(
            f"its `measures` {what}; it must be a method without arguments that returns a dict "
            "of numbers. If you use the name for something else, rename it"
        ) from None
    return method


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
    set_checked(plain, extra=checked_info(problem.extra, "its problem's extra is"))
    return plain


_FIELDS = fields(Problem)


def whole_by_arm(given: Any, shape: tuple[int, ...], what: str) -> Ints:
    """One whole number an arm, or else the environment's error."""
    try:
        return whole_numbers(given, shape, what)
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


def write_step(step: Any, action: Ints, reward: Floats, values: Floats) -> None:
    """Put what a Python environment returned where a compiled one would have."""
    if not isinstance(step, Step):
        raise PluginError(f"step() returned {reprlib.repr(step)}; it must be a capbench.Step")
    try:
        given = np.asarray(step.reward)
    except (TypeError, ValueError):
        given = np.array(None)
    if given.dtype.kind not in "biuf" or given.shape != reward.shape:
        raise _bad_reward(step.reward, reward.shape)
    reward[:] = given
    for place, name in ((VALUE, "value"), (BEST_VALUE, "best_value"), (REGRET, "regret")):
        number = getattr(step, name)
        is_left_out = number is None and place != VALUE
        if not (is_left_out or (isinstance(number, float | numbers.Real) and number == number)):
            raise _bad_value(name, number)
        values[place] = np.nan if is_left_out else number
    if step.action is not None:
        action[:] = whole_by_arm(step.action, action.shape, "step() returned as action")


def _bad_reward(reward: Any, shape: tuple[int, ...]) -> PluginError:
    wanted = f"{_size(shape)} finite numbers"
    return PluginError(f"step() returned the reward {reprlib.repr(reward)}; it must be {wanted}")


def _bad_value(name: str, value: Any) -> PluginError:
    return PluginError(
        f"step() returned the {name} {reprlib.repr(value)}; it must be one finite number"
    )


def error_for(fault: int, ledger: Ledger) -> PluginError:
    """Why the ledger refused a round."""
    value, best, regret = ledger.values.tolist()
    if fault == ledgers.ILLEGAL:
        return _illegal(ledger.action, ledger.groups.tolist())
    if fault == ledgers.BAD_REWARD:
        return _bad_reward(ledger.reward.tolist(), ledger.reward.shape)
    if fault == ledgers.BAD_VALUE:
        return _bad_value(
            *(("best_value", best) if abs(value) <= ledgers.LARGEST else ("value", value))
        )
    if fault == ledgers.BAD_CAPACITY:
        return PluginError(
            f"capacity is {reprlib.repr(ledger.capacity.tolist())}; it cannot be negative"
        )
    if fault == ledgers.SHARED_GENERATOR:
        generator = global_generators.NAMES[ledger.draws["by_both"].argmax()]
        return PluginError(
            f"the environment and the policy both draw from {generator}, so this policy would "
            "meet other noise than the rest. Have either draw only from the `rng` that it gets"
        )
    if fault == ledgers.SOME_BEST:
        return PluginError("step() must give a best_value in every round or in none")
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
