"""A parameter's value as the type that its annotation names."""

import math
import operator
import re
import types
import typing
from collections.abc import Callable
from functools import reduce
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Strict, TypeAdapter, ValidationError

from capbench.parsing.notation import comma_hint, number_in

_CONFIG = ConfigDict(arbitrary_types_allowed=True)
_TRUTHS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text (put it in quotes)",
    "none": "null",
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


def _forgiving(kind: Any) -> Any:
    """`kind`, reading its numbers and truth values as a scenario does."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return reduce(operator.or_, map(_forgiving, arguments))
    if arguments and getattr(origin, "__module__", "") in ("builtins", "collections.abc"):
        return kind if origin in (type, Callable) else origin[tuple(map(_forgiving, arguments))]
    return _AS_TYPED.get(kind, kind)


def converter(kind: Any) -> Callable[[Any], Any]:
    """What converts a value to `kind`. Its ValueError says what was wanted."""
    if isinstance(kind, Like):
        return lambda value: _like(kind.default, value)
    try:
        exact, forgiving = (TypeAdapter(k, config=_CONFIG) for k in (kind, _forgiving(kind)))
    except Exception:  # such as a protocol, which cannot be checked while a program runs
        return converter(Any)
    keeps_arrays = kind is Any or "ndarray" in repr(kind)

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not keeps_arrays):
            value = value.tolist()
        if isinstance(value, float) and math.isnan(value):
            raise ValueError("a number")
        try:
            return exact.validate_python(value, strict=True)
        except ValidationError:
            try:
                return forgiving.validate_python(value)
            except ValidationError as error:
                raise ValueError(" or ".join(dict.fromkeys(map(_wanted, error.errors())))) from None

    return convert


def _wanted(error: Any) -> str:
    wanted = _WANTED.get(error["type"].partition("_")[0])
    wanted = wanted or re.sub("^Input should be ", "", error["msg"])
    in_list = any(isinstance(part, int) for part in error["loc"])
    return f"a list with each item {wanted}" if in_list else wanted


def _like(default: float, value: Any) -> Any:
    value = converter(Any)(value)
    if not (isinstance(_number(value), int | float) or comma_hint(value)):
        return value
    number = converter(float)(value)
    return _whole(number) if isinstance(default, int) else number
