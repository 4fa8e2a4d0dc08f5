"""Running a kernel as plain Python, line by line."""

import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from types import FrameType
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

_Tracer = Callable[[FrameType, str, object], Any]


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


def with_numpys_numbers(value: Any) -> Any:
    """Return a number or a tuple with NumPy's numbers in place of Python's.

    Compiled code divides by zero and overflows as NumPy's numbers do.
    """
    if isinstance(value, tuple):
        make_tuple = getattr(type(value), "_make", tuple)
        return make_tuple(with_numpys_numbers(item) for item in value)
    if type(value) is float:
        return np.float64(value)
    if type(value) is int:
        return np.int64(value)
    return value


class PlainProgram:
    """A program with its arguments, to be run as plain Python."""

    def __init__(self, program: Program, arguments: tuple[Any, ...]) -> None:
        self._entry = program.entry.py_func
        self._arguments = with_numpys_numbers(for_plain_python(arguments))

    def run(self, task: int, *listeners: OnLine) -> PlainRun:
        """Run a task. It changes the arrays and generators, as the compiled form does."""
        run = PlainRun()

        def on_call(frame: FrameType, event: str, argument: object) -> _Tracer | None:
            module = frame.f_globals.get("__name__", "")
            is_library = f"{module}.".startswith(_NOT_THE_PLUGINS)
            return None if is_library else on_event

        def on_event(frame: FrameType, event: str, argument: object) -> _Tracer | None:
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
    """Within a block, kernels run uncompiled and silent, and `on_warning` hears each warning."""
    with (
        running(Mode.UNCOMPILED),
        np.errstate(over="warn", invalid="warn", divide="ignore", under="ignore"),
        warnings.catch_warnings(action="always"),
        redirect_stdout(io.StringIO()),  # The compiled form has printed it already.
    ):
        warnings.showwarning = on_warning
        yield
