"""What policies and metrics hand back, checked."""

import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from capbench.common.arrays import Ints
from capbench.errors import PluginError, PolicyError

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
