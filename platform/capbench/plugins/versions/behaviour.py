"""A hash of what a class does in this process, which can differ from what its file says.

A script can compute a constant that its class reads, and a notebook can patch one. So the hash
covers every value that the class reaches. A value whose state cannot be read is an error, because
leaving it out could give two different classes one version.
"""

import hashlib
import io
import random
import sys
import threading
import weakref
from collections.abc import Container, Iterator, Sequence
from functools import cache, cached_property
from types import CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import cloudpickle
import numpy as np

from capbench.compiling.declaration import Declaration
from capbench.compiling.origins import is_importable, package_of
from capbench.compiling.reads import behaviour_of_code, content_of, global_names
from capbench.errors import InputError
from capbench.plugins.versions.recorded import OURS
from capbench.plugins.versions.sources import is_installed

# Attributes of a class that Python keeps for itself, and that change nothing about what it does.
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
_CONSTANTS = (str, bytes, bool, int, float, complex, NoneType)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_IMMUTABLE_TYPE = 1 << 8  # among the flags of a class
_PICKLE_PROTOCOL = 4

CACHED_FUNCTION: Any = type(cache(len))
"""The class of a function under `functools.cache` or `functools.lru_cache`."""


def is_local(module_name: str | None) -> bool:
    """Tell whether a module is the user's own: a script, a notebook or a file beside them."""
    if module_name is None:  # made by `exec`
        return True
    if module_name.partition(".")[0] in OURS:
        return False
    if module_name == "__main__" or module_name not in sys.modules:
        return True
    file = getattr(sys.modules[module_name], "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.endswith(".py") and not is_installed(file)


def local_modules(besides: Container[str]) -> dict[str, ModuleType]:
    """Return the user's imported modules by their own names, without the running script."""
    modules = {}
    for name, module in list(sys.modules.items()):
        if name in besides or name == "__main__" or not isinstance(module, ModuleType):
            continue
        is_an_alias = vars(module).get("__name__") != name
        if not is_an_alias and is_local(name):
            modules[name] = module
    return modules


def global_generators() -> list[object]:
    """Return the generators behind `random.random` and `np.random.random`."""
    draws: list[Any] = [random.random, np.random.random]
    return [draw.__self__ for draw in draws]


def behaviour(plugin: object) -> str:
    """Hash the code of a class with all the local functions and values that it reaches.

    Raises:
        InputError: if it reaches a value whose state cannot be read, such as a connection.
    """
    try:
        text = "\0".join(_Description().of(plugin))
    except _Unreadable as error:
        name = getattr(plugin, "__name__", type(plugin).__name__)
        raise InputError(
            f"{name} uses a {error}, so capbench cannot tell whether it has changed. Make that "
            "in the constructor, or put the class in a file of its own and name it as file.py:Class"
        ) from error
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


class _Unreadable(Exception):
    """The state of a value cannot be read. The message is its type, with the reason."""


class _Description:
    """One walk over all that a value reaches."""

    def __init__(self) -> None:
        self._positions: dict[int, int] = {}  # of each object in `_met`, by its `id`
        self._met: list[object] = []  # keeps them alive, so that no `id` is used twice

    def of(self, value: object) -> Iterator[str]:
        """Yield a value as lines of text."""
        if type(value) in _CONSTANTS:
            yield repr(value)
            return
        # An object that is met again is only referred to, which ends cycles. A tuple is always
        # written out, since it is chance whether Python makes one object of two equal ones.
        if not isinstance(value, tuple | frozenset):
            if id(value) in self._positions:
                yield f"the same as {self._positions[id(value)]}"
                return
            self._positions[id(value)] = len(self._met)
            self._met.append(value)
        parts = _parts_of(value)
        yield f"{type(value).__name__} of {len(parts)}"
        for part in parts:
            yield from self.of(part)


def _parts_of(value: Any) -> Sequence[object]:
    """Return the values that decide what a value does."""
    if type(value) is dict:
        return list(value.items())
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    for read_parts in (_parts_under_numba, _parts_of_code, _parts_of_wrapper, _parts_of_resource):
        parts = read_parts(value)
        if parts is not None:
            return parts
    return _parts_of_object(value)


def _parts_of_code(value: Any) -> Sequence[object] | None:
    """Return the parts of a module, a class or a function. One of a library is just its name."""
    if isinstance(value, ModuleType):
        return [value.__name__, _attributes(value) if is_local(value.__name__) else None]
    if isinstance(value, CodeType):
        return behaviour_of_code(value)
    if not isinstance(value, type | FunctionType):
        return None
    if not is_local(value.__module__) and (is_importable(value) or _is_written_in_c(value)):
        return [value.__module__, value.__qualname__]
    if isinstance(value, type):
        members = {name: item for name, item in vars(value).items() if name not in _BOOKKEEPING}
        return [value.__qualname__, type(value), value.__bases__, sorted(members.items())]
    return _parts_of_function(value)


def _is_written_in_c(value: object) -> bool:
    """Tell whether a value is a class that is written in C. Not all of those can be imported."""
    return isinstance(value, type) and bool(value.__flags__ & _IMMUTABLE_TYPE)


def _parts_of_function(function: FunctionType) -> Sequence[object]:
    """Return the parts of a local function, or of one that a library has made for its caller."""
    scope = function.__globals__
    globals_read = {}
    if is_local(scope.get("__name__")):
        names = global_names(function.__code__)
        globals_read = {name: scope[name] for name in names if name in scope}
    closure = [content_of(cell) for cell in function.__closure__ or ()]
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, globals_read, closure, _attributes(function)]


