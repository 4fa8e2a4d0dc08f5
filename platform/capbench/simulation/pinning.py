"""A built-in's state in the form that compiled code uses, so that a call need not unpack it.

Unpacking a state's arrays and its generator takes longer than most policies' rounds.
"""

from typing import Any

import numba
import numpy as np
from numba import types

from capbench.simulation.kernels import Kernel, intrinsic

_BYTES = 2**13

# Bound anew for each policy's copies of the functions below.
held: Any
plan: Any
learn: Any
hear: Any


class Pin:
    """It points into the state's arrays, so it keeps the state, and no copy takes it along."""

    def __init__(self, state: Any) -> None:
        self.state, self.room = state, np.empty(_BYTES // 8, np.uint64)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _place(context: Any, builder: Any, signature: Any, room: Any, kind: Any) -> Any:
    form = context.get_value_type(kind)
    assert context.get_abi_sizeof(form) <= _BYTES
    array = context.make_array(signature.args[0])(context, builder, room)
    return builder.bitcast(array.data, form.as_pointer())


@intrinsic
def _store(typing: Any, room: Any, state: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        builder.store(given[1], _place(context, builder, signature, given[0], state))
        return context.get_dummy_value()

    return types.void(room, state), build


def _loader(kind: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_place(context, builder, signature, given[0], kind))

    return intrinsic(lambda typing, room: (kind(room), build))


def _pin(room: Any, state: Any) -> None:
    _store(room, state)


def _plan(room: Any, action: Any) -> Any:
    return plan(held(room), action)  # noqa: F821


def _learn(room: Any, action: Any, reward: Any) -> None:
    learn(held(room), action, reward)  # noqa: F821


def _hear(room: Any, plays: int) -> None:
    hear(held(room), plays)  # noqa: F821


class Steps:
    """A program's functions for Python to call, on the `room` of a `Pin`."""

    def __init__(self, state: Any, key: str, functions: dict[str, Any]) -> None:
        kind = numba.typeof(state)
        bound, key = {**functions, "held": _loader(kind)}, f"{key} {kind}"
        self.plan, self.learn, self.hear = (Kernel(f, key, bound) for f in (_plan, _learn, _hear))
        self._pin = Kernel(_pin, key)

    def pinned(self, state: Any) -> Pin:
        pin = Pin(state)
        self._pin.call(pin.room, state)
        return pin
