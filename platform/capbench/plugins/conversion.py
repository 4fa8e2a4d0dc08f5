"""A parameter's value as the type that its annotation names."""

import math
import operator
import os
import re
import types
import typing
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from enum import Enum
from functools import cache, partial, reduce
from pathlib import Path, PosixPath, PurePath
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Strict,
    TypeAdapter,
    ValidationError,
)

from capbench.parsing.notation import comma_hint, number_in
from capbench.plugins.files import NamedFile

_CONFIG = ConfigDict(arbitrary_types_allowed=True)
_PATHS = (Path, PurePath, PosixPath, os.PathLike)
_TRUTHS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text (put it in quotes)",
    "none": "null",
    "path": "a path",
    **dict.fromkeys(["list", "tuple", "sequence"], "a list"),
}


class Like(NamedTuple):
    """No annotation, but a number as the default: `scale=1` does not say that 0.5 is wrong."""

    default: float


def _number(value: Any) -> Any:
    return number_in(value) if isinstance(value, str) else value


def _whole(value: Any) -> Any:
    number = _number(value)
    return int(number) if isinstance(number, float) and number.is_integer() else number


_AS_TYPED = {
    int: Annotated[int, Strict(), BeforeValidator(_whole)],
    float: Annotated[float, Strict(), BeforeValidator(_number)],
    bool: Annotated[bool, Strict(), BeforeValidator(lambda v: _TRUTHS.get(str(v).lower(), v))],
}


def _member(kind: type[Enum], value: Any) -> Any:
    """By value, else by name. A member of another copy of the enum goes by its name too."""
    word = value.name if isinstance(value, Enum) else str(value)
    by_value = [m for m in kind if m.value in (value, _number(value)) or str(m.value) == word]
    by_name = [member for member in kind if member.name.lower() == word.lower()]
    return next(iter(by_name if isinstance(value, Enum) else by_value or by_name), value)


def _array(dtype: Any, value: Any) -> Any:
    """An array of numbers. Unless a type is named they are floats, which hold any fraction."""
    with suppress(ValueError, TypeError, OverflowError), np.errstate(all="ignore"):
        array = np.array(value)
        if array.dtype.kind in "UO":
            array = np.array(
                np.vectorize(_number, otypes=[object])(np.array(value, object)).tolist()
            )
        if array.ndim and array.dtype.kind in "biuf" and not np.isnan(array).any():
            exact = array.astype(dtype)
            whole = exact.dtype.kind != "f"
            if (
                np.array_equal(exact, array)
                if whole
                else np.array_equal(np.isinf(exact), np.isinf(array))
            ):
                return exact
    raise ValueError(f"a list of {'numbers' if np.dtype(dtype).kind == 'f' else 'whole numbers'}")


def _dtype(kind: Any) -> str:
    """The type that an annotation such as `NDArray[np.int64]` names."""
    names = re.findall(r"numpy\.(\w+)", repr(kind))
    named = (name for name in names if re.fullmatch(r"(u?int|float)\d+|bool", name))
    return next(named, "int64" if any("integer" in name for name in names) else "float64")


def _path_if_there(value: Any) -> Any:
    return NamedFile(value) if isinstance(value, str) and value and os.path.isfile(value) else value


