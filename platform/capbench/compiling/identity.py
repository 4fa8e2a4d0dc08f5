"""A hash of all that is compiled into a function. Its machine code is cached under that.

Numba's own cache would notice only edits to the one file that holds the function.
"""

import dis
import hashlib
import types
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from capbench.compiling.jit import Jitted


def names_in(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that some code uses, with the functions within it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _sources(function: types.FunctionType) -> list[bytes]:
    """What a plugin's function was loaded with. An overload in there may stand in for it."""
    snapshot = getattr(function.__globals__.get("__loader__"), "snapshot", None)
    if snapshot is not None:
        return [source.text for source in snapshot.sources]
    with suppress(OSError):
        return [Path(function.__code__.co_filename).read_bytes()]
    return []


class Identities:
    """Hashes functions as they are now.

    Attributes:
        all_fast: whether every function that it has met is a fast one.
    """

    def __init__(self) -> None:
        self.all_fast = True
        self._known: dict[Any, str] = {}

    def __call__(self, function: Any) -> str:
        if function not in self._known:
            self._known[function] = "itself"  # for one that is recursive
            plain = getattr(function, "py_func", function)
            if isinstance(function, Jitted):
                how: Any = function.fast, function.inline
                self.all_fast &= function.fast
            elif plain is not function:  # one of Numba's own
                how, self.all_fast = getattr(function, "targetoptions", None), False
            else:
                how = _sources(plain)
            names = sorted({*names_in(plain.__code__)})
            used = [(name, plain.__globals__[name]) for name in names if name in plain.__globals__]
            cells = [cell.cell_contents for cell in plain.__closure__ or ()]
            parts = (plain.__code__, plain.__defaults__, used, cells, how)
            text = repr(self._described(parts, names, frozenset()))
            self._known[function] = hashlib.sha256(text.encode()).hexdigest()
        return self._known[function]

    def _described(self, value: Any, names: list[str], within: frozenset[str]) -> Any:
        """A value as plain data. Of a module, only the attributes among `names` count."""
        if isinstance(value, tuple | list):
            items = [self._described(item, names, within) for item in value]
            return getattr(value, "_fields", None), items
        if isinstance(value, types.CodeType):
            constants = self._described(value.co_consts, names, within)
            # Numba compiles the file and the line of a `raise` or an `assert` into the code.
            raises = dis.opmap["RAISE_VARARGS"] in value.co_code[::2]
            place = (value.co_filename, [*value.co_lines()]) if raises else None
            return value.co_code, value.co_names, value.co_varnames, constants, place
        if isinstance(value, types.ModuleType):
            if value.__name__ in within or value.__name__.partition(".")[0] in ("numpy", "numba"):
                return value.__name__  # their versions are part of the cache's key
            own = [(name, getattr(value, name)) for name in names if hasattr(value, name)]
            return self._described(own, names, within | {value.__name__})
        if isinstance(value, types.FunctionType) or hasattr(value, "py_func"):
            return self(value)
        if hasattr(value, "_defn"):  # an intrinsic of Numba's
            return _sources(value._defn)
        if isinstance(value, np.ndarray):
            return repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, type):
            members = [member.value for member in getattr(value, "__members__", {}).values()]
            fields = getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
            return value.__qualname__, repr(fields), members
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        # An object with an address in its `repr` is never found in the cache, which is safe.
        return repr(value)
