"""Finding a kernel that assigns to the name of an array which it should fill."""

import dis
import itertools
import linecache
from collections.abc import Callable
from typing import Any

_STORES = ("STORE_FAST", "STORE_DEREF")


def _stored_names(instruction: dis.Instruction) -> tuple[str, ...]:
    """Return the local names that it assigns. Since Python 3.13, one may do the work of two."""
    if instruction.opname in _STORES:
        return (instruction.argval,)
    if instruction.opname == "STORE_FAST_STORE_FAST":
        return tuple(instruction.argval)
    if instruction.opname == "STORE_FAST_LOAD_FAST":
        return (instruction.argval[0],)
    return ()


def _is_in_place(instruction: dis.Instruction) -> bool:
    """Tell whether it is an operator such as `+=`, whose result is the same array."""
    return instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=")


def where_rebound(function: Callable[..., Any], name: str) -> str | None:
    """Return the first line that gives a parameter another value, as a traceback would show it."""
    code = function.__code__
    instructions = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for previous, instruction in itertools.pairwise(instructions):
        if name in _stored_names(instruction) and not _is_in_place(previous):
            line = (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
            return shown_line(code.co_filename, line)
    return None


def shown_line(file: str, line: int) -> str:
    """Return a line of source as a traceback would show it."""
    text = linecache.getline(file, line).strip()
    return f'  File "{file}", line {line}\n    {text}'.rstrip()
