"""All that a kernel can change: the arrays and the generators among its arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_ABSOLUTE_TOLERANCE = 1e-12  # Floats this close count as equal, whatever their size.
# A jiggle is more than rounding, and far less than `first_difference` tolerates. So it shows only
# if a kernel magnifies it, as a branch does.
_SHARE_OF_DIGITS_KEPT = 0.8
_JIGGLE_OF_ZERO = 1e-15  # No factor would move a zero.


class Contents(NamedTuple):
    """A copy of what a `Memory` held at one moment."""

    arrays: dict[str, Array]
    generator_states: list[Mapping[str, Any]]


class Element(NamedTuple):
    """One number in a `Memory`."""

    array: str
    position: tuple[int, ...]

    def __str__(self) -> str:
        indexes = ", ".join(map(str, self.position))
        return f"{self.array}[{indexes or '()'}]"

    def value_in(self, arrays: Mapping[str, Array]) -> object:
        return arrays[self.array][self.position].item()


class Memory:
    """The arrays and generators of some arguments. Arrays that overlap go on doing so.

    Attributes:
        arrays: the live arrays by name, such as `state.mean`. Each field of a record is one.
    """

    def __init__(self, arguments: Mapping[str, object]) -> None:
        self.arrays: dict[str, Array] = {}
        self._generators: list[np.random.BitGenerator] = []
        for name, value in arguments.items():
            self._add(name, value)

    def _add(self, name: str, value: object) -> None:
        if isinstance(value, np.random.Generator):
            self._generators.append(value.bit_generator)
        elif isinstance(value, tuple):
            fields = getattr(value, "_fields", None)
            for index, item in enumerate(value):
                item_name = f"{name}.{fields[index]}" if fields else f"{name}[{index}]"
                self._add(item_name, item)
        elif isinstance(value, np.ndarray) and value.dtype.names:
            for field in value.dtype.names:
                self._add(f"{name}.{field}", value[field])
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            self.arrays[name] = value

    def save(self) -> Contents:
        arrays = {name: array.copy() for name, array in self.arrays.items()}
        return Contents(arrays, [generator.state for generator in self._generators])

    def restore(self, contents: Contents) -> None:
        for name, array in self.arrays.items():
            array[...] = contents.arrays[name]
        for generator, state in zip(self._generators, contents.generator_states, strict=True):
            generator.state = state


def first_difference(one: Contents, other: Contents) -> Element | None:
    """Return the first number of the arrays that differs. The generators are not compared.

    Floats need agree in only half their digits.
    """
    for name, array in one.arrays.items():
        other_array = other.arrays[name]
        if array.tobytes() == other_array.tobytes():
            continue
        if array.dtype.kind in "fc":
            tolerance = np.sqrt(np.finfo(array.dtype).eps)
            is_same = np.isclose(
                array, other_array, rtol=tolerance, atol=_ABSOLUTE_TOLERANCE, equal_nan=True
            )
        else:
            is_same = array == other_array
        if not is_same.all():
            position = np.unravel_index(is_same.argmin(), array.shape)
            return Element(name, tuple(map(int, position)))
    return None


def jiggle(value: object, rng: np.random.Generator) -> None:
    """Move each number in an array of floats by a little more than rounding does."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.flags.writeable:
        noise = rng.standard_normal(value.shape)
        factor = 1 + noise * np.finfo(value.dtype).eps ** _SHARE_OF_DIGITS_KEPT
        value[...] = np.where(value == 0, noise * _JIGGLE_OF_ZERO, value * factor)
