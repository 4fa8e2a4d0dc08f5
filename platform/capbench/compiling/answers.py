"""What passes between kernels and us, for compiled code and for plain Python alike.

Each function is its Python form, and the overload after it is its compiled form.
"""

import math
from typing import Any

from numba.core import types
from numba.core.errors import TypingError
from numba.extending import overload

from capbench.compiling.numba_internals import with_numbers

_OPTIONS: Any = {"no_cfunc_wrapper": True, "forceinline": True}


def is_true(answer: Any) -> bool:
    """Whether `select` has settled."""
    return bool(answer)


@overload(is_true, jit_options=_OPTIONS, strict=False)
def _is_true(answer: Any) -> Any:
    if answer == types.none:
        return lambda answer: False
    if not isinstance(getattr(answer, "type", answer), types.Boolean):
        raise TypingError("capbench: select must fill `action`, and return True, False or nothing")
    return lambda answer: answer is not None and answer == True  # noqa: E712 (it may be optional)


def values_of(answer: Any) -> tuple[float, float, float]:
    """The value, the best value and the regret that `step` gave. NaN if it gave no regret."""
    return answer[0], answer[1], answer[2] if len(answer) == 3 else math.nan


@overload(values_of, jit_options=_OPTIONS, strict=False)
def _values_of(answer: Any) -> Any:
    items = getattr(answer, "types", ())
    if len(items) not in (2, 3) or not all(isinstance(item, types.Number) for item in items):
        raise TypingError("capbench: step must fill `reward`, and return (value, best_value)")
    if len(answer) == 2:
        return lambda answer: (float(answer[0]), float(answer[1]), math.nan)
    return lambda answer: (float(answer[0]), float(answer[1]), float(answer[2]))


def numbers_in(info: Any) -> Any:
    """An info with each array of no dimensions replaced by its number."""
    return info._make(array[()] if array.ndim == 0 else array for array in info)


@overload(numbers_in, jit_options=_OPTIONS, strict=False)
def _numbers_in(info: Any) -> Any:
    return lambda info: with_numbers(info)
