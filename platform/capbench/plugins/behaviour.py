"""A hash of what a class does in this process, which can differ from what its file says.

A script can compute a constant that its class reads, and a notebook can patch one.
"""

import hashlib
import sys
import types
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle

from capbench.plugins.sources import is_installed

_BOOKKEEPING = {
    "__module__",
    "__dict__",
    "__weakref__",
    "__doc__",
    "__firstlineno__",
    "__annotations__",
    "__annotate_func__",
    "__annotations_cache__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__slotnames__",
    "_abc_impl",
}


def is_local(module: str) -> bool:
    """Whether an imported module is the user's own: a script, a notebook or a file beside them."""
    if module.partition(".")[0] in ("capbench", "capbench_policies", "capbench_tracking"):
        return False
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    if module == "__main__" or module not in sys.modules:
        return True
    return isinstance(file, str) and file.endswith(".py") and not is_installed(Path(file))


def behaviour(policy: object) -> str:
    """Hash the code of a class with all the local functions and values that it reaches."""
    parts = "\0".join(_describe(policy, (), {}))
    return hashlib.sha256(parts.encode(errors="backslashreplace")).hexdigest()


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _describe(value: Any, names: tuple[str, ...], seen: dict[int, Any]) -> Iterator[str]:
    """`names` are the attributes that the code around `value` may read from it."""
    if isinstance(value, str | bytes | int | float | complex | None):
        yield repr(value)
        return
    if isinstance(value, types.ModuleType):
        yield value.__name__
        reached = {}
        for name in names if is_local(value.__name__) else ():
            if name in vars(value) and (key := hash((value.__name__, name))) not in seen:
                reached[name] = seen[key] = vars(value)[name]
        yield from _describe(reached, names, seen)
        return
    if isinstance(value, type | types.FunctionType) and not is_local(value.__module__):
        yield f"{value.__module__}.{value.__qualname__}"
        if not hasattr(value, "__wrapped__"):
            return
    if not isinstance(value, tuple | frozenset):  # these cannot hold themselves
        if id(value) in seen:
            yield "again"
            return
        seen[id(value)] = value
    yield type(value).__name__
    parts: Any
    if isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    elif isinstance(value, type):
        own = {k: v for k, v in vars(value).items() if k not in _BOOKKEEPING}
        parts = [value.__qualname__, value.__bases__, sorted(own.items())]
    elif isinstance(value, types.CodeType):
        parts = [value.co_code, value.co_names, value.co_consts]
    elif isinstance(value, types.FunctionType) and is_local(value.__module__):
        names = tuple(_names(value.__code__))
        read = {name: value.__globals__[name] for name in names if name in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, read, cells]
    elif isinstance(value, property | cached_property):
        parts = [value.fget if isinstance(value, property) else value.func]
    elif hasattr(value, "__wrapped__"):  # static and class methods, caches, Numba functions
        parts = [value.__wrapped__]
    elif is_local(type(value).__module__) and hasattr(value, "__dict__"):
        parts = [type(value), vars(value)]
    else:
        try:
            parts = [hashlib.sha256(cloudpickle.dumps(value)).digest()]
        except Exception:
            parts = []  # a lock or an open file: no part of the behaviour that we could hash
    yield str(len(parts))
    for part in parts:
        yield from _describe(part, names, seen)
