"""Functions for compiled code that are written in LLVM's own language.

An intrinsic gets the types of its arguments. It returns its signature, and a function that
generates its instructions. Numba's and llvmlite's objects have no type annotations.
"""

from collections.abc import Callable
from typing import Any

from numba import extending
from numba.core import cgutils, imputils, types

intrinsic: Callable[[Any], Any] = extending.intrinsic

ENTRY_ARGUMENTS = (types.intp, types.intp, types.intp)
ENTRY_SIGNATURE = types.intp(*ENTRY_ARGUMENTS)


def generate_call(context: Any, builder: Any, function: Any, signature: Any, arguments: Any) -> Any:
    """Generate a call of a compiled function, and return its result. Its errors pass through."""
    status, result = context.call_conv.call_function(
        builder, function, signature.return_type, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return imputils.fix_returning_optional(context, builder, signature, status, result)


@intrinsic
def call(typing_context: Any, address: Any, block: Any, task: Any) -> Any:
    """In compiled code, run a task of the entry point at an address, on one of its blocks."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, block, task = values
        function_type = context.call_conv.get_function_type(types.intp, ENTRY_ARGUMENTS)
        function = builder.inttoptr(address, function_type.as_pointer())
        no_tuple = task.type(0)
        return generate_call(context, builder, function, ENTRY_SIGNATURE, [block, task, no_tuple])

    return ENTRY_SIGNATURE, generate


def _has_no_dimensions(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.ndim == 0


@intrinsic
def with_numbers(typing_context: Any, info: Any) -> Any:
    """In compiled code, copy a named tuple with each array of no dimensions as its number."""
    item_types = [kind.dtype if _has_no_dimensions(kind) else kind for kind in info]
    result_type = types.BaseTuple.from_types(item_types, info.instance_class)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = cgutils.unpack_tuple(builder, values[0], len(item_types))
        for place, kind in enumerate(info):
            if _has_no_dimensions(kind):
                array = context.make_array(kind)(context, builder, items[place])
                items[place] = context.unpack_value(builder, kind.dtype, array.data)
        return context.make_tuple(builder, result_type, items)

    return result_type(info), generate
