"""The demand in an `info` of any world, which may have none."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from capbench import InputError, jit


def _plays(info: Any) -> float:
    return float(np.ravel(info.plays)[0]) if np.size(getattr(info, "plays", ())) == 1 else np.inf


@overload(_plays, strict=False)
def _compiled_plays(info: Any) -> Any:
    """Compiled code cannot ask whether a field is there, so its type decides."""
    kind = dict(zip(info.fields, info.types, strict=True)).get("plays")
    if isinstance(kind, types.Array):
        return lambda info: float(info.plays.flat[0]) if info.plays.size == 1 else np.inf
    return (lambda info: np.inf) if kind is None else lambda info: float(info.plays)


@jit(fast=True)
def demand_in(info: Any, most: int) -> int:
    """Its `plays`, or -1."""
    plays = _plays(info)
    if plays == np.inf:
        return -1
    if not 0 <= plays <= most or plays % 1:
        raise InputError("observe() needs whole plays, from 0 to those of the problem")
    return int(plays)
