"""Short messages for code that Numba cannot compile: the cause, what to write, and the line."""

import ast
import dis
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple, TypeGuard

from capbench.compiling import origins
from capbench.compiling.advice import advice_for
from capbench.compiling.reads import global_names
from capbench.errors import PluginError

_LONGEST_CAUSE = 400  # characters
_COLOUR = re.compile(r"\x1b\[\d+m")
_NOISE = ("Failed in nopython", "Internal error", "During:", "File ", "Enable logging")
_PLACE = re.compile(r'(?:File "([^"]+)", line |Raised from (.+?) \()([1-9]\d*)[:)]')
_NOT_THE_USERS = re.compile(r"(^|/)(numba|capbench/(compiling|contracts))/")

_UNDEFINED_NAME = re.compile(r"NameError: name '(\w+)' is not defined")
_UNUSABLE_GLOBAL = re.compile(r"Untyped global name '(\w+)'")
_UNUSABLE_ATTRIBUTE = re.compile(r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'")
_UNKNOWN_FIELD = re.compile(r"(Unknown attribute '\w+' of type \w+)\(.*")
# Numba calls this function of its own to size the array in `np.array([... for x in zip(...)])`.
_SIGN_OF_COMPREHENSION = "length_of_iterator"
# In Numba's frames, these variables hold the instruction or the typing rule that is being handled.
_LOCALS_WITH_A_PLACE = ("inst", "constraint")


class _Place(NamedTuple):
    file: str
    line: int


def shortened(error: Exception, functions: Sequence[FunctionType]) -> PluginError:
    """Return a short error for one of Numba's. `functions` are all that it was to compile."""
    text = _COLOUR.sub("", str(error))
    place = _place_of_undefined_name(text, functions) or _users_place(error, text)
    if place and _SIGN_OF_COMPREHENSION in text:
        place = _place_of_comprehension(place)
    code = linecache.getline(*place).strip() if place else ""
    cause = advice_for(text) or _advice_on_a_name(text, functions) or _first_line(text)
    if not cause:  # Numba has only failed an assertion of its own.
        cause = "zip takes no `strict` here" if "strict=" in code else repr(error)
    message = f"Numba cannot compile this: {cause[:_LONGEST_CAUSE]}"
    if place:
        message += f'\n  File "{place.file}", line {place.line}\n    {code}'
    return PluginError(message)


def _first_line(text: str) -> str:
    for line in map(str.strip, text.splitlines()):
        if line and not line.startswith(_NOISE):
            return _UNKNOWN_FIELD.sub(r"\1", line)  # without the types of all its fields
    return ""


def _advice_on_a_name(text: str, functions: Sequence[FunctionType]) -> str | None:
    """Return what to write for a global, or an attribute of a module, that Numba cannot use."""
    match = _UNDEFINED_NAME.search(text)
    if match and match[1] == "self":
        return "a kernel has no `self`. Put what it needs in the state, and read it from `state`"
    match = _UNUSABLE_GLOBAL.search(text)
    if match:
        name = match[1]
        for function in functions:
            if name in global_names(function.__code__) and name in function.__globals__:
                return _advice_on_a_value(name, function.__globals__[name])
    match = _UNUSABLE_ATTRIBUTE.search(text)
    if match:
        name, module_name = match.groups()
        module = _module_named(module_name, functions)
        if hasattr(module, name):
            return _advice_on_a_value(f"{module_name}.{name}", getattr(module, name))
        return f"the module {module_name} has no {name}"
    return None


def _module_named(name: str, functions: Sequence[FunctionType]) -> ModuleType | None:
    """Return a module that some functions read. A plugin's own need not be in `sys.modules`."""
    for function in functions:
        for value in function.__globals__.values():
            if isinstance(value, ModuleType) and value.__name__ == name:
                return value
    return sys.modules.get(name)


def _advice_on_a_value(name: str, value: object) -> str:
    if isinstance(value, FunctionType) and not origins.is_in_a_library(value):
        return f"{name} is a plain Python function. Write @capbench.jit on the line above its `def`"
    if isinstance(value, type):
        return f"a kernel cannot use the class {name}. Keep its data in a NamedTuple of arrays"
    if callable(value):
        return (
            f"a kernel cannot call {name}. Call it in the constructor and keep the result in the "
            "state, or write it with `math` and NumPy under @capbench.jit"
        )
    return (
        f"{name} is a {type(value).__name__}, which a kernel cannot read. "
        "Make it a number, an array, a tuple or a NamedTuple"
    )


def _users_place(error: Exception, text: str) -> _Place | None:
    """Return the innermost place in the user's code that the error names."""
    for place in (*_places_in_text(text), *_places_in_frames(error)):
        if not _NOT_THE_USERS.search(place.file):
            is_a_path = not place.file.startswith("<")
            return _Place(os.path.abspath(place.file), place.line) if is_a_path else place
    return None


def _places_in_text(text: str) -> Iterator[_Place]:
    for match in _PLACE.finditer(text):
        yield _Place(match[1] or match[2], int(match[3]))


def _places_in_frames(error: Exception) -> Iterator[_Place]:
    """Yield what Numba's own frames were working on, innermost first."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        for name in _LOCALS_WITH_A_PLACE:
            location = getattr(frame.f_locals.get(name), "loc", None)
            if location:
                yield _Place(location.filename, location.line)


def _place_of_undefined_name(text: str, functions: Sequence[FunctionType]) -> _Place | None:
    """Return where an undefined name is read, which Numba's message leaves out."""
    match = _UNDEFINED_NAME.search(text)
    if match is None:
        return None
    for function in functions:
        if match[1] not in function.__globals__:
            line = _line_that_reads(match[1], function.__code__)
            if line:
                return _Place(function.__code__.co_filename, line)
    return None


def _line_that_reads(name: str, code: CodeType) -> int | None:
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if instruction.opname == "LOAD_GLOBAL" and value == name and instruction.positions:
            return instruction.positions.lineno
        if isinstance(value, CodeType) and name in global_names(value):
            return _line_that_reads(name, value)
    return None


def _place_of_comprehension(place: _Place) -> _Place:
    """Return the place of the comprehension in a function, where Numba names only its start."""
    with suppress(SyntaxError):
        tree = ast.parse("".join(linecache.getlines(place.file)))
        lines = [node.lineno for node in ast.walk(tree) if _is_array_of_comprehension(node)]
        later_lines = [line for line in lines if line >= place.line]
        return _Place(place.file, min(later_lines, default=place.line))
    return place


def _is_array_of_comprehension(node: ast.AST) -> TypeGuard[ast.Call]:
    """Tell whether a node is like `np.array([... for x in zip(...)])`."""
    match node:
        case ast.Call(
            func=ast.Attribute(attr="array") | ast.Name(id="array"),
            args=[ast.ListComp() as comprehension, *_],
        ):
            iterables = [loop.iter for loop in comprehension.generators]
            return any(map(_is_call_other_than_range, iterables))
    return False


def _is_call_other_than_range(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) != "range"
