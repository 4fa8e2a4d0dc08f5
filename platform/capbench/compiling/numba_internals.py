"""All that leans on Numba's private parts. `tests/platform/compiling` fails if they change.

Each entry point is compiled to one native function of three whole numbers: the address of a
*block*, a task, and the address of a Python tuple. The task `PACK` copies that tuple into the
block, in the form that compiled code uses. Any other runs the entry point on the block. So a call
costs nothing for each array of a state, and one compiled loop can call any plugin by its address.
"""

import hashlib
import itertools
import os
import pickle
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numba
import numpy as np
from filelock import FileLock
from llvmlite import ir
from numba import extending
from numba.core import cgutils, imputils, serialize, types
from numba.core.bytecode import FunctionIdentity
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from capbench.common.folders import cache_folder
from capbench.compiling.identity import Identities
from capbench.compiling.jit import BUILD, PACK, SIZE, Build, Jitted, numba_options
from capbench_tracking.drafts import draft_of

intrinsic: Callable[[Any], Any] = extending.intrinsic
_PATIENCE = 120  # seconds to wait for another process, which may be stopped
_SIGNATURE = (types.intp,) * 3
_THIS_FILE = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()

# Numba numbers its symbols from 1 in each process, and the linker takes the first of a name. So
# cached code of two versions of a function could meet under one name, and run as the same.
FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(6)))


def _generator(context: Any, builder: Any, kind: Any, given: Any) -> Any:
    """From NumPy's `bitgen_t`. Numba's own way goes through ctypes, and takes 10 µs or more."""
    api, word = context.get_python_api(builder), context.get_value_type(types.uintp)
    bits = api.object_getattr_string(given, "bit_generator")
    capsule = api.object_getattr_string(bits, "capsule")
    form = ir.FunctionType(word.as_pointer(), [api.pyobj, api.cstring])
    opened = cgutils.get_or_insert_function(builder.module, form, "PyCapsule_GetPointer")
    table = builder.call(
        opened, [capsule, context.insert_const_string(builder.module, "BitGenerator")]
    )
    inner = cgutils.create_struct_proxy(types.NumPyRandomBitGeneratorType("bit_generator"))
    native = inner(context, builder)
    fields = "state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double"
    for place, name in enumerate(fields):
        setattr(native, name, builder.load(builder.gep(table, [word(place)])))
    native.state_address, native.parent = native.state, bits
    api.decref(capsule)
    api.decref(bits)
    whole = cgutils.create_struct_proxy(kind)(context, builder)
    whole.bit_generator, whole.parent = native._getvalue(), given
    return whole._getvalue()


def _unboxed(context: Any, builder: Any, kind: Any, given: Any) -> Any:
    """A value that only borrows from Python's objects. Whoever holds the block must keep them."""
    api = context.get_python_api(builder)
    if isinstance(kind, types.BaseTuple):
        items = (api.tuple_getitem(given, place) for place in range(len(kind)))
        values = [
            _unboxed(context, builder, *pair) for pair in zip(cast(Any, kind), items, strict=True)
        ]
        return context.make_tuple(builder, kind, values)
    if isinstance(kind, types.NumPyRandomGeneratorType):
        return _generator(context, builder, kind, given)
    borrowing = context.subtarget(enable_nrt=False)
    return borrowing.get_python_api(builder).to_native_value(kind, given).value


def _loaded(builder: Any, place: Any) -> Any:
    """Word by word, each marked as constant. So LLVM loads only what is used, where it is used."""
    form, index = place.type.pointee, ir.IntType(32)
    if not isinstance(form, ir.Aggregate):
        word = builder.load(place)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word
    value = ir.Constant(form, ir.Undefined)
    for i in range(len(form)):
        part = builder.gep(place, [index(0), index(i)], inbounds=True)
        value = builder.insert_value(value, _loaded(builder, part), i)
    return value


