"""A plugin that no import can give, as from a notebook: pickled for workers, and written out."""

import ast
import dis
import functools
import inspect
import io
import linecache
import sys
import textwrap
import types
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import cloudpickle
import numpy as np

from capbench.errors import InputError
from capbench.plugins.versions.behaviour import behaviour, is_local, local_modules

_CACHED_FUNCTION = type(functools.cache(len))


def _cached_anew(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        # A function under `lru_cache` would go by name, which a worker cannot look up.
        if isinstance(thing, _CACHED_FUNCTION) and is_local(thing.__module__):
            return _cached_anew, (thing.__wrapped__, thing.cache_parameters())
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # Loaded in this process under its own tracking id, the copy would overwrite the
            # user's class, whose methods would then never again see their globals change.
            # And a class that has changed must not inherit what its last copy had.
            make, (*head, tracking_id, extra), *state = reduced
            return (make, (*head, f"capbench-{tracking_id}-{behaviour(thing)}", extra), *state)
        return reduced


def by_value(thing: object, importable: Collection[str] = ()) -> bytes:
    """Pickle something with all the user's code that it refers to, but for `importable` modules."""
    theirs = {*cloudpickle.list_registry_pickle_by_value(), *importable}
    local = list(local_modules(besides=theirs).values())
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        content = io.BytesIO()
        _Pickler(content).dump(thing)
        return content.getvalue()
    except Exception as error:
        raise InputError(
            f"{getattr(thing, '__name__', thing)} cannot be sent to a worker ({error}). "
            "Put it in a file of its own and name it as file.py:Class"
        ) from error
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)


_LARGEST_ARRAY = 100_000


def _functions(thing: Any) -> list[types.FunctionType]:
    members = vars(thing).values() if isinstance(thing, type) else [thing]
    plain = (inspect.unwrap(getattr(member, "fget", member)) for member in members)
    return [each for each in plain if isinstance(each, types.FunctionType)]


def _source(thing: Any) -> str | None:
    """`inspect` finds no class in a notebook, but its methods know their cell."""
    codes = [function.__code__ for function in _functions(thing)]
    script = getattr(sys.modules.get(thing.__module__), "__file__", None)
    files = [code.co_filename for code in codes] + (
        [script] if script else [*linecache.cache][::-1]
    )
    for file in dict.fromkeys(files):
        lines = linecache.getlines(file)
        starts = [code.co_firstlineno for code in codes if code.co_filename == file]
        if not any(thing.__name__ in line for line in lines):
            continue
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse("".join(lines))):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == thing.__name__:
                    first = min(each.lineno for each in (node, *node.decorator_list))
                    if not starts or any(first <= s <= (node.end_lineno or 0) for s in starts):
                        return textwrap.dedent("".join(lines[first - 1 : node.end_lineno]))
    return None


def _names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, types.CodeType):
            yield from _names(instruction.argval)


def _statement(name: str, value: Any) -> str:
    if isinstance(value, types.ModuleType):
        return f"import {value.__name__}" + ("" if name == value.__name__ else f" as {name}")
    module, own = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if module and getattr(sys.modules.get(module), own, None) is value and module != "__main__":
        return f"from {module} import {own}" + ("" if name == own else f" as {name}")
    if isinstance(value, np.ndarray | np.generic) and value.size <= _LARGEST_ARRAY:
        return f"import numpy\n{name} = numpy.array({value.tolist()}, {value.dtype.name!r})[()]"
    with suppress(ValueError, SyntaxError):
        ast.literal_eval(repr(value))
        return f"{name} = {value!r}"
    return f"# {name} was a {type(value).__name__}, which cannot be written here."


def transcript(plugin: Any) -> str:
    """Its source, after all that it uses. Empty if its source is not to be found.

    It is for the store, so that the class can be read and played again. Trials run the original.
    """
    statements: dict[str, str] = {}
    seen = set()

    def write(name: str, thing: Any) -> None:
        seen.add(name)
        is_own = (
            callable(thing)
            and hasattr(thing, "__name__")
            and is_local(getattr(thing, "__module__", "builtins"))
        )
        if not is_own or (source := _source(thing)) is None:
            statements[name] = _statement(name, thing)
            return
        scope = dict(vars(sys.modules.get(thing.__module__, types)))
        for function in _functions(thing):
            scope |= {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        scope |= {base.__name__: base for base in getattr(thing, "__bases__", ())}
        for used in _names(compile(source, "<cell>", "exec", dont_inherit=True)):
            if used in scope and used not in seen and not used.startswith("__"):
                write(used, scope[used])
        alias = "" if name == thing.__name__ else f"{name} = {thing.__name__}"
        statements[name] = f"\n\n{source.rstrip()}\n{alias}"

    # Odd objects fail in many ways, and no run should stop for want of this.
    with suppress(Exception):
        if _source(plugin) is not None:
            write(plugin.__name__, plugin)
            return "\n".join(statements.values()).strip() + "\n"
    return ""
