"""A compiled entry point together with its arguments, cheap to call from Python and from Numba."""

import linecache
import os
import re
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from capbench.compiling.jit import MODE, PACK, SIZE, Jitted, Mode, is_disabled
from capbench.errors import PluginError

_NUMBERS = {bool, int, float, type(None), np.random.Generator}
_LAYOUT_FLAGS = 0x503  # of an array: contiguous in either order, aligned, writeable


def _layout(value: tuple[Any, ...], found: list[Any], arrays: list[Any]) -> list[Any]:
    """Add all that decides the types in a tuple to `found`, and its arrays to `arrays`."""
    found.append(type(value))
    for item in value:
        kind = type(item)
        if kind is np.ndarray:
            arrays.append(item)
            found += item.dtype, item.ndim, item.flags.num & _LAYOUT_FLAGS
        elif isinstance(item, tuple):
            _layout(item, found, arrays).append(None)
        else:
            found.append("a huge int" if kind is int and not -(2**63) <= item < 2**63 else kind)
    return found


def _check_items(value: tuple[Any, ...]) -> None:
    for name, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
        kind, is_array = type(item), type(item) is np.ndarray
        if isinstance(item, tuple):
            _check_items(item)
        elif not (
            (is_array and item.dtype.kind in "biufcV" and not item.dtype.hasobject)
            or isinstance(item, np.number | np.bool_)
            or (kind in _NUMBERS and not (kind is int and not -(2**63) <= item < 2**63))
        ):
            what = f"an array of {item.dtype}" if is_array else f"a {kind.__name__}"
            raise PluginError(
                f"{type(value).__name__}.{name} is {what}. Compiled code takes only "
                "numbers, arrays of them, generators and tuples of those"
            )


def _spelled(layout: list[Any]) -> str:
    """The same in every process."""
    return repr([getattr(part, "_fields", part) for part in layout])


def _with_records(value: Any) -> Any:
    """In compiled code a record's fields are attributes. This gives plain Python the same."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.view(np.recarray)
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(_with_records, value))
    return value


class Program:
    """A function of a task and a tuple. It is compiled once for each layout of the tuple.

    `kernels` are the plugin's own among those that it calls. Without any it is ours, and is
    compiled alike in every mode.
    """

    def __init__(self, entry: Any, *kernels: Any) -> None:
        self.entry: Jitted = entry
        self._is_a_plugins = bool(kernels)
        self.is_fast = all(kernel.fast for kernel in kernels if kernel)
        self._compiled: dict[tuple[Any, ...], tuple[Any, int, int] | PluginError] = {}

    def is_uncompiled(self) -> bool:
        """Whether it runs as plain Python. NUMBA_DISABLE_JIT spares fast code."""
        is_wanted = MODE.get() is Mode.UNCOMPILED or (not self.is_fast and is_disabled())
        return self._is_a_plugins and is_wanted

    def compiled_for(self, given: tuple[Any, ...], layout: list[Any]) -> tuple[Any, int, int]:
        """The native function, its address, and the words that a block takes."""
        key = (self._is_a_plugins and MODE.get() is Mode.CHECKED, *layout)
        if (found := self._compiled.get(key)) is None:
            from capbench.compiling.numba_internals import entry_point

            _check_items(given)
            try:
                function, address = entry_point(
                    self.entry, given, _spelled(layout), checks_all=key[0]
                )
                found = function, address, function(0, SIZE, 0) // 8 + 1
            except Exception as error:  # Numba raises many kinds
                found = shortened(error)  # kept, so that no later trial compiles again
            self._compiled[key] = found
        if isinstance(found, PluginError):
            raise PluginError(*found.args)
        return found


class Binding:
    """A program with its arguments. A copy of it is None, since it holds addresses.

    Attributes:
        run: runs a task, given the task and 0.
        address, block: what compiled code needs to do the same. Both are 0 if it is uncompiled.
    """

    run: Callable[[int, int], int]

    def __init__(self, program: Program, given: tuple[Any, ...]) -> None:
        # With a reference of our own, NumPy refuses to resize an array in place.
        self._kept: list[Any] = [given]
        layout = _layout(given, [], self._kept)
        if program.is_uncompiled():
            _check_items(given)
            plain = _with_records(given)
            self.run = lambda task, _: program.entry.py_func(task, plain)
            self.address = self.block = 0
            return
        function, self.address, words = program.compiled_for(given, layout)
        self._kept.append(room := np.empty(words, np.int64))
        self.block = room.__array_interface__["data"][0]
        function(self.block, PACK, id(given))
        self.run = partial(function, self.block)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


_NOISE = ("Failed in nopython", "Internal error", "During:", "File ", "Enable logging")
# The first that is found in Numba's message gives ours.
_CAUSES = {
    r"capbench: (.*)": r"\1",
    r"NRT required but not|Only accept returning of array passed": (
        "a function with fast=True may not allocate an array"
    ),
    r"No definition for lowering \w+\(.*\)\.(\w+) = ": (
        r"a field cannot be set. Keep \1 in an array, and write \1[:] or \1[0] before the ="
    ),
    r"(?s)operation: unknown operation.*?<function (\S+)": (
        r"it cannot type a value in \1(). If that has a `:=`, assign on the line before"
    ),
    r">>> (\w+)(.{,200})": r"there is no \1 for \2",
}


def _places(error: Exception, text: str) -> list[tuple[str, int]]:
    """The innermost first. Where the message has none, Numba's frames know what they were at."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    known = (getattr(frame.f_locals.get("inst"), "loc", None) for frame, _ in frames)
    said = re.findall(r'File "([^"]+)", line ([1-9]\d*):', text)
    return [(file, int(n)) for file, n in said] + [(at.filename, at.line) for at in known if at]


def shortened(error: Exception) -> PluginError:
    """Of Numba's long message on code that it cannot compile, the cause and the user's line."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    lines = (line.strip() for line in text.splitlines())
    causes = [
        found.expand(ours) for its, ours in _CAUSES.items() if (found := re.search(its, text))
    ]
    causes += [line for line in lines if line and not line.startswith(_NOISE)]
    message = f"Numba cannot compile this: {[*causes, repr(error)][0][:400]}"
    for file, number in _places(error, text):
        if not re.search(r"(^|/)(numba|capbench/(compiling|contracts))/", file):
            path = file if file.startswith("<") else os.path.abspath(file)
            code = linecache.getline(path, number).strip()
            return PluginError(f'{message}\n  File "{path}", line {number}\n    {code}')
    return PluginError(message)
