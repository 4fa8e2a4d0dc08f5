"""A compiled entry point together with its arguments, cheap to call from Python and from Numba."""

from collections.abc import Callable
from functools import partial
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from capbench.compiling.arguments import Layout, check_items, for_plain_python
from capbench.compiling.jit import MODE, Jitted, Mode, is_disabled
from capbench.errors import PluginError

if TYPE_CHECKING:
    from capbench.compiling.builds import Built
    from capbench.compiling.numba_internals.entry_points import EntryPoint

NO_TUPLE = 0
"""In place of the address of a tuple of arguments, which a program reads only as it is bound."""


class Program:
    """A function of a task and a tuple. It is compiled once for each layout of the tuple.

    `kernels` are the plugin's own among the functions that it calls. A program without any is
    capbench's, and is compiled alike in every mode.
    """

    def __init__(self, entry: Any, *kernels: Any) -> None:
        self.entry: Jitted = entry
        self.is_fast = all(kernel.fast for kernel in kernels if kernel)
        self._is_a_plugins = bool(kernels)
        self._built: dict[tuple[bool, str], Built] = {}

    def is_uncompiled(self) -> bool:
        """Tell whether it runs as plain Python now. `NUMBA_DISABLE_JIT` spares fast kernels."""
        if not self._is_a_plugins:
            return False
        return MODE.get() is Mode.UNCOMPILED or (not self.is_fast and is_disabled())

    def entry_point(self, arguments: tuple[Any, ...], layout: Layout) -> "EntryPoint":
        """Return its machine code for some arguments, with the values that its globals have now.

        A failure is remembered too, so that no later trial compiles the same code again.
        """
        checks_all = self._is_a_plugins and MODE.get() is Mode.CHECKED
        layout_text = layout.as_text()
        key = (checks_all, layout_text)
        built = self._built.get(key)
        if built is None or built.watch.has_changed():
            from capbench.compiling.builds import build_entry_point

            check_items(arguments)
            built = build_entry_point(self.entry, arguments, layout_text, checks_all=checks_all)
            self._built[key] = built
        if isinstance(built.outcome, PluginError):
            raise PluginError(*built.outcome.args)
        return built.outcome


class Binding:
    """A program with its arguments. A copy of it is None, since it holds addresses.

    Attributes:
        run: runs a task, given the task and `NO_TUPLE`.
        address, block: what compiled code needs to do the same. Both are 0 if it is uncompiled.
    """

    run: Callable[[int, int], int]
    address = 0
    block = 0

    def __init__(self, program: Program, arguments: tuple[Any, ...]) -> None:
        layout = Layout(arguments)
        # The block only borrows from these. And with a reference of our own to each array, NumPy
        # refuses to resize it in place.
        self._arguments = arguments
        self._arrays = layout.arrays
        if program.is_uncompiled():
            check_items(arguments)
            plain_arguments = for_plain_python(arguments)
            self.run = lambda task, _: program.entry.py_func(task, plain_arguments)
            return
        entry_point = program.entry_point(arguments, layout)
        self._memory = np.empty(entry_point.block_size // 8 + 1, np.int64)
        self.address = entry_point.address
        self.block = self._memory.__array_interface__["data"][0]
        entry_point.pack(self.block, arguments)
        self.run = partial(entry_point.function, self.block)

    def __reduce__(self) -> tuple[Any, ...]:
        return NoneType, ()