def _parts_of_wrapper(value: Any) -> Sequence[object] | None:
    """Return the parts of something that stands for a function, such as a method or a property."""
    if isinstance(value, Declaration):  # a function under `capbench.jit`
        return [value.py_func, value.fast, value.inline]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod | CACHED_FUNCTION):
        return [value.__wrapped__]
    if isinstance(value, np.vectorize):
        return [value.pyfunc, value.otypes, value.excluded, value.signature]
    return None


def _parts_under_numba(value: object) -> Sequence[object] | None:
    """Return the functions and the options of what a decorator of Numba's has made."""
    if package_of(type(value)) != "numba":
        return None
    from capbench.compiling.numba_internals import foreign

    functions = foreign.functions_compiled_by(value)
    if functions is None:
        return None
    names = [function.__name__ for function in functions]  # A jitclass has several.
    return [names, functions, foreign.options_of(value)]


def _parts_of_resource(value: Any) -> Sequence[object] | None:
    """Return the parts of something whose pickle would fail, or would say too much."""
    if isinstance(value, _LOCKS):
        return []
    if any(value is generator for generator in global_generators()):
        return []  # Each trial seeds them.
    if isinstance(value, io.IOBase) and _is_only_written(value):
        return []
    if isinstance(value, weakref.ref):
        return [value()]
    if isinstance(value, threading.local):
        return [type(value), vars(value)]
    return None


def _is_only_written(file: io.IOBase) -> bool:
    """Tell whether a file is like a log: nothing that is in it can reach a trial."""
    return file.closed or file in (sys.stdout, sys.stderr) or not file.readable()


def _parts_of_object(value: object) -> Sequence[object]:
    """Return a hash of an object's pickle, and the values that were left out of that."""
    content = io.BytesIO()
    pickler = _ShallowPickler(content, root=value)
    try:
        pickler.dump(value)
    except Exception as error:  # Each class refuses in its own way.
        raise _Unreadable(f"{type(value).__name__} ({error})") from error
    digest = hashlib.sha256(content.getvalue()).digest()
    # A class of the user's may leave attributes out of its pickle, which its methods still read.
    attributes = getattr(value, "__dict__", None) if is_local(type(value).__module__) else None
    return [type(value), digest, pickler.left_out, attributes]


class _ShallowPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles one object with its plain data, and leaves out the other objects that it holds.

    A pickle would hold only the name of a function, and the items of a set in any order.
    """

    def __init__(self, file: io.BytesIO, root: object) -> None:
        super().__init__(file, protocol=_PICKLE_PROTOCOL)
        self._root = root
        self.left_out: list[object] = []

    def persistent_id(self, value: object) -> int | None:
        if value is self._root or type(value) in (*_CONSTANTS, dict, list, tuple):
            return None
        self.left_out.append(value)
        return len(self.left_out)


def _attributes(value: object) -> list[tuple[str, object]]:
    attributes = vars(value)
    return [(name, attributes[name]) for name in sorted(attributes) if not name.startswith("__")]
