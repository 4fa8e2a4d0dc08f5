"""A world's info in the form that a kernel observes: a named tuple of arrays."""

from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

InfoTuple = Any
"""A named tuple of arrays. Each world chooses its fields, so no static type describes it."""


@cache
def _info_class(names: tuple[str, ...]) -> type[InfoTuple]:
    """Return one class for each list of names, so that a kernel is compiled once for it."""
    return namedtuple("Info", names, rename=True)


def read_only(info: InfoTuple) -> InfoTuple:
    """Return a named tuple of views, through which nothing can be written."""
    views = [array.view() for array in info]
    for view in views:
        view.flags.writeable = False
    return _info_class(info._fields)._make(views)


def named_copies(arrays: Mapping[str, NDArray[Any]]) -> InfoTuple:
    """Return a named tuple with a copy of each array."""
    copies = [array.copy() for array in arrays.values()]
    return _info_class(tuple(arrays))._make(copies)


def numeric_arrays(info: Mapping[str, object]) -> dict[str, NDArray[Any]]:
    """Return the part of a mapping that compiled code can take, as arrays."""
    arrays = {}
    for name, value in info.items():
        try:
            array = np.asarray(value)
        except ValueError:  # It is a ragged list.
            continue
        if array.dtype.kind in "biuf":
            arrays[str(name)] = array
    return arrays
