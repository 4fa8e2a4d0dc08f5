"""What passes between kernels and capbench, for compiled code and for plain Python alike.

Each function is its own Python form. The overload after it gets the types of the arguments, and
returns the form that is compiled for those types.
"""

import math
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.errors import TypingError
from numba.extending import overload

from capbench.compiling.numba_internals.intrinsics import with_numbers

_OPTIONS: Any = {"no_cfunc_wrapper": True, "forceinline": True}


def is_true(answer: object) -> bool:
    """Tell whether what `select` returned means that the policy has settled."""
    return bool(answer)


@overload(is_true, jit_options=_OPTIONS, strict=False)
def _compiled_is_true(answer_type: Any) -> Callable[[Any], bool]:
    if answer_type == types.none:
        return lambda answer: False
    if isinstance(answer_type, types.Optional):
        answer_type = answer_type.type
    if not isinstance(answer_type, types.Boolean):
        raise TypingError("capbench: select must fill `action`, and return True, False or nothing")
    return lambda answer: answer is not None and answer == True  # noqa: E712 (it may be optional)


def values_of(answer: Any) -> tuple[float, float, float]:
    """Return the value, the best value and the regret that `step` gave. No regret becomes NaN."""
    regret = answer[2] if len(answer) == 3 else math.nan
    return answer[0], answer[1], regret


@overload(values_of, jit_options=_OPTIONS, strict=False)
def _compiled_values_of(answer_type: Any) -> Callable[[Any], tuple[float, float, float]]:
    item_types = getattr(answer_type, "types", ())
    are_numbers = all(isinstance(item_type, types.Number) for item_type in item_types)
    if len(item_types) not in (2, 3) or not are_numbers:
        raise TypingError("capbench: step must fill `reward`, and return (value, best_value)")
    if len(item_types) == 2:
        return lambda answer: (float(answer[0]), float(answer[1]), math.nan)
    return lambda answer: (float(answer[0]), float(answer[1]), float(answer[2]))


def numbers_in(info: Any) -> Any:
    """Return an info, which is a named tuple, with each array of no dimensions as its number."""
    return info._make(array[()] if array.ndim == 0 else array for array in info)


@overload(numbers_in, jit_options=_OPTIONS, strict=False)
def _compiled_numbers_in(info_type: Any) -> Callable[[Any], Any]:
    return lambda info: with_numbers(info)
