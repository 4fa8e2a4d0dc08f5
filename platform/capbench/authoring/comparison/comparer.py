"""Comparing the calls of a plugin's kernels while a trial is played."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from capbench.authoring.comparison.calls import Call, CannotCompare
from capbench.authoring.comparison.memory import Memory
from capbench.authoring.comparison.plain import PlainProgram
from capbench.authoring.generator_marks import generator_marks
from capbench.compiling.binding import Program
from capbench.compiling.clock import CLOCK, ROUND, SEED
from capbench.contracts.kernel_owner import Run

# Plain Python is slow. So each kernel has an allowance of lines, which grows with every call, and a
# call is compared only while some of it is left. Every call of a short kernel is compared.
_LINES_AT_START = 2000
_LINES_FOR_EACH_CALL = 40
_BYTES_FOR_A_LINE = 10_000  # Copying so much of the state takes about as long as a line.


class Comparer:
    """An `Interceptor` for one trial. The trial goes on with what the compiled code gives.

    Attributes:
        difference: the first difference, with its round and its line.
        calls, compared: how many calls there were, and how many of them were compared.
        obstacle: the latest reason for which a call could not be compared.
    """

    def __init__(self) -> None:
        self.difference: str | None = None
        self.calls = 0
        self.compared = 0
        self.obstacle = ""
        self._allowances: dict[tuple[Program, int], int] = defaultdict(lambda: _LINES_AT_START)

    def __call__(self, program: Program, arguments: Mapping[str, Any], run_compiled: Run) -> Run:
        """Return a function that runs a task compiled, and compares it if the allowance lasts."""
        memory = Memory(arguments)
        plain = PlainProgram(program, tuple(arguments.values()))
        copying_lines = sum(array.nbytes for array in memory.arrays.values()) // _BYTES_FOR_A_LINE

        def run(task: int, zero: int) -> int:
            self.calls += 1
            self._allowances[program, task] += _LINES_FOR_EACH_CALL
            if self.difference or self._allowances[program, task] < 0:
                return run_compiled(task, zero)
            call = Call(plain, task, memory, before=memory.save())
            marks = generator_marks()
            result = run_compiled(task, zero)
            if generator_marks() == marks:
                self._judge(call, memory, result)
            else:
                self.obstacle = "it draws from a global generator, and Numba has its own"
            self._allowances[program, task] -= call.lines + copying_lines
            return result

        return run

    def _judge(self, call: Call, memory: Memory, compiled_result: int) -> None:
        """Compare a call that has just run, and put back what the compiled code left."""
        compiled = memory.save()
        try:
            difference = call.difference(compiled, compiled_result)
        except CannotCompare as obstacle:
            self.obstacle = str(obstacle)
            return
        finally:
            memory.restore(compiled)
        self.compared += 1
        if difference:
            place = f"seed {CLOCK.position[SEED]}, round {CLOCK.position[ROUND]}"
            self.difference = f"{place}: {difference}"


def summary(comparers: list[Comparer]) -> str | None:
    """Return what to say if no difference was found, or None if no kernel was called."""
    calls = sum(comparer.calls for comparer in comparers)
    if not calls:
        return None
    compared = sum(comparer.compared for comparer in comparers)
    text = f"the same compiled and as plain Python, in the {compared:,} of {calls:,} calls compared"
    obstacles = [comparer.obstacle for comparer in comparers if comparer.obstacle]
    if obstacles:
        text += f". Some cannot be: {obstacles[0]}"
    return text
