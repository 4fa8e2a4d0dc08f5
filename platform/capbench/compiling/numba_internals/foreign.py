"""Objects that Numba's own decorators make: `njit`, `vectorize`, `jitclass` and the like.

Each keeps the code that it first compiled, whatever becomes of the globals and the functions that
went into that code. So before we compile a function that calls one, we make it forget.
"""

import uuid
from collections.abc import Iterable
from types import FunctionType
from typing import Any, NamedTuple

from numba import types
from numba.core import ccallback
from numba.core import dispatcher as numba_dispatcher
from numba.core.caching import NullCache
from numba.core.extending import _Intrinsic
from numba.experimental.jitclass.base import JitClassType
from numba.np.ufunc import dufunc, gufunc

from capbench.compiling.numba_internals import extensions, intrinsics

# Numba's annotations of these classes leave out the attributes that we use.
CFunc: Any = ccallback.CFunc
Dispatcher: Any = numba_dispatcher.Dispatcher
DUFunc: Any = dufunc.DUFunc
GUFunc: Any = gufunc.GUFunc

# Other compiled code may still call into the code that a dispatcher has forgotten.
_FORGOTTEN: list[object] = []


def is_type_of_numbers(value: object) -> bool:
    """Tell whether a value is one of Numba's simple types, as `numba.int64`. Its name says all."""
    return isinstance(value, types.Number | types.Boolean | types.NoneType)


def name_of_our_intrinsic(value: Any) -> str | None:
    """Return the name of a function of `intrinsics`, whose source is part of the cache's key."""
    if isinstance(value, _Intrinsic) and value.__module__ == intrinsics.__name__:
        return f"{intrinsics.__name__}.{value._defn.__name__}"
    return None


def _dispatchers_in(value: Any) -> list[Any]:
    """Return the objects that compile a value's functions, and keep their code."""
    if isinstance(value, Dispatcher):
        return [value]
    if isinstance(value, DUFunc):
        return [value._dispatcher]
    if isinstance(value, GUFunc):
        return [value.gufunc_builder.nb_func]
    if isinstance(value, JitClassType):
        kind = vars(value)["class_type"]
        dispatchers = [*kind.jit_methods.values(), *kind.jit_static_methods.values()]
        for accessors in kind.jit_props.values():
            dispatchers += accessors.values()
        return dispatchers
    return []


def functions_compiled_by(value: Any) -> list[FunctionType] | None:
    """Return the Python functions under one of Numba's decorators, or None for any other value."""
    if isinstance(value, _Intrinsic):
        return [value._defn]
    if isinstance(value, CFunc):
        return [value._pyfunc]
    return [dispatcher.py_func for dispatcher in _dispatchers_in(value)] or None


def options_of(value: Any) -> list[str]:
    """Return, as text, what one of Numba's decorators was given besides its function."""
    options: list[object] = []
    if isinstance(value, CFunc):
        options.append(value._sig)
    elif isinstance(value, JitClassType):
        options.append(vars(value)["class_type"].struct)
    elif isinstance(value, DUFunc | GUFunc):
        states = value._reduce_states()
        # A ufunc that compiles on demand has signatures too, but only from the calls so far.
        has_declared_signatures = states.get("frozen") or not states.get("is_dynamic", True)
        options += [states["identity"], states.get("signature")]
        options += _dispatchers_in(value)[0].overloads if has_declared_signatures else []
    for dispatcher in _dispatchers_in(value):
        options += [sorted(map(_as_text, dispatcher.targetoptions.items())), dispatcher.locals]
        if isinstance(dispatcher, Dispatcher) and not dispatcher._can_compile:
            options += dispatcher.nopython_signatures
    return [repr(option) for option in options]


def _as_text(option: tuple[str, object]) -> str:
    name, value = option
    return f"{name}={sorted(value) if isinstance(value, set) else value}"


def reduced_without_code(value: Any) -> tuple[Any, ...] | None:
    """Return how to pickle a function under `njit` so that it loads with no compiled code.

    Numba's own way loads as the dispatcher that was pickled or loaded before, with its old code.
    For any other value the result is None.
    """
    if not isinstance(value, Dispatcher):
        return None
    states = value._reduce_states()
    del states["uuid"]
    return _new_dispatcher, (type(value), states)


def _new_dispatcher(kind: Any, states: dict[str, Any]) -> object:
    return kind._rebuild(uuid=str(uuid.uuid4()), **states)


class _Needed(NamedTuple):
    """A signature that a dispatcher would not compile again by itself."""

    dispatcher: Any
    signature: object


def compile_afresh(values: Iterable[object]) -> None:
    """Drop the code that Numba keeps for some values. Each must come after those that it calls.

    A value is an object of one of Numba's decorators, an overloaded function or an `Extension`.
    """
    needed: list[_Needed] = []
    for value in values:
        _forget_overloads(value)
        for dispatcher in _dispatchers_in(value):
            needed += _forget_code(dispatcher)
    for dispatcher, signature in needed:
        _compile(dispatcher, signature)


def _forget_overloads(value: object) -> None:
    templates: Iterable[Any] = ()
    if isinstance(value, extensions.Extension):
        templates = [value.template]
    elif isinstance(value, FunctionType | _Intrinsic):
        templates = extensions.templates_of(value)
    for template in templates:
        implementations = getattr(template, "_impl_cache", {})
        _FORGOTTEN.extend(implementations.values())
        implementations.clear()


def _forget_code(dispatcher: Any) -> list[_Needed]:
    """Empty a dispatcher, and turn off its cache on disk, which misses edits to other files."""
    results = list(dispatcher.overloads.values())
    _FORGOTTEN.extend(results)
    if isinstance(dispatcher, Dispatcher):
        dispatcher._cache = NullCache()
        dispatcher._reset_overloads()
        if dispatcher._can_compile:
            return []
    else:  # that of a ufunc
        dispatcher.cache = NullCache()
        dispatcher.overloads.clear()
    return [_Needed(dispatcher, result.signature) for result in results]


def _compile(dispatcher: Any, signature: object) -> None:
    if not isinstance(dispatcher, Dispatcher):
        dispatcher.compile(signature)
        return
    dispatcher.disable_compile(False)
    try:
        dispatcher.compile(signature)
    finally:
        # If that has failed, it must still take only its declared signatures.
        dispatcher._can_compile = False
