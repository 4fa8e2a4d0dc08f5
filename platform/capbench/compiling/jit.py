"""`capbench.jit`, and the modes in which its functions run.

This module is imported with `capbench`, so it imports Numba only when a function is first used.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from capbench.compiling import origins
from capbench.compiling.declaration import Declaration

if TYPE_CHECKING:
    from capbench.compiling.builds import Standalone

F = TypeVar("F", bound=Callable[..., Any])


class Mode(Enum):
    """How kernels run."""

    USUAL = "as they are declared"
    CHECKED = "with every index checked, also in fast ones"
    UNCOMPILED = "as plain Python, where an error has its line"


MODE = ContextVar("mode", default=Mode.USUAL)


@contextmanager
def running(mode: Mode) -> Iterator[None]:
    """Run kernels in another mode within a block."""
    token = MODE.set(mode)
    try:
        yield
    finally:
        MODE.reset(token)


def is_disabled() -> bool:
    """Tell whether the user has asked Numba to compile nothing."""
    import numba

    config: Any = numba.config
    return bool(config.DISABLE_JIT)


class Jitted(Declaration):
    """A function under `capbench.jit`. Other such functions and Python can both call it."""

    def __init__(self, function: Callable[..., Any], fast: bool, inline: bool) -> None:
        functools.update_wrapper(self, function)
        super().__init__(function, fast, inline)

    @functools.cached_property
    def _standalone(self) -> "Standalone":
        from capbench.compiling.builds import Standalone

        return Standalone(self)

    @property
    def _numba_type_(self) -> object:
        """Numba asks for this when compiled code uses the function."""
        from capbench.compiling.builds import numba_type

        return numba_type(self, self._standalone)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if MODE.get() is Mode.UNCOMPILED or is_disabled():
            return self.py_func(*arguments, **keywords)
        return self._standalone.for_python()(*arguments, **keywords)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle ours by name, and a user's by value: no worker could import it from a script."""
        name = self.py_func.__qualname__
        module = sys.modules.get(self.py_func.__module__)
        if origins.is_ours(self.py_func) and getattr(module, name, None) is self:
            return name
        return Jitted, (self.py_func, self.fast, self.inline)

    def __repr__(self) -> str:
        return f"<capbench.jit function {self.py_func.__qualname__}>"


@overload
def jit(function: F, /) -> F: ...
@overload
def jit(*, fast: bool = False, inline: bool = True) -> Callable[[F], F]: ...
def jit(function: Any = None, /, *, fast: bool = False, inline: bool = True) -> Any:
    """Compile a function with Numba, as a kernel or for kernels to call.

    By default every index is checked, and the function may allocate arrays.

    Args:
        fast: check no index, and allocate nothing. An index out of range then corrupts memory, so
            run ``capbench check-policy`` first, which plays with the checks on.
        inline: compile it into its callers. Large functions compile much sooner without.
    """

    def decorate(plain: F) -> F:
        plain = getattr(plain, "py_func", plain)  # It may be under `jit` or `njit` already.
        if not inspect.isfunction(plain):
            raise TypeError(f"capbench.jit takes a function, not {plain!r}")
        return cast(F, Jitted(plain, fast, inline))

    return decorate if function is None else decorate(function)