def _forgiving(kind: Any, *, exact: bool = False) -> Any:
    """`kind`, reading its values as a scenario gives them. `exact` only mends its form."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    below = [
        _forgiving(argument, exact=exact)
        for argument in arguments[: 1 if origin is Annotated else None]
    ]
    if origin is Annotated:
        return Annotated[below[0], *arguments[1:]]
    if origin in (typing.Union, types.UnionType):
        either = reduce(operator.or_, below)
        takes_text_too = str in arguments and any(
            (typing.get_origin(a) or a) in _PATHS for a in arguments
        )
        return Annotated[either, AfterValidator(_path_if_there)] if takes_text_too else either
    if (origin or kind) in (Iterable, Collection):  # pydantic would give an iterator, good once
        return types.GenericAlias(list, (below[0] if below else Any,))
    if arguments and getattr(origin, "__module__", "") in ("builtins", "collections.abc"):
        return kind if origin in (type, Callable) else origin[tuple(below)]
    if (origin or kind) in _PATHS:
        return Path
    if exact:
        return kind
    if getattr(origin or kind, "__name__", "").lower() == "ndarray":
        return Annotated[Any, BeforeValidator(partial(_array, _dtype(kind)))]
    if isinstance(kind, type) and issubclass(kind, Enum):
        return Annotated[kind, BeforeValidator(partial(_member, kind))]
    if isinstance(kind, type) and issubclass(kind, np.floating | np.integer):
        return _AS_TYPED[float if issubclass(kind, np.floating) else int]
    return _AS_TYPED.get(kind, kind) if isinstance(kind, type) else kind


def converter(kind: Any) -> Callable[[Any], Any]:
    """What converts a value to `kind`. Its ValueError says what was wanted."""
    if isinstance(kind, Like):
        return partial(_like, kind.default)
    return (_cached if kind in (Any, int, float, bool, str) else _converter)(kind)


def _converter(kind: Any) -> Callable[[Any], Any]:
    if "ArrayLike" in repr(kind) or "_SupportsArray" in repr(kind):
        return converter(Any)
    if typing.is_typeddict(kind):
        return partial(_typed_dict, kind)
    try:  # as a list's item, since a dataclass by itself would refuse our configuration
        kinds: list[Any] = [
            types.GenericAlias(list, (_forgiving(kind, exact=e),)) for e in (True, False)
        ]
        exact, forgiving = (TypeAdapter[Any](each, config=_CONFIG) for each in kinds)
    except Exception:  # such as a protocol, which cannot be checked while a program runs
        return converter(Any)
    options = (kind, *typing.get_args(kind))
    keeps_arrays = kind is Any or "ndarray" in repr(kind).lower()

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not keeps_arrays):
            value = value.tolist()
        if isinstance(value, float) and math.isnan(value):
            raise ValueError("a number")
        if not isinstance(value, Enum) and any(_is_twin(type(value), other) for other in options):
            return value
        with suppress(ValidationError):
            return exact.validate_python([value], strict=True)[0]
        try:
            return forgiving.validate_python([value])[0]
        except ValidationError as error:
            wanted = [*map(_wanted, error.errors()), *(["null"] if type(None) in options else [])]
            raise ValueError(" or ".join(dict.fromkeys(wanted))) from None

    return convert


_cached = cache(_converter)


def _typed_dict(kind: Any, value: Any) -> Any:
    hints = typing.get_type_hints(kind)
    if not isinstance(value, dict) or not kind.__required_keys__ <= value.keys() <= hints.keys():
        raise ValueError(f"a mapping with the keys {', '.join(hints)}")
    return {key: converter(hints[key])(item) for key, item in value.items()}


def _is_twin(one: type, other: Any) -> bool:
    """Whether they are one class, imported once by the caller and once from a snapshot."""
    return one is not other and repr(one) == repr(other)


def _wanted(error: Any) -> str:
    wanted = _WANTED.get(error["type"].partition("_")[0])
    wanted = wanted or re.sub("^(Input should be|Value error,) ", "", error["msg"])
    if error["type"] in ("missing", "too_long", "unexpected_keyword_argument"):
        return f"of the declared form ({error['msg'].lower()}: {error['loc'][-1]})"
    in_list = any(isinstance(part, int) for part in error["loc"][1:])
    return f"a list with each item {wanted}" if in_list else wanted


def _like(default: float, value: Any) -> Any:
    value = converter(Any)(value)
    if not (isinstance(_number(value), int | float) or comma_hint(value)):
        return value
    number = converter(float)(value)
    return _whole(number) if isinstance(default, int) else number
