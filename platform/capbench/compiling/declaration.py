"""What a user declares with `capbench.jit`, apart from how it is compiled."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, cast


class Declaration:
    """A Python function with the options that `capbench.jit` was given for it."""

    def __init__(self, function: Callable[..., Any], fast: bool, inline: bool) -> None:
        self.py_func = cast(FunctionType, function)  # Numba's own functions use this name too.
        self.fast = fast
        self.inline = inline
