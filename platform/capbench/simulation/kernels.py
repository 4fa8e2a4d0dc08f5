"""Numba: functions for compiled code to call, and entry points that are cached on disk."""

import hashlib
import os
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from capbench.folders import cache_folder
from capbench.versioning import sources

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without Numba's reference counting, which would
# otherwise cost more than the arithmetic of a round.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# What is compiled in is what was imported, so these are read now and not when they are needed.
_SIMULATOR = sources.digest(
    sources.read_source(name, Path(__file__).with_name(name))
    for module in ("kernels", "ledger", "changing", "compiled", "pinning", "generator", "bulk")
    for name in [f"{module}.py"]
)


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for debugging a user's own code. Ours does not run uncompiled."""
    config: Any = numba.config
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled


class _Helper(CPUDispatcher):
    """Compiling an entry for Python takes time, so it has none. Python runs it uncompiled."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.py_func(*arguments, **named)


def _helper(function: F, inline: bool) -> F:
    options = {**_OPTIONS, "nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
    return cast(F, _Helper(function, locals={}, targetoptions=options))


def jit(function: F) -> F:
    """Compile a function into its compiled callers. It must not allocate arrays."""
    return _helper(function, True)


def subroutine(function: F) -> F:
    """`jit` without inlining, which triples the time that a large policy takes to compile."""
    return _helper(function, False)


def intrinsic(typing: Callable[..., Any]) -> Callable[..., Any]:
    """A function written in LLVM. Its callers leave out the first argument of `typing`."""
    return numba.extending.intrinsic(typing)


class Kernel:
    """A function that Python calls, compiled for the types of its first call and cached on disk.

    Numba's cache notices edits only to the file that holds the function, and two processes that
    add different signatures to one index can swap their code. So each kernel is cached under a
    name of its own, made from all the source that goes into it and from its one signature.
    """

    def __init__(
        self, function: Callable[..., Any], key: str = "", bound: Mapping[str, Any] | None = None
    ) -> None:
        """`bound` replaces globals of `function`, and `key` identifies their source."""
        self._function = function
        self._key = key
        self._bound = bound or {}
        self.call: Callable[..., Any] = self._first_call
        # Skips Numba's look at the arguments' types, which can cost a hundred times the work.
        # Only for arguments whose types are sure to be those of the first call.
        self.unchecked: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        # All of this counts as compilation, not as a trial's time.
        with global_compiler_lock, _jit_enabled():
            dispatcher = self.call = self._compiled(arguments)
            (only,) = dispatcher.overloads.values()
            self.unchecked = only.entry_point
        return self.call(*arguments)

    def _compiled(self, arguments: tuple[Any, ...]) -> Any:
        signature = tuple(map(numba.typeof, arguments))
        config: Any = numba.config
        machine = (cpu_target.target_context.codegen().magic_tuple(), config.BOUNDSCHECK)
        key = repr((_SIMULATOR, self._key, numba.__version__, machine, list(map(str, signature))))
        original, anchor = self._function, _anchor()
        code = original.__code__.replace(co_filename=anchor or original.__code__.co_filename)
        function = types.FunctionType(code, {**original.__globals__, **self._bound})
        function.__qualname__ += "_" + hashlib.sha256(key.encode()).hexdigest()[:20]
        try:
            dispatcher = _compile(function, signature, cache=anchor is not None)
        except (OSError, RuntimeError):  # the cache's folder is full, or cannot be written
            dispatcher = _compile(function, signature, cache=False)
        dispatcher.disable_compile()
        return dispatcher


def _compile(function: Any, signature: tuple[Any, ...], *, cache: bool) -> Any:
    dispatcher: Any = numba.njit(cache=cache, **_OPTIONS)(function)
    try:
        dispatcher.compile(signature)
    except Exception:
        if not dispatcher.overloads:  # or else it was compiled, and only could not be saved
            dispatcher._cache.flush()  # a cached file may be damaged, as by a power cut
            dispatcher.compile(signature)
    return dispatcher


def _anchor() -> str | None:
    """An empty file that kernels claim as their source, or None if there is nowhere to write.

    Numba caches beside a function's source. So every copy of one code shares a cache, whether it
    is installed or shipped to a node, and nothing is written into the installation.
    """
    path = cache_folder() / "numba" / "kernel.py"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.open("x").close()
    except OSError:
        return None
    return str(path) if os.access(path.parent, os.W_OK) else None
