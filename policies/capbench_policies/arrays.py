"""The policies keep their state in arrays. This file has their types and the common operations."""

from functools import cache
from typing import NamedTuple, Protocol, TypeVar, cast, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from capbench import jit

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

NO_ARM = -1


class Record:
    """A subclass declares the fields of one element of a NumPy structured array.

    It is never instantiated: `new_records` makes the array. Compiled code reads and writes a field
    as ``record.name``, and plain Python as ``record["name"]``. A field is an `int`, a `float`, or
    a fixed number of other records, written as ``Annotated[RecordArray[Other], number]``.
    """


RecordType = TypeVar("RecordType", bound=Record)


class RecordArray(Protocol[RecordType]):
    """This is the type of a NumPy structured array whose elements have the fields of a `Record`."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int | np.integer, /) -> RecordType: ...
    def __setitem__(self, index: int, record: RecordType, /) -> None: ...


@cache
def _dtype_of(record_type: type) -> np.dtype[np.void]:
    """Return the NumPy type with the fields that a `Record` declares."""
    fields: list[tuple[str, np.dtype[np.generic]]] = []
    for name, annotation in get_type_hints(record_type, include_extras=True).items():
        if annotation in (int, float):
            fields.append((name, np.dtype(annotation)))
        else:
            array_type, length = get_args(annotation)
            (element_type,) = get_args(array_type)
            fields.append((name, np.dtype((_dtype_of(element_type), length))))
    return np.dtype(fields)


def new_records(
    record_type: type[RecordType], length: int, **initial_values: float
) -> RecordArray[RecordType]:
    """Return an array of records. A field that is given no initial value is 0."""
    records = np.zeros(length, _dtype_of(cast(type, record_type)))
    for name, value in initial_values.items():
        records[name] = value
    return cast(RecordArray[RecordType], records)


class HasBounds(Protocol):
    """This is any state with a lower and an upper bound on the capacity of each arm."""

    @property
    def lower(self) -> Ints: ...
    @property
    def upper(self) -> Ints: ...


@jit(fast=True)
def copy_into(target: Ints, source: Ints) -> None:
    """Do ``target[:] = source``, which fast code cannot, because it may allocate."""
    for index in range(len(target)):
        target[index] = source[index]


@jit(fast=True)
def copy_bounds(state: HasBounds, lower: Ints, upper: Ints) -> None:
    """Copy the bounds of a state into `lower` and `upper`."""
    for arm in range(len(lower)):
        lower[arm] = state.lower[arm]
        upper[arm] = state.upper[arm]


@jit(fast=True)
def clear(action: Ints) -> None:
    """Set the plays of every arm to 0."""
    for arm in range(len(action)):
        action[arm] = 0


@jit(fast=True)
def sort_falling(order: Ints, score: Floats) -> None:
    """Sort the arms in `order` by falling score. Ties go to the lower index.

    It is an insertion sort, because the order of the round before is nearly right.
    """
    for unsorted_place in range(1, len(order)):
        arm = order[unsorted_place]
        arm_score = score[arm]
        place = unsorted_place
        while place > 0:
            ahead = order[place - 1]
            if score[ahead] > arm_score or (score[ahead] == arm_score and ahead < arm):
                break
            order[place] = ahead
            place -= 1
        order[place] = arm


class Filled(NamedTuple):
    """This says how far `fill` got."""

    plays_left: int
    last_arm: int  # The last arm that got any plays, or NO_ARM.


@jit(fast=True)
def fill(order: Ints, among: Bools, cap: Ints, plays: int, action: Ints) -> Filled:
    """Visit the arms in `order`, and give each its `cap`, or all that is left of `plays`.

    Only those arms get plays that are marked in `among` and have none in `action` yet.
    """
    last_arm = NO_ARM
    for arm in order:
        if plays == 0:
            break
        if among[arm] and action[arm] == 0:
            action[arm] = min(cap[arm], plays)
            plays -= action[arm]
            last_arm = arm
    return Filled(plays, last_arm)