def _native(entry: Jitted, kind: Any) -> Callable[[int, int, int], int]:
    def place(context: Any, builder: Any, block: Any) -> Any:
        return builder.inttoptr(block, context.get_value_type(kind).as_pointer())

    @intrinsic
    def pack(typing: Any, block: Any, given: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            boxed = builder.inttoptr(values[1], context.get_value_type(types.pyobject))
            builder.store(
                _unboxed(context, builder, kind, boxed), place(context, builder, values[0])
            )
            return values[0].type(0)

        return types.intp(block, given), build

    @intrinsic
    def unpack(typing: Any, block: Any) -> Any:
        return kind(block), lambda c, builder, _, v: _loaded(builder, place(c, builder, v[0]))

    context = cpu_target.target_context
    size = context.get_abi_sizeof(context.get_value_type(kind))

    def native(block: int, task: int, given: int) -> Any:
        if task == SIZE:
            return size
        if task == PACK:
            return pack(block, given)
        return entry(task, unpack(block))

    return native


def _called(context: Any, builder: Any, function: Any, signature: Any, arguments: Any) -> Any:
    """The result of a call to compiled code. What that raises passes through."""
    status, result = context.call_conv.call_function(
        builder, function, signature.return_type, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return imputils.fix_returning_optional(context, builder, signature, status, result)


@intrinsic
def call(typing: Any, address: Any, block: Any, task: Any) -> Any:
    """In compiled code, run a task of another entry point."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        form = context.call_conv.get_function_type(types.intp, _SIGNATURE)
        function = builder.inttoptr(values[0], form.as_pointer())
        arguments = [values[1], values[2], values[2].type(0)]
        return _called(context, builder, function, types.intp(*_SIGNATURE), arguments)

    return types.intp(*_SIGNATURE), build


@intrinsic
def with_numbers(typing: Any, info: Any) -> Any:
    """In compiled code, a named tuple with each array of no dimensions replaced by its number."""
    is_number = [isinstance(kind, types.Array) and kind.ndim == 0 for kind in info]
    kinds = [kind.dtype if it else kind for kind, it in zip(info, is_number, strict=True)]
    result = types.BaseTuple.from_types(kinds, info.instance_class)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = cgutils.unpack_tuple(builder, values[0], len(kinds))
        for place in (place for place, it in enumerate(is_number) if it):
            data = context.make_array(info[place])(context, builder, items[place]).data
            items[place] = context.unpack_value(builder, kinds[place], data)
        return context.make_tuple(builder, result, items)

    return result(info), build


class _Part(JITCodeLibrary):
    """A function that is only linked into an entry point, and so needs no machine code itself.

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
    """A recursive call. Numba would look the function up at run time, where a part has no code."""
    context = cpu_target.target_context
    form = context.call_conv.get_function_type(signature.return_type, signature.args)
    function = cgutils.get_or_insert_function(builder.module, form, name)
    return _called(context, builder, function, signature, arguments)


class _PartCompiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        cast(Any, Compiler).__init__(self, *arguments)
        self.state.targetctx = self.state.targetctx.subtarget(call_unresolved=_call_by_name)
        self.state.library = cast(Any, _Part)(self.state.targetctx.codegen(), "part")


def dispatcher_of(function: Callable[..., Any], options: dict[str, Any], *, is_part: bool) -> Any:
    """What Numba compiles a function with. Python can call it unless it is a part."""
    options = {**options, "nopython": True, "no_cpython_wrapper": is_part}
    compiler = _PartCompiler if is_part else Compiler
    return CPUDispatcher(function, locals={}, targetoptions=options, pipeline_class=compiler)


def _compiled(entry: Jitted, example: tuple[Any, ...], build: Build) -> Any:
    options = numba_options(checked=False, counts_references=build.counts_references, inline=False)
    dispatcher = dispatcher_of(_native(entry, numba.typeof(example)), options, is_part=False)
    config: Any = numba.config
    token, disabled, config.DISABLE_JIT = BUILD.set(build), config.DISABLE_JIT, 0
    try:
        with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
            dispatcher.compile(types.intp(*_SIGNATURE))
    finally:
        BUILD.reset(token)
        config.DISABLE_JIT = disabled
    result = dispatcher.overloads[_SIGNATURE]
    for environment in result._find_referenced_environments():  # those of its parts, for `print`
        result.library.codegen.set_env(environment.env_name, environment)
    return result


def _load(path: Path) -> Any:
    """None if there is no such file, or it is damaged, as by a power cut."""
    with suppress(Exception):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(content[32:]))
    return None


def _save(result: Any, path: Path) -> None:
    """Code that has an address of this process in it is not saved, nor any on a full disk."""
    if result.library.has_dynamic_globals:
        return
    with suppress(OSError, pickle.PicklingError):
        content = serialize.dumps(result._reduce())
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path) as draft:
            draft.write_bytes(hashlib.sha256(content).digest() + content)


def _compiled_once(entry: Jitted, example: tuple[Any, ...], build: Build, path: Path) -> Any:
    """Processes that need the same code take turns, so that only the first compiles it."""
    with ExitStack() as stack:
        with suppress(OSError):  # the cache may be read-only
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=_PATIENCE))
        if (result := _load(path)) is None:
            _save(result := _compiled(entry, example, build), path)
        return result


_KEPT: list[Any] = []  # others hold the addresses of their code


def entry_point(
    entry: Jitted, example: tuple[Any, ...], layout: str, *, checks_all: bool
) -> tuple[Callable[[int, int, int], int], int]:
    """The native function for Python to call, and its address.

    It is compiled for the types in `example`, which `layout` describes, or found in the cache.
    """
    with global_compiler_lock:  # all of this counts as compilation, and not as a trial's time
        cpu_target.target_context.refresh()
        identify = Identities()
        config: Any = numba.config
        machine = cpu_target.target_context.codegen().magic_tuple(), config.BOUNDSCHECK
        versions = numba.__version__, np.__version__, sys.version, _THIS_FILE
        options = numba_options(checked=checks_all, counts_references=False, inline=False)
        key = repr((identify(entry), layout, options, machine, versions))
        path = cache_folder() / "compiled" / hashlib.sha256(key.encode()).hexdigest()[:32]
        if (result := _load(path)) is None:
            build = Build(checks_all, not identify.all_fast, identify)
            result = _compiled_once(entry, example, build, path)
        _KEPT.append(result)
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
        return result.entry_point, address
