"""Checks of the numbers that policies, environments and metrics hand back."""

import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from capbench.common.values import Ints
from capbench.errors import PluginError, PolicyError

_INT64 = np.dtype(np.int64)
_MOST_NUMBERS = 100


def array_of(values: object) -> np.ndarray:
    """Return values as a new array. If they make none, its type is `object`."""
    try:
        return np.array(values)
    except (ValueError, TypeError):
        return np.array(None)


def has_numbers(array: np.ndarray) -> bool:
    return array.dtype.kind in "biuf"  # booleans, signed and unsigned integers, and floats


def size_in_words(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def whole_numbers(
    values: object, shape: tuple[int, ...], what: str, error: type[PluginError] = PolicyError
) -> Ints:
    """Return values as a new array of whole numbers, or raise an error that begins with `what`."""
    array = array_of(values)
    if array.dtype is _INT64 and array.shape == shape:
        return array
    if not has_numbers(array) or array.ndim == 0:
        wanted = f"{size_in_words(shape)} whole numbers"
        raise error(f"{what} {reprlib.repr(values)}; it must be {wanted}")
    if array.shape != shape:
        size = f"{len(array)} values" if array.ndim == 1 else f"an array of shape {array.shape}"
        wanted = f"{shape[0]} groups × {shape[1]}" if len(shape) > 1 else str(shape[0])
        raise error(f"{what} {size} for {wanted} arms: {reprlib.repr(array.tolist())}")
    floats = array.astype(np.float64)
    is_whole = (np.abs(floats) < 2.0**63) & (floats == np.floor(floats))
    if not is_whole.all():
        place = is_whole.argmin()
        arm = place % shape[-1]
        raise error(f"{what} {array.flat[place]} for arm {arm}; it must be a whole number")
    return array.astype(np.int64)


def checked_bounds(bounds: Any, arms: int) -> tuple[Ints, Ints]:
    """Return a policy's lower and upper bounds as arrays."""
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
    given: object, method: str = "diagnostics", error: type[PluginError] = PolicyError
) -> dict[str, float]:
    """Return diagnostics or measures as floats, without those that are None or not finite."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or len(given) > _MOST_NUMBERS:
        wanted = f"a dict of at most {_MOST_NUMBERS} numbers"
        raise error(f"{method}() returned {reprlib.repr(given)}; it must be {wanted}")
    finite = {}
    for name, value in given.items():
        if not isinstance(name, str) or not isinstance(value, numbers.Real | np.bool_ | None):
            raise error(
                f"{method}() returned {name!r}: {reprlib.repr(value)}; "
                "each name must be text and each value one number"
            )
        if value is not None and math.isfinite(value):
            finite[name] = float(value)
    return finite


def checked_metric(value: object) -> float | None:
    """Return a metric's value as a float. None is empty; NaN is a mistake, such as 0/0."""
    if value is None:
        return None
    if not isinstance(value, numbers.Real | np.bool_) or not math.isfinite(value):
        raise PluginError(
            f"it returned {reprlib.repr(value)}; it must be one finite number or None"
        )
    return float(value)
