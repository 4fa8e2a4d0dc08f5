"""A quick test of whether the values that went into some compiled code are still the same."""

import operator
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

T = TypeVar("T")


class Watch:
    """Remembers what some getters returned, and tells whether they would return it again.

    It is asked before every trial, so it only compares, and hashes nothing.
    """

    def __init__(self) -> None:
        self._object_getters: list[Callable[[], object]] = []
        self._objects: list[object] = []
        self._value_getters: list[Callable[[], object]] = []
        self._values: list[object] = []

    def add_object(self, getter: Callable[[], T]) -> T:
        """Call a getter and return its result. Later it must return the very same object."""
        result = getter()
        self._object_getters.append(getter)
        self._objects.append(result)
        return result

    def add_value(self, getter: Callable[[], T]) -> T:
        """Call a getter and return its result. Later it must return an equal value."""
        result = getter()
        self._value_getters.append(getter)
        self._values.append(result)
        return result

    def add_items(self, collection: Collection[T]) -> list[T]:
        """Return the items of a collection. Later it must hold the very same objects."""
        items = list(collection)
        self.add_value(partial(_holds_exactly, collection, items))
        return items

    def has_changed(self) -> bool:
        """Tell whether any getter now returns something else."""
        objects = map(operator.call, self._object_getters)
        if not all(map(operator.is_, objects, self._objects)):
            return True
        return list(map(operator.call, self._value_getters)) != self._values


def _holds_exactly(collection: Collection[T], items: list[T]) -> bool:
    return len(collection) == len(items) and all(map(operator.is_, collection, items))
