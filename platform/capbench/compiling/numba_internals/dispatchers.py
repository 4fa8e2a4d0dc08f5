"""Numba's dispatchers, with our options. A dispatcher compiles a function for each set of types."""

import itertools
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from numba.core import cgutils
from numba.core.bytecode import FunctionIdentity
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher, cpu_target

from capbench.compiling.numba_internals.intrinsics import generate_call

# Numba numbers its symbols from 1 in each process, and the linker takes the first of a name. So
# cached code of two versions of a function could meet under one name, and run as the same.
FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(6)))


class Options(NamedTuple):
    """How one function is compiled.

    Attributes:
        checks_indexes: whether an index out of range is an error.
        counts_references: whether it may allocate arrays. The counting costs more than a round.
        inline: whether it is copied into its callers.
    """

    checks_indexes: bool
    counts_references: bool
    inline: bool

    def for_numba(self) -> dict[str, Any]:
        """Return the options under Numba's names, of which the last two are private."""
        return {
            "error_model": "numpy",
            "boundscheck": self.checks_indexes,
            "forceinline": self.inline,
            "_nrt": self.counts_references,
            "no_cfunc_wrapper": True,
        }


class _PartLibrary(JITCodeLibrary):
    """The code of a *part*: a function that is only linked into others, and never runs alone.

    Numba would optimise and assemble it alone, and again in each caller: half of its whole time.
    """

    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        cast(Any, self)._ensure_finalized()
        return 0


def _call_by_name(builder: Any, name: str, signature: Any, arguments: Any) -> Any:
    """Generate a recursive call. Numba's own would look up an address, and a part has none."""
    context = cpu_target.target_context
    function_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return generate_call(context, builder, function, signature, arguments)


class _PartCompiler(Compiler):
    """Numba's compiler, which puts its result in a `_PartLibrary`."""

    def __init__(self, *arguments: Any) -> None:
        cast(Any, Compiler).__init__(self, *arguments)
        self.state.targetctx = self.state.targetctx.subtarget(call_unresolved=_call_by_name)
        self.state.library = cast(Any, _PartLibrary)(self.state.targetctx.codegen(), "part")


def new_dispatcher(function: Callable[..., Any], options: Options, *, is_part: bool) -> Any:
    """Return a dispatcher that has compiled nothing yet. Python can call it unless it is a part."""
    target_options = options.for_numba() | {"nopython": True, "no_cpython_wrapper": is_part}
    compiler = _PartCompiler if is_part else Compiler
    return CPUDispatcher(function, locals={}, targetoptions=target_options, pipeline_class=compiler)


def type_of_dispatcher(dispatcher: Any) -> object:
    """Return the type that a dispatcher has in compiled code."""
    return dispatcher._numba_type_
