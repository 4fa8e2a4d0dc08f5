"""Finding a kernel that assigns to the name of an array which it should fill."""

import dis
import itertools
import linecache
from collections.abc import Callable

_STORES = ("STORE_FAST", "STORE_DEREF")


def _stored_names(instruction: dis.Instruction) -> tuple[str, ...]:
    """Return the local names that an instruction assigns. Since Python 3.13 it may be two."""
    if instruction.opname in _STORES:
        return (instruction.argval,)
    if instruction.opname == "STORE_FAST_STORE_FAST":
        return tuple(instruction.argval)
    if instruction.opname == "STORE_FAST_LOAD_FAST":
        return (instruction.argval[0],)
    return ()


def _is_in_place(instruction: dis.Instruction) -> bool:
    """Tell whether an instruction is an operator such as `+=`, whose result is the same array."""
    return instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=")


def where_rebound(function: Callable[..., object], name: str) -> str | None:
    """Return the first line that gives a parameter another value, as a traceback would show it."""
    code = function.__code__
    instructions = [
        instruction
        for instruction in dis.get_instructions(code)
        if instruction.opname != "EXTENDED_ARG"
    ]
    for previous, instruction in itertools.pairwise(instructions):
        if name in _stored_names(instruction) and not _is_in_place(previous):
            line = instruction.positions.lineno if instruction.positions else None
            return shown_line(code.co_filename, line or code.co_firstlineno)
    return None


def shown_line(file: str, line: int) -> str:
    """Return a line of source as a traceback would show it."""
    text = linecache.getline(file, line).strip()
    return f'  File "{file}", line {line}\n    {text}'.rstrip()
