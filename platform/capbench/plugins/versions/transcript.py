"""A module with the source of a class that has none: one from a notebook or a script.

It is for the store, so that the class can be read and played again. Trials run the class itself.
"""

import ast
import dis
import inspect
import linecache
import sys
import textwrap
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from capbench.plugins.versions.behaviour import is_local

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
    """Its source, after all that it uses. Empty if its source is not to be found."""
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
