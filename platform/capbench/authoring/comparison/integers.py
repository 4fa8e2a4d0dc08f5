"""Finding arithmetic on a line that compiled code gets wrong, since its integers have 64 bits."""

import ast
import linecache
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from capbench.authoring.comparison.plain import line_of

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}
_WITH_EXPONENT = (ast.Pow, ast.LShift)
_LARGEST_EXPONENT = 64  # A higher one overflows no more than this does, and takes long to work out.
_HARMLESS_FUNCTIONS = ("len", "int", "abs", "min", "max", "round", "np.int64")


class _Operation(NamedTuple):
    """An operation whose operands can be evaluated without changing anything.

    Attributes:
        is_stored_in_array: whether it is like `count[arm] += 1`, whose result must fit the array's
            type. That may have fewer than 64 bits.
    """

    left: CodeType
    operator: type[ast.operator]
    right: CodeType
    is_stored_in_array: bool
    text: str


def _unconditional_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes, inner ones first, but for those that a line may run without evaluating."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.IfExp):
        children = [node.test]
    elif isinstance(node, ast.BoolOp):
        children = [node.values[0]]
    for child in children:
        yield from _unconditional_nodes(child)
    yield node


def _can_be_evaluated(operation: ast.AST) -> bool:
    """Tell whether an operation has no effects, and has a variable in it.

    Python works out an operation on constants before Numba sees it.
    """
    nodes = list(ast.walk(operation))
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func) not in _HARMLESS_FUNCTIONS:
            return False
        if isinstance(node, ast.NamedExpr):
            return False
    return any(isinstance(node, ast.Name) for node in nodes)


def _compiled(operand: ast.expr) -> CodeType:
    return compile(ast.unparse(operand), "<operand>", "eval")


def _operation_of(node: ast.BinOp | ast.AugAssign) -> _Operation:
    if isinstance(node, ast.BinOp):
        left = node.left
        right = node.right
    else:
        left = node.target
        right = node.value
    return _Operation(
        left=_compiled(left),
        operator=type(node.op),
        right=_compiled(right),
        is_stored_in_array=isinstance(node, ast.AugAssign) and not isinstance(left, ast.Name),
        text=ast.unparse(node),
    )


@lru_cache(maxsize=32)
def _operations_in(source: str) -> dict[int, list[_Operation]]:
    """Return the operations of a file by line."""
    by_line: dict[int, list[_Operation]] = {}
    try:
        tree = ast.parse(source)
    except SyntaxError:  # The file has been edited since it was imported.
        return by_line
    for node in _unconditional_nodes(tree):
        if not isinstance(node, ast.BinOp | ast.AugAssign):
            continue
        if type(node.op) not in _OPERATORS or not _can_be_evaluated(node):
            continue
        by_line.setdefault(node.lineno, []).append(_operation_of(node))
    return by_line


def _integer_value(operand: CodeType, frame: FrameType) -> int | np.integer[Any] | None:
    """Return an operand's value, or None if it is no integer."""
    try:
        value = eval(operand, frame.f_globals, frame.f_locals)
    except Exception:  # It may use the variable of a comprehension, which has no value yet.
        return None
    return value if isinstance(value, int | np.integer) else None


def _fault(operation: _Operation, frame: FrameType) -> str | None:
    """Return what compiled code gets wrong in an operation, with the frame's present values."""
    left = _integer_value(operation.left, frame)
    if left is None:
        return None
    right = _integer_value(operation.right, frame)
    if right is None:
        return None
    if isinstance(left, np.unsignedinteger) or isinstance(right, np.unsignedinteger):
        return None  # These are what one chooses to wrap around, as in a hash.
    if operation.operator is ast.Pow and right < 0 and abs(left) != 1:
        return (
            f"`{operation.text}` raises the integer {left} to the power {right}, which in compiled "
            "code is an integer too. Make either a float"
        )
    operand = int(right)
    if operation.operator in _WITH_EXPONENT:
        operand = min(max(operand, 0), _LARGEST_EXPONENT)
    exact = _OPERATORS[operation.operator](int(left), operand)
    result_type: np.dtype[np.integer[Any]] = np.dtype(np.int64)
    if operation.is_stored_in_array and isinstance(left, np.integer):
        result_type = left.dtype
    limits = np.iinfo(result_type)
    if limits.min <= exact <= limits.max:
        return None
    return (
        f"`{operation.text}` overflows for {left} and {right}, since it has {limits.bits} bits in "
        "compiled code. Use floats, or np.uint64 if it is meant to wrap around"
    )


class IntegerInspector:
    """Checks the integer operations of each line, when a `PlainProgram` is about to run it.

    Attributes:
        fault: the first wrong operation that it has found, with its line.
    """

    def __init__(self, *, exponents_only: bool) -> None:
        """Powers and shifts need a look in every call, since NumPy does not warn of them."""
        self.fault: str | None = None
        self._operators = _WITH_EXPONENT if exponents_only else tuple(_OPERATORS)
        self._by_file: dict[str, dict[int, list[_Operation]]] = {}

    def __call__(self, frame: FrameType) -> None:
        file = frame.f_code.co_filename
        if file not in self._by_file:
            self._by_file[file] = _operations_in("".join(linecache.getlines(file)))
        for operation in self._by_file[file].get(frame.f_lineno, ()):
            if self.fault is None and operation.operator in self._operators:
                fault = _fault(operation, frame)
                if fault:
                    self.fault = f"{fault}\n{line_of(frame)}"
