"""A hash of what a class does in this process, which can differ from what its file says.

A script can compute a constant that its class reads, and a notebook can patch one.
"""

import hashlib
import random
import sys
import types
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np

from capbench.compiling.identity import names_in
from capbench.plugins.versions.recorded import OURS
from capbench.plugins.versions.sources import is_installed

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


def is_local(module: str | None) -> bool:
    """Whether an imported module is the user's own: a script, a notebook or a file beside them."""
    if module is None:  # made by `exec`
        return True
    if module.partition(".")[0] in OURS:
        return False
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    if module == "__main__" or module not in sys.modules:
        return True
    return isinstance(file, str) and file.endswith(".py") and not is_installed(file)


def local_modules(besides: Container[str]) -> dict[str, types.ModuleType]:
    """The user's imported modules by their own names, without the running script."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if name not in besides
        and isinstance(module, types.ModuleType)
        and vars(module).get("__name__") == name != "__main__"
        and is_local(name)
    }


def behaviour(policy: object) -> str:
    """Hash the code of a class with all the local functions and values that it reaches."""
    parts = "\0".join(_describe(policy, {}))
    return hashlib.sha256(parts.encode(errors="backslashreplace")).hexdigest()


def _describe(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, str | bytes | int | float | complex | None):
        yield repr(value)
        return
    if not isinstance(value, tuple | frozenset):  # these cannot hold themselves
        if id(value) in seen:
            yield f"the same as {seen[id(value)][0]}"
            return
        seen[id(value)] = len(seen), value
    parts = _parts(value)
    yield f"{type(value).__name__} of {len(parts)}"
    for part in parts:
        yield from _describe(part, seen)


def _attributes(value: Any) -> list[tuple[str, Any]]:
    return sorted((k, v) for k, v in vars(value).items() if not k.startswith("__"))


def _parts(value: Any) -> Sequence[Any]:
    """What a value is made of. A library's modules, classes and functions are just their names."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, types.ModuleType):
        return [value.__name__, _attributes(value) if is_local(value.__name__) else None]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, type | types.FunctionType) and not is_local(value.__module__):
        return [value.__module__, value.__qualname__, vars(value).get("__wrapped__")]
    if isinstance(value, type):
        own = {k: v for k, v in vars(value).items() if k not in _BOOKKEEPING}
        return [value.__qualname__, value.__bases__, sorted(own.items())]
    if isinstance(value, types.FunctionType):
        scope = value.__globals__
        read = {name: scope[name] for name in names_in(value.__code__) if name in scope}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        return [value.__code__, defaults, read, cells, _attributes(value)]
    if isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState):
        return [value.__name__]  # as `from random import choice` gives; its state is no code
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if is_local(type(value).__module__) and hasattr(value, "__dict__"):
        slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
        return [type(value), vars(value), slots]
    if hasattr(value, "__wrapped__"):  # static and class methods, caches, Numba functions
        return [value.__wrapped__]
    try:
        return [hashlib.sha256(cloudpickle.dumps(value)).digest()]
    except Exception:
        return []  # a lock or an open file: no part of the behaviour that we could hash
