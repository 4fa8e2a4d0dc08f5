"""Finding and replacing texts, such as the names of files, anywhere in a scenario's data."""

from collections.abc import Iterator, Mapping
from typing import Any


def replaced(data: Any, replacements: Mapping[str, str]) -> Any:
    """Return plain data with some whole texts put in the place of others. Keys stay as they are."""
    if isinstance(data, dict):
        return {key: replaced(value, replacements) for key, value in data.items()}
    if isinstance(data, list):
        return [replaced(item, replacements) for item in data]
    return replacements.get(data, data) if isinstance(data, str) else data


def texts_in(data: object) -> Iterator[str]:
    """Give every text among the values of some plain data."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict):
        yield from texts_in(list(data.values()))
    elif isinstance(data, list):
        for item in data:
            yield from texts_in(item)
