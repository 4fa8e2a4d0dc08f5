"""Running a kernel as plain Python, line by line."""

import io
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from capbench.compiling.arguments import for_plain_python
from capbench.compiling.binding import Program
from capbench.compiling.jit import Mode, running
from capbench.contracts.rebinding import shown_line

_MOST_LINES = 200_000  # of one call, after which it is given up
_NOT_THE_PLUGINS = (
    "numpy.",
    "numba.",
    "warnings.",
    "capbench.authoring.",
    "capbench.compiling.",
    "capbench.contracts.",
)

OnLine = Callable[[FrameType], None]
"""Hears of each line of the plugin's code before it runs."""


class Line(NamedTuple):
    """A line of source."""

    file: str
    number: int

    def __str__(self) -> str:
        return shown_line(self.file, self.number)


def line_of(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno)


@dataclass
class PlainRun:
    """What came of one call as plain Python.

    Attributes:
        last_line: the last of the plugin's lines to begin, and so that of any error.
        complaints: NumPy's warnings, each with the line that caused it first.
    """

    result: int = 0
    error: Exception | None = None
    lines: int = 0
    last_line: Line | None = None
    complaints: dict[str, Line | None] = field(default_factory=dict)


class TooLong(Exception):
    """A call has more lines than plain Python has time for."""


def _with_numpys_numbers(value: Any) -> Any:
    """Compiled code divides by zero and overflows as NumPy's numbers do, and not as Python's."""
    if isinstance(value, tuple):
        make_tuple = getattr(type(value), "_make", tuple)
        return make_tuple(_with_numpys_numbers(item) for item in value)
    if type(value) is float:
        return np.float64(value)
    if type(value) is int:
        return np.int64(value)
    return value


class PlainProgram:
    """A program with its arguments, to be run as plain Python."""

    def __init__(self, program: Program, arguments: tuple[Any, ...]) -> None:
        self._entry = program.entry.py_func
        self._arguments = _with_numpys_numbers(for_plain_python(arguments))

    def run(self, task: int, *listeners: OnLine) -> PlainRun:
        """Run a task. It changes the arrays and generators, as the compiled form does."""
        run = PlainRun()

        def on_call(frame: FrameType, event: str, argument: object) -> Any:
            module = frame.f_globals.get("__name__", "")
            is_library = f"{module}.".startswith(_NOT_THE_PLUGINS)
            return None if is_library else on_event

        def on_event(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line":
                run.lines += 1
                if run.lines > _MOST_LINES:
                    raise TooLong(f"it takes more than {_MOST_LINES:,} lines")
                run.last_line = line_of(frame)
                for listener in listeners:
                    listener(frame)
            return on_event

        def on_warning(message: Warning | str, *details: object, **more: object) -> None:
            run.complaints.setdefault(str(message), run.last_line)

        with _as_plain_python(on_warning):
            earlier_tracer = sys.gettrace()
            sys.settrace(on_call)
            try:
                run.result = self._entry(task, self._arguments)
            except Exception as error:
                run.error = error
            finally:
                sys.settrace(earlier_tracer)
        return run


@contextmanager
def _as_plain_python(on_warning: Callable[..., None]) -> Iterator[None]:
    with (
        running(Mode.UNCOMPILED),
        np.errstate(over="warn", invalid="warn", divide="ignore", under="ignore"),
        warnings.catch_warnings(action="always"),
        redirect_stdout(io.StringIO()),  # The compiled form has printed it already.
    ):
        warnings.showwarning = on_warning
        yield


# Where these functions of `math` raise an error, their compiled forms give NaN or an infinity.
_WITHOUT_ERRORS = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "pow": np.float_power,
}
_REPLACEMENTS: dict[int, object] = {
    id(math): SimpleNamespace(**(vars(math) | _WITHOUT_ERRORS)),
    **{id(getattr(math, name)): function for name, function in _WITHOUT_ERRORS.items()},
}


@contextmanager
def without_arithmetic_errors() -> Iterator[OnLine]:
    """Give a listener under which `1 / 0.0` and `math.log(0)` have their compiled values."""
    patched_modules: set[int] = set()

    def on_line(frame: FrameType) -> None:
        variables = frame.f_locals  # Python copies changes back, since this is called by a tracer.
        for name, value in list(variables.items()):
            if type(value) in (int, float) and abs(value) < 2**63:
                variables[name] = _with_numpys_numbers(value)
        if id(frame.f_globals) not in patched_modules:
            patched_modules.add(id(frame.f_globals))
            replaced = {
                name: _REPLACEMENTS[id(value)]
                for name, value in frame.f_globals.items()
                if id(value) in _REPLACEMENTS
            }
            patches.callback(frame.f_globals.update, {n: frame.f_globals[n] for n in replaced})
            frame.f_globals.update(replaced)

    with ExitStack() as patches:
        yield on_line
