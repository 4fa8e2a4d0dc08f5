"""Parameters as plain data, which is how they are shown, stored and hashed."""

import math
import re
import types
from collections.abc import Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np

from capbench.common import limits
from capbench.plugins.nested import NamedFile
from capbench.plugins.versions.behaviour import behaviour

_OPAQUE = re.compile(r"<\w+ [0-9a-f]{12}>")


class HasPlainForm:
    """A value that stands for some plain data, as a policy that is a parameter does."""

    as_given: object


def plain(value: Any, *, exact: bool = False) -> Any:
    """Return a value as JSON can hold it. Any other object becomes its name and a hash of it.

    With `exact`, a member of an enum differs from its value, and an array from a list.
    """
    if isinstance(value, HasPlainForm):
        return plain(value.as_given)
    if isinstance(value, Enum):
        return f"<{value!r}>" if exact else plain(value.value)
    if isinstance(value, np.ndarray) and exact:
        return {"<array>": value.dtype.name, "values": plain(value.tolist())}
    if isinstance(value, np.ndarray | np.generic) or _is_column_of_pandas(value):
        value = value.tolist()
    if isinstance(value, list | tuple) or _is_short_range(value):
        return [plain(item, exact=exact) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item, exact=exact) for key, item in value.items()}
    return _plain_scalar(value)


def has_opaque_part(plain_value: object) -> bool:
    """Whether plain data has an object's name and hash, from which it cannot be made again."""
    return _OPAQUE.search(repr(plain_value)) is not None


def _plain_scalar(value: object) -> object:
    is_beyond_json = isinstance(value, float) and not math.isfinite(value)
    if is_beyond_json or isinstance(value, PurePath | NamedFile):
        return str(value)
    if type(value) in (bool, int, float, str, types.NoneType):
        return value
    name = getattr(value, "__name__", type(value).__name__)
    return f"<{name} {behaviour(value)[:12]}>"


def _is_column_of_pandas(value: object) -> bool:
    """It goes by the name, since pandas is slow to import."""
    return type(value).__name__ in ("Series", "Index")


def _is_short_range(value: object) -> bool:
    return isinstance(value, range) and not value[limits.VALUES :]
