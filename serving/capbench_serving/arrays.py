"""Names for the types of NumPy's arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Numba reads the fields of a structured array as attributes, which no type checker can follow.
Record = Any
"""One item of a structured array. Writing to one of its fields changes the array."""
Records = np.ndarray[Any, np.dtype[Any]]
"""A structured array."""
