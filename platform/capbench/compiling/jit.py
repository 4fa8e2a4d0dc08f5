"""`capbench.jit`: the one home of Numba's options."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any, NamedTuple, TypeVar, cast, overload

F = TypeVar("F", bound=Callable[..., Any])


SIZE, PACK = -2, -1  # tasks that every entry point has: see `numba_internals`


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


class Build(NamedTuple):
    """How all the functions that one entry point reaches are compiled."""

    checks_all: bool
    # Whether any may allocate. One that does not count references could not safely pass arrays to
    # one that does, so they all do the same.
    counts_references: bool
    # Gives a hash of a function with the constants and functions that it uses.
    identify: Callable[["Jitted"], str]


BUILD = ContextVar[Build | None]("build", default=None)


def numba_options(*, checked: bool, counts_references: bool, inline: bool) -> dict[str, Any]:
    """`_nrt` and `no_cfunc_wrapper` are private. Counting references costs more than a round."""
    return {
        "error_model": "numpy",
        "boundscheck": checked,
        "forceinline": inline,
        "_nrt": counts_references,
        "no_cfunc_wrapper": True,
    }


def is_disabled() -> bool:
    """Whether the user has asked Numba to compile nothing."""
    import numba

    config: Any = numba.config
    return bool(config.DISABLE_JIT)


class Jitted:
    """A function under `capbench.jit`. Other such functions and Python can both call it."""

    def __init__(self, function: Callable[..., Any], fast: bool, inline: bool) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self.fast, self.inline = function, fast, inline
        self._compiled: dict[object, Any] = {}

    def _dispatcher(self, build: Build | None) -> Any:
        """Outside a build it is for Python to call, which takes longer to compile."""
        from capbench.compiling.numba_internals import dispatcher_of

        key = build and (build.checks_all, build.counts_references, build.identify(self))
        if key not in self._compiled:
            options = numba_options(
                checked=not self.fast or (build is not None and build.checks_all),
                counts_references=build is None or build.counts_references,
                inline=self.inline,
            )
            self._compiled[key] = dispatcher_of(self.py_func, options, is_part=build is not None)
        return self._compiled[key]

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when compiled code uses the function."""
        return self._dispatcher(BUILD.get())._numba_type_

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if MODE.get() is Mode.UNCOMPILED or is_disabled():
            return self.py_func(*arguments, **named)
        return self._dispatcher(None)(*arguments, **named)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Ours go by name. A user's may stand in a script, which no worker can import."""
        name, module = self.py_func.__qualname__, self.py_func.__module__
        if module.startswith("capbench") and getattr(sys.modules.get(module), name, None) is self:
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
        plain = getattr(plain, "py_func", plain)
        if not inspect.isfunction(plain):
            raise TypeError(f"capbench.jit takes a function, not {plain!r}")
        return cast(F, Jitted(plain, fast, inline))

    return decorate if function is None else decorate(function)
