"""Names for the array types, and what all policies with bounds do alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capbench import jit

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Records = np.ndarray[Any, np.dtype[Any]]


@jit(fast=True)
def copy_bounds(source: Any, lower: Ints, upper: Ints) -> None:
    """From a state that has `lower` and `upper`."""
    for k in range(len(lower)):
        lower[k], upper[k] = source.lower[k], source.upper[k]
