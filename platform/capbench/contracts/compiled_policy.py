"""A policy whose rounds are compiled."""

import math
from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from capbench.common.values import Floats, Ints
from capbench.compiling.binding import Binding
from capbench.compiling.jit import MODE
from capbench.contracts.kernels import (
    BOUNDS,
    SELECT,
    UPDATE,
    Kernels,
    kernels_of,
    observing_program,
    policy_program,
)
from capbench.contracts.policy import Policy
from capbench.errors import InputError, PolicyError

_STEPPED_IF_OVERRIDDEN = ("select", "update", "observe", "capacity_bounds", "settled")


@cache
def _info_class(names: tuple[str, ...]) -> Any:
    return namedtuple("Info", names, rename=True)


def read_only(info: Any) -> Any:
    """A named tuple of views, through which nothing can be written."""
    views = [array.view() for array in info]
    for view in views:
        view.flags.writeable = False
    return _info_class(info._fields)._make(views)


def _numbers(info: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a mapping that compiled code can take, as arrays."""
    arrays = {}
    for name, value in info.items():
        try:
            array = np.asarray(value)
        except ValueError:  # a ragged list
            continue
        if array.dtype.kind in "biuf":
            arrays[str(name)] = array
    return arrays


class _Stepping:
    """What a policy needs to be called from Python. A copy of it is None, and is made again."""

    def __init__(self, kernels: Kernels, state: Any, shape: tuple[int, ...]) -> None:
        self.lower, self.upper = np.zeros((2, shape[-1]), np.int64)
        self.action, self.reward, self.mode = np.zeros(shape, np.int64), np.zeros(shape), MODE.get()
        given = state, self.action, self.reward, self.lower, self.upper
        self._binding = Binding(policy_program(kernels), given)
        self.run, self.kernels, self._state = self._binding.run, kernels, state
        self._observers: dict[tuple[Any, ...], tuple[Any, Binding]] = {}

    def observe(self, arrays: dict[str, Any]) -> None:
        key = tuple((name, array.dtype, array.shape) for name, array in arrays.items())
        if key not in self._observers:
            own = _info_class(tuple(arrays))._make(array.copy() for array in arrays.values())
            binding = Binding(observing_program(self.kernels), (self._state, read_only(own)))
            self._observers = {key: (own, binding)}
        own, binding = self._observers[key]
        for target, array in zip(own, arrays.values(), strict=True):
            target[...] = array
        binding.run(0, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


class CompiledPolicy(Policy):
    """A policy made of `Kernels` over a state. It is an ordinary `Policy` too.

    Subclass it, give the class `kernels`, and have the constructor set `state`. In a compiled
    world no round returns to Python, unless a subclass overrides a method that rounds call.

    Attributes:
        state: a `NamedTuple` of arrays, constants, generators and more such tuples. A number that
            changes is an array of one element.
    """

    kernels: ClassVar[Kernels]
    _kernel_state: Any = None
    _stepping: _Stepping | None = None
    _planned: Ints | None = None
    _is_final = False
    _declared_settled: bool | None = None

    @property
    def state(self) -> Any:
        return vars(self).get("_own_state", self._kernel_state)

    @state.setter
    def state(self, value: Any) -> None:
        # A subclass of a compiled policy may use the name for something of its own.
        is_first = self._kernel_state is None and hasattr(value, "_fields")
        if is_first or (value is not None and type(value) is type(self._kernel_state)):
            self._kernel_state, self._stepping = value, None
        else:
            self._own_state = value

    def _parts(self) -> tuple[Kernels, Any]:
        if self._kernel_state is None:
            raise PolicyError("its constructor must set self.state to a NamedTuple")
        return kernels_of(type(self), ("select", "update")), self._kernel_state

    def _can_stay_compiled(self) -> bool:
        """Whether the kernels alone decide its rounds."""
        overridden = any(
            name in vars(self) or getattr(type(self), name) is not getattr(CompiledPolicy, name)
            for name in _STEPPED_IF_OVERRIDDEN
        )
        untouched = self._planned is None and self._declared_settled is None
        return untouched and not overridden and not policy_program(self._parts()[0]).is_uncompiled()

    def _stepper(self) -> _Stepping:
        if self._stepping is None or self._stepping.mode is not MODE.get():
            self._stepping = _Stepping(*self._parts(), self.problem.shape)
        return self._stepping

    def _plan(self) -> Ints:
        """The kernel runs once a round, however often we are asked."""
        if self._planned is None:
            stepping = self._stepper()
            self._is_final = bool(stepping.run(SELECT, 0))
            self._planned = stepping.action.copy()
        return self._planned

    @property
    def settled(self) -> bool:
        if self._declared_settled is not None:
            return self._declared_settled
        if type(self).select is not CompiledPolicy.select:
            return False  # the promise is about the kernel's action, not a subclass's
        self._plan()
        return self._is_final

    @settled.setter
    def settled(self, value: bool) -> None:
        self._declared_settled = value

    def observe(self, info: Mapping[str, Any]) -> None:
        if not self._stepper().kernels.observe or self._is_final:
            return
        arrays = _numbers(info)
        if info.get("plays") is not None and "plays" not in arrays:
            most = self.problem.plays
            raise InputError(f"observe() needs whole plays from 0 to {most}, not {info['plays']!r}")
        if arrays:
            self._stepper().observe(arrays)
            self._planned = None

    def select(self) -> Ints:
        return self._plan().copy()

    def update(self, action: ArrayLike, reward: ArrayLike) -> None:
        shape, most = self.problem.shape, self.problem.plays
        given, rewards = np.asarray(action), np.asarray(reward, np.float64)
        if given.shape != shape or rewards.shape != shape:
            arms = " × ".join(map(str, shape))
            raise InputError(
                f"update() needs {arms} plays and {arms} rewards, "
                f"not shapes {given.shape} and {rewards.shape}"
            )
        # On a few numbers, Python's own functions are several times as fast as NumPy's.
        plays, is_whole = given.ravel().tolist(), given.dtype.kind in "iu" or not (given % 1).any()
        if not (is_whole and min(plays) >= 0 and max(plays) <= most):
            raise InputError(f"update() needs whole plays from 0 to {most}, not {plays}")
        if not math.isfinite(sum(rewards.ravel().tolist())):
            self._check_missing(rewards)
        self._plan()
        if not self._is_final:
            stepping = self._stepper()
            stepping.action[:], stepping.reward[:] = given, rewards
            stepping.run(UPDATE, 0)
            self._planned = None

    def _check_missing(self, rewards: Floats) -> None:
        if np.isinf(rewards).any() or (np.isnan(rewards).any() and not self._parts()[0].takes_nan):
            raise InputError(f"update() needs finite rewards, not {rewards.tolist()}")

    def capacity_bounds(self) -> tuple[Ints, Ints] | None:
        stepping = self._stepper()
        if stepping.kernels.bounds is None:
            return None
        stepping.run(BOUNDS, 0)
        return stepping.lower.copy(), stepping.upper.copy()
