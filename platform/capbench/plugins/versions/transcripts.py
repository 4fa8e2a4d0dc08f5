"""The source of a plugin from a script or a notebook, written out as a module for the store."""

import ast
import inspect
import linecache
import sys
import textwrap
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from capbench.compiling.reads import global_names
from capbench.plugins.versions.behaviour import is_local

_LARGEST_ARRAY = 100_000  # elements


def transcript(plugin: Any) -> str:
    """Return a plugin's source, after all that it uses. It is empty if there is no source.

    It is for the store, so that the class can be read and played again. Trials run the original.
    """
    # Odd objects fail in many ways, and no run should stop for want of a transcript.
    with suppress(Exception):
        if _source_of(plugin) is not None:
            module = _Module()
            module.define(plugin.__name__, plugin)
            return "\n".join(module.statements).strip() + "\n"
    return ""


class _Module:
    """The statements of a transcript. Each comes after those that define the names it uses."""

    def __init__(self) -> None:
        self.statements: list[str] = []
        self._names: set[str] = set()

    def define(self, name: str, value: Any) -> None:
        """Add the statements that give a name its value."""
        self._names.add(name)
        source = _source_of(value) if _is_users_definition(value) else None
        if source is None:
            self.statements.append(_statement_for(name, value))
            return
        scope = _scope_of(value)
        for used in global_names(compile(source, "<cell>", "exec", dont_inherit=True)):
            if used in scope and used not in self._names and not used.startswith("__"):
                self.define(used, scope[used])
        alias = "" if name == value.__name__ else f"{name} = {value.__name__}"
        self.statements.append(f"\n\n{source.rstrip()}\n{alias}")


def _is_users_definition(value: object) -> bool:
    """Tell whether a value is a class or a function of the user's."""
    if not callable(value) or not hasattr(value, "__name__"):
        return False
    return is_local(getattr(value, "__module__", "builtins"))


def _scope_of(definition: Any) -> dict[str, object]:
    """Return the variables that the source of a class or a function can name."""
    module = sys.modules.get(definition.__module__)
    scope = dict(vars(module)) if module else {}
    for function in _functions_of(definition):
        scope |= function.__globals__
        scope |= inspect.getclosurevars(function).nonlocals
    for base in getattr(definition, "__bases__", ()):
        scope[base.__name__] = base
    return scope


def _functions_of(definition: object) -> list[FunctionType]:
    """Return the methods of a class, or a function itself, without their decorators."""
    members: list[Any] = [definition]
    if isinstance(definition, type):
        members = list(vars(definition).values())
    functions = []
    for member in members:
        function = inspect.unwrap(getattr(member, "fget", member))
        if isinstance(function, FunctionType):
            functions.append(function)
    return functions


def _source_of(definition: Any) -> str | None:
    """Return the source of a class or a function.

    `inspect` finds no class in a notebook, but the methods of a class know their cell.
    """
    codes = [function.__code__ for function in _functions_of(definition)]
    files = [code.co_filename for code in codes]
    script = getattr(sys.modules.get(definition.__module__), "__file__", None)
    files += [script] if script else reversed(list(linecache.cache))  # the latest cell first
    for file in dict.fromkeys(files):
        first_lines = [code.co_firstlineno for code in codes if code.co_filename == file]
        source = _source_in(linecache.getlines(file), definition.__name__, first_lines)
        if source is not None:
            return source
    return None


def _source_in(lines: list[str], name: str, first_lines: list[int]) -> str | None:
    """Return the definition of a name that holds one of `first_lines`, or any if there are none."""
    text = "".join(lines)
    if name not in text:
        return None
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if not isinstance(node, ast.ClassDef | ast.FunctionDef) or node.name != name:
            continue
        start = min(part.lineno for part in (node, *node.decorator_list))
        end = node.end_lineno or start
        if not first_lines or any(start <= line <= end for line in first_lines):
            return textwrap.dedent("".join(lines[start - 1 : end]))
    return None


def _statement_for(name: str, value: Any) -> str:
    """Return an import or an assignment that gives a name its value, or else a comment."""
    if isinstance(value, ModuleType):
        return f"import {_renamed(value.__name__, name)}"
    module_name = getattr(value, "__module__", None)
    name_there = getattr(value, "__name__", "")
    is_in_a_module = module_name and module_name != "__main__"
    if is_in_a_module and getattr(sys.modules.get(str(module_name)), name_there, None) is value:
        return f"from {module_name} import {_renamed(name_there, name)}"
    if isinstance(value, np.ndarray | np.generic) and value.size <= _LARGEST_ARRAY:
        # Indexing by `()` turns an array of no dimensions into a scalar, and leaves others alone.
        return f"import numpy\n{name} = numpy.array({value.tolist()}, {value.dtype.name!r})[()]"
    with suppress(ValueError, SyntaxError):
        ast.literal_eval(repr(value))
        return f"{name} = {value!r}"
    return f"# {name} was a {type(value).__name__}, which cannot be written here."


def _renamed(imported: str, name: str) -> str:
    return imported if imported == name else f"{imported} as {name}"
