"""Finding and changing paths and policies within parameters, however deeply they are nested."""

import copy
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any


class NamedFile(str):
    """Text that names an existing file, given where either text or a path is taken.

    The file counts in the plugin's version, and the plugin is still handed text.
    """


def map_items(value: Any, kinds: type | UnionType, change: Callable[[Any], object]) -> Any:
    """Return a value with all items of some types changed, also in lists, dicts and records."""
    if isinstance(value, kinds):
        return change(value)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map_items(item, kinds, change) for item in value)
    if type(value) is dict:
        return {key: map_items(item, kinds, change) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(map_items(item, kinds, change) for item in value))
    if _is_record(value) and items_in(vars(value), kinds):
        changed = copy.copy(value)
        vars(changed).update(map_items(vars(value), kinds, change))
        return changed
    return value


def items_in(value: object, kinds: type | UnionType) -> list[Any]:
    """Return all items of some types in a value."""
    items = []

    def collect(item: object) -> object:
        items.append(item)
        return item

    map_items(value, kinds, collect)
    return items


def map_paths(value: Any, change: Callable[[Path], object]) -> Any:
    """Return a value with every path in it changed. A `NamedFile` becomes plain text."""

    def changed(given: Path | NamedFile) -> object:
        new = change(Path(given))
        if isinstance(given, Path):
            return new
        is_same_file = new == Path(given).absolute()
        return str(given if is_same_file else new)  # If it can, it stays as it was typed.

    return map_items(value, Path | NamedFile, changed)


def paths_in(value: object) -> tuple[Path, ...]:
    """Return every path in a value, each once."""
    return tuple(dict.fromkeys(map(Path, items_in(value, Path | NamedFile))))


def _is_record(value: object) -> bool:
    """Whether it is an object of a dataclass or of a pydantic model."""
    has_fields = is_dataclass(value) or hasattr(value, "__pydantic_fields_set__")
    return has_fields and not isinstance(value, type) and hasattr(value, "__dict__")
