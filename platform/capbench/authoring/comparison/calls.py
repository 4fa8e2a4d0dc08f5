"""Judging one call of a kernel: whether its compiled form did what its Python says.

Both forms start from the same state, so rounding errors never add up. But a last bit or a tie can
decide a branch, and then both are right. So values that differ count only if an integer operation
explains it, or if plain Python gives its own answer again when the floats are *jiggled*: moved
at random by a little more than rounding does.
"""

import re
import sys
from contextlib import ExitStack
from types import FrameType
from typing import Any

import numpy as np

from capbench.authoring.comparison.arithmetic import without_arithmetic_errors
from capbench.authoring.comparison.integers import IntegerInspector
from capbench.authoring.comparison.memory import Contents, Element, Memory, first_difference, jiggle
from capbench.authoring.comparison.plain import Line, OnLine, PlainProgram, PlainRun, line_of

# If a tie between two floats decides a branch, each jiggled run has an even chance to show it.
_JIGGLED_RUNS = 24
_NOT_A_WHOLE_NUMBER = "it makes NaN, an infinity or too large a number into an integer"
# What plain Python says of a mistake that compiled code goes on from, and what we say of it.
_MISTAKES = {
    r"cannot convert float|invalid value encountered in cast": _NOT_A_WHOLE_NUMBER,
    r"negative integer powers": "it raises an integer to a negative power. Make either a float",
    r"too large to convert|out of bounds for u?int": "an integer overflows",
    r"cannot access local variable": "it reads a variable that has no value yet",
}
# Plain Python raises these where compiled code rightly gives NaN or an infinity, as for 1 / 0.0.
_ARITHMETIC_ERRORS = (ZeroDivisionError, OverflowError, ValueError)
_UNSTABLE_SORTS = ("argsort", "argpartition", "partition")


class CannotCompare(Exception):
    """Plain Python cannot run a call. That need not be a mistake, as Numba has its own features."""


def _mistake_in(run: PlainRun) -> str | None:
    """Return the mistake that plain Python has raised or warned of, with its line."""
    complaints = dict(run.complaints)
    if run.error is not None:
        complaints[f"{type(run.error).__name__}: {run.error}"] = run.last_line
    for complaint, line in complaints.items():
        for pattern, mistake in _MISTAKES.items():
            if re.search(pattern, complaint):
                return (
                    f"{mistake}. Compiled code goes on with a wrong number, where plain Python "
                    f'says "{complaint}"\n{line}'
                )
    return None


class Call:
    """A call that has been run compiled. Judging it leaves the memory in any state.

    `task` is the number by which the program chooses a kernel, such as `SELECT`. A call's result
    is 1 if `select` says that it has settled, and otherwise 0.

    Attributes:
        lines: how many lines plain Python has run for it so far.
    """

    def __init__(self, plain: PlainProgram, task: int, memory: Memory, before: Contents) -> None:
        self.lines = 0
        self._plain = plain
        self._task = task
        self._memory = memory
        self._before = before
        self._removes_arithmetic_errors = False

    def difference(self, compiled: Contents, compiled_result: int) -> str | None:
        """Return how plain Python differs from what the compiled form left and returned."""
        power_inspector = IntegerInspector(exponents_only=True)
        run = self._run_plain(power_inspector)
        if isinstance(run.error, _ARITHMETIC_ERRORS) and not _mistake_in(run):
            self._removes_arithmetic_errors = True
            run = self._run_plain(power_inspector)
        plain = self._memory.save()

        mistake = power_inspector.fault or _mistake_in(run)
        if mistake:
            return self._integer_fault() or mistake  # The former names the very operation.
        if run.error is not None:
            raise CannotCompare(f"{type(run.error).__name__}: {run.error}")

        element = first_difference(compiled, plain)
        is_different = element is not None or run.result != compiled_result
        has_overflowed = any("overflow" in complaint for complaint in run.complaints)
        if is_different or has_overflowed:
            fault = self._integer_fault()
            if fault:
                return fault
        if not is_different:
            return None
        if self._sorts_ties() or self._depends_on_rounding(plain, run.result):
            return None

        if element is None:
            return (
                f"it returns {bool(compiled_result)} when compiled, and {bool(run.result)} as "
                f"plain Python\n{run.last_line}"
            )
        return (
            f"{element} becomes {element.value_in(compiled.arrays)} when compiled, and "
            f"{element.value_in(plain.arrays)} as plain Python. Look at the types of the numbers "
            f"that lead to this line\n{self._line_that_sets(element)}"
        )

    def _run_plain(self, *listeners: OnLine, start: Contents | None = None) -> PlainRun:
        """Run the call as plain Python, from `start` or else from where the compiled form did."""
        self._memory.restore(start or self._before)
        with ExitStack() as stack:
            if self._removes_arithmetic_errors:
                error_remover = stack.enter_context(without_arithmetic_errors())
                listeners = (error_remover, *listeners)
            run = self._plain.run(self._task, *listeners)
        self.lines += run.lines
        return run

    def _integer_fault(self) -> str | None:
        """Return the first integer operation of the call that compiled code gets wrong."""
        inspector = IntegerInspector(exponents_only=False)
        self._run_plain(inspector)
        return inspector.fault

    def _sorts_ties(self) -> bool:
        """Tell whether it sorts in a way whose order NumPy and Numba each choose for themselves."""
        ambiguous_sorts: list[str] = []

        def on_event(frame: FrameType, event: str, function: Any) -> None:
            if event == "c_call" and function.__name__ in _UNSTABLE_SORTS:
                array = np.asarray(function.__self__)
                is_partition = function.__name__ != "argsort"  # Its order is open without ties too.
                if is_partition or len(np.unique(array)) < array.size:
                    ambiguous_sorts.append(function.__name__)

        earlier_profiler = sys.getprofile()
        sys.setprofile(on_event)
        try:
            self._run_plain()
        finally:
            sys.setprofile(earlier_profiler)
        return bool(ambiguous_sorts)

    def _depends_on_rounding(self, plain: Contents, plain_result: int) -> bool:
        """Tell whether plain Python does something else when its floats move by a few bits."""
        rng = np.random.default_rng(0)

        def jiggle_variables(frame: FrameType) -> None:
            for value in frame.f_locals.values():
                jiggle(value, rng)

        for _ in range(_JIGGLED_RUNS):
            arrays = {name: array.copy() for name, array in self._before.arrays.items()}
            for array in arrays.values():
                jiggle(array, rng)
            run = self._run_plain(jiggle_variables, start=self._before._replace(arrays=arrays))
            if run.error is not None or run.result != plain_result:
                return True
            if first_difference(plain, self._memory.save()):
                return True
        return False

    def _line_that_sets(self, element: Element) -> Line:
        """Return the last line that changes an element, or else the last that may assign to it."""
        lines: list[Line] = []
        values: list[str] = []  # before each line, and at the end

        def on_line(frame: FrameType) -> None:
            lines.append(line_of(frame))
            values.append(repr(element.value_in(self._memory.arrays)))

        self._run_plain(on_line)
        values.append(repr(element.value_in(self._memory.arrays)))
        changing = [line for index, line in enumerate(lines) if values[index] != values[index + 1]]
        if changing:
            return changing[-1]
        field_name = re.escape(element.array.split(".")[-1])
        assigning = [line for line in lines if re.search(rf"\b{field_name}\b.*=", str(line))]
        return assigning[-1] if assigning else lines[-1]
