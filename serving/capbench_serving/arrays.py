"""The types of NumPy's arrays, and arrays of records for compiled code."""

from typing import Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

Fields = TypeVar("Fields")


class Records(Protocol[Fields]):
    """A structured array. In compiled code, writing to a field of an item changes the array."""

    def __len__(self) -> int: ...
    def __getitem__(self, position: int, /) -> Fields: ...
    def __setitem__(self, position: int, item: Fields, /) -> None: ...


class RecordRows(Protocol[Fields]):
    """A structured array with two dimensions."""

    def __getitem__(self, row: int, /) -> Records[Fields]: ...


def dtype_of(fields: type) -> np.dtype[np.void]:
    """Return the structured type whose fields a class annotates, each as `int` or `float`."""
    return np.dtype(list(fields.__annotations__.items()))


def new_records(fields: type[Fields], count: int, **columns: object) -> Records[Fields]:
    """Make records that are all 0, but for the fields that are given a value or a list."""
    records = np.zeros(count, dtype_of(fields))
    for name, values in columns.items():
        records[name] = values
    return cast(Records[Fields], records)
