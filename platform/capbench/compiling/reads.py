"""The variables that a function reads from outside itself, as its bytecode shows them."""

import dis
import inspect
from enum import Enum, auto
from functools import lru_cache
from types import CellType, CodeType
from typing import NamedTuple

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_FLAGS_OF_THE_SIGNATURE = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class Scope(Enum):
    """Where a variable is kept."""

    GLOBAL = auto()
    CLOSURE = auto()


class Read(NamedTuple):
    """One use of a variable. `np.random.rand` has the name `np`, and two attributes."""

    scope: Scope
    name: str
    attributes: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def reads_of(code: CodeType) -> tuple[Read, ...]:
    """Return the distinct reads of some code and of the functions within it, in a fixed order."""
    reads: list[Read] = []
    follows_a_read = False
    for instruction in dis.get_instructions(code):
        operation = instruction.opname
        name = instruction.argval
        if operation in _GLOBAL_LOADS:
            reads.append(Read(Scope.GLOBAL, name))
            follows_a_read = True
        elif operation == "LOAD_DEREF" and name in code.co_freevars:
            reads.append(Read(Scope.CLOSURE, name))
            follows_a_read = True
        elif operation in _ATTRIBUTE_LOADS and follows_a_read:
            last = reads.pop()
            reads.append(Read(last.scope, last.name, (*last.attributes, name)))
            # In `(a if b else c).name`, the attribute is also read from `a`. That read is listed
            # without attributes, which stands for the whole of `a`.
        elif operation != "EXTENDED_ARG":
            follows_a_read = False
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            reads += _reads_beyond(code, inner=constant)
    return tuple(dict.fromkeys(reads))


def _reads_beyond(outer: CodeType, inner: CodeType) -> list[Read]:
    """Return an inner function's reads, without those of the outer function's own variables."""
    return [
        read
        for read in reads_of(inner)
        if read.scope is Scope.GLOBAL or read.name in outer.co_freevars
    ]


def global_names(code: CodeType) -> list[str]:
    """Return the names of the globals that some code reads. Names of attributes are not globals."""
    names = [read.name for read in reads_of(code) if read.scope is Scope.GLOBAL]
    return list(dict.fromkeys(names))


def content_of(cell: CellType) -> object:
    """Return the value of a variable in a closure, or None if it has not been given one yet."""
    try:
        return cell.cell_contents
    except ValueError:
        return None


def behaviour_of_code(code: CodeType) -> tuple[object, ...]:
    """Return all that decides what some code does. Its name, file and lines are left out."""
    return (
        code.co_code,
        code.co_exceptiontable,
        code.co_consts,
        code.co_names,
        code.co_varnames,
        code.co_cellvars,
        code.co_freevars,
        code.co_argcount,
        code.co_posonlyargcount,
        code.co_kwonlyargcount,
        code.co_flags & _FLAGS_OF_THE_SIGNATURE,
    )
