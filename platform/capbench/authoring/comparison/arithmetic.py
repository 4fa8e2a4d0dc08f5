"""Making plain Python give NaN or an infinity where it would raise, as compiled code does."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType, SimpleNamespace

import numpy as np

from capbench.authoring.comparison.plain import OnLine, with_numpys_numbers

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
# What stands in for the module `math`, and for each of those functions, by the original's id.
_REPLACEMENTS: dict[int, object] = {
    id(math): SimpleNamespace(**(vars(math) | _WITHOUT_ERRORS)),
    **{id(getattr(math, name)): function for name, function in _WITHOUT_ERRORS.items()},
}


def _convert_local_numbers(frame: FrameType) -> None:
    variables = frame.f_locals  # Python copies changes back, since this is called by a tracer.
    for name, value in list(variables.items()):
        if type(value) in (int, float) and abs(value) < 2**63:
            variables[name] = with_numpys_numbers(value)


def _replace_math(module_globals: dict[str, object], undo: ExitStack) -> None:
    """Replace what a module has imported of `math`, until `undo` is closed."""
    originals = {
        name: value for name, value in module_globals.items() if id(value) in _REPLACEMENTS
    }
    undo.callback(module_globals.update, originals)
    for name, original in originals.items():
        module_globals[name] = _REPLACEMENTS[id(original)]


@contextmanager
def without_arithmetic_errors() -> Iterator[OnLine]:
    """Give a listener under which `1 / 0.0` and `math.log(0)` have their compiled values."""
    patched_modules: set[int] = set()
    with ExitStack() as undo:

        def on_line(frame: FrameType) -> None:
            _convert_local_numbers(frame)
            if id(frame.f_globals) not in patched_modules:
                patched_modules.add(id(frame.f_globals))
                _replace_math(frame.f_globals, undo)

        yield on_line
