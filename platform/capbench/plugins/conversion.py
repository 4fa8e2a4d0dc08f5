"""Converting a parameter's value to the type that its annotation names.

pydantic does the work, in two attempts. The first takes a value that has the right type already.
The second reads it as a scenario or a command line gives it: a number as text, an array as a list,
a member of an enum by its name.

capbench imports a plugin's file afresh, so a caller who imported it too holds a second copy of each
class in it. Such a copy is called a *twin* here.
"""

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
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Strict,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import ErrorDetails

from capbench.parsing.notation import comma_hint, number_in
from capbench.plugins.nested import NamedFile

Annotation: TypeAlias = Any
"""Anything that can stand as an annotation, such as `int` or `list[Path] | None`."""

Converter = Callable[[Any], Any]
"""Returns a value as a declared type, or raises a ValueError that says what was wanted."""

_CONFIG = ConfigDict(arbitrary_types_allowed=True)
_PATH_TYPES = (Path, PurePath, PosixPath, os.PathLike)
_TEXT_OR_OBJECT_KINDS = "UO"  # NumPy's codes for `dtype.kind`
_NUMBER_KINDS = "biuf"
_TRUTHS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
# What was wanted, by the first word of the type of pydantic's error.
_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text (put it in quotes)",
    "none": "null",
    "path": "a path",
    "list": "a list",
    "tuple": "a list",
    "sequence": "a list",
}


class Like(NamedTuple):
    """Stands in for the annotation of a parameter that has none, but a number as its default.

    Such a default is only a hint: `scale=1` does not say that 0.5 is wrong.
    """

    default: float


def converter(annotation: Annotation) -> Converter:
    """Return what converts values to the type of an annotation."""
    if isinstance(annotation, Like):
        return partial(_as_number_like, annotation.default)
    if annotation in (Any, int, float, bool, str):
        return _common_converter(annotation)
    return _new_converter(annotation)


def _new_converter(annotation: Annotation) -> Converter:
    if "ArrayLike" in repr(annotation) or "_SupportsArray" in repr(annotation):
        return converter(Any)  # NumPy's `ArrayLike` admits nearly anything.
    if typing.is_typeddict(annotation):
        return partial(_as_typed_dict, annotation)
    try:
        return _PydanticConverter(annotation)
    except Exception:  # pydantic cannot check some types while a program runs, such as a protocol.
        return converter(Any)


_common_converter = cache(_new_converter)


class _PydanticConverter:
    """Converts values to the type of one annotation."""

    def __init__(self, annotation: Annotation) -> None:
        self._strict = self._adapter(_for_pydantic(annotation, reads_text=False))
        self._from_text = self._adapter(_for_pydantic(annotation, reads_text=True))
        self._alternatives = (annotation, *typing.get_args(annotation))
        self._takes_arrays = annotation is Any or "ndarray" in repr(annotation).lower()

    @staticmethod
    def _adapter(annotation: Annotation) -> TypeAdapter[list[Any]]:
        """A value is checked as a list's only item, since a bare dataclass refuses our config."""
        as_item: Annotation = types.GenericAlias(list, (annotation,))
        return TypeAdapter(as_item, config=_CONFIG)

    def __call__(self, value: Any) -> Any:
        is_unwanted_array = isinstance(value, np.ndarray) and not self._takes_arrays
        if is_unwanted_array or isinstance(value, np.generic):
            value = value.tolist()
        if isinstance(value, float) and math.isnan(value):
            raise ValueError("a number")
        if not isinstance(value, Enum) and self._is_of_a_twin_class(value):
            return value
        with suppress(ValidationError):
            return self._strict.validate_python([value], strict=True)[0]
        try:
            return self._from_text.validate_python([value])[0]
        except ValidationError as error:
            wanted = [_wanted_by(details) for details in error.errors()]
            if types.NoneType in self._alternatives:
                wanted.append("null")
            raise ValueError(" or ".join(dict.fromkeys(wanted))) from None

    def _is_of_a_twin_class(self, value: object) -> bool:
        """Whether its class is the declared one as the caller imported it, and not as we did."""
        given = type(value)
        return any(given is not kind and repr(given) == repr(kind) for kind in self._alternatives)


def _wanted_by(error: ErrorDetails) -> str:
    """Return the words for what one of pydantic's errors wanted, to follow `must be`."""
    if error["type"] in ("missing", "too_long", "unexpected_keyword_argument"):
        return f"of the declared form ({error['msg'].lower()}: {error['loc'][-1]})"
    wanted = _WANTED.get(error["type"].partition("_")[0])
    if wanted is None:
        wanted = re.sub("^(Input should be|Value error,) ", "", error["msg"])
    place_in_value = error["loc"][1:]
    is_in_a_list = any(isinstance(step, int) for step in place_in_value)
    return f"a list with each item {wanted}" if is_in_a_list else wanted


def _for_pydantic(annotation: Annotation, *, reads_text: bool) -> Annotation:
    """Rewrite an annotation, and those within it, into one that pydantic checks as we need."""
    origin: Annotation = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is Annotated:
        return Annotated[_for_pydantic(arguments[0], reads_text=reads_text), *arguments[1:]]
    rewritten = tuple(_for_pydantic(argument, reads_text=reads_text) for argument in arguments)
    if origin in (typing.Union, types.UnionType):
        return _union_of(rewritten, arguments)
    if (origin or annotation) in (Iterable, Collection):
        # pydantic would hand the plugin an iterator, which can be gone through only once.
        return types.GenericAlias(list, rewritten[:1] or (Any,))
    if arguments and getattr(origin, "__module__", "") in ("builtins", "collections.abc"):
        return annotation if origin in (type, Callable) else origin[rewritten]
    if _is_path_type(annotation):
        return Path
    return _reading_text(annotation) if reads_text else annotation


def _is_path_type(annotation: Annotation) -> bool:
    origin: Annotation = typing.get_origin(annotation) or annotation
    return origin in _PATH_TYPES


def _union_of(rewritten: tuple[Annotation, ...], declared: tuple[Annotation, ...]) -> Annotation:
    union = reduce(operator.or_, rewritten)
    if str in declared and any(map(_is_path_type, declared)):
        return Annotated[union, AfterValidator(_marked_if_a_file)]
    return union


def _reading_text(annotation: Annotation) -> Annotation:
    """Let the annotation of a number, an array or an enum take values as people type them."""
    origin = typing.get_origin(annotation) or annotation
    if getattr(origin, "__name__", "").lower() == "ndarray":
        return Annotated[Any, BeforeValidator(partial(_as_array, _dtype_in(annotation)))]
    if not isinstance(annotation, type):
        return annotation
    if issubclass(annotation, Enum):
        return Annotated[annotation, BeforeValidator(partial(_as_member, annotation))]
    if annotation is float or issubclass(annotation, np.floating):
        return Annotated[float, Strict(), BeforeValidator(_as_number)]
    if annotation is int or issubclass(annotation, np.integer):
        return Annotated[int, Strict(), BeforeValidator(_as_whole_number)]
    if annotation is bool:
        return Annotated[bool, Strict(), BeforeValidator(_as_truth)]
    return annotation


# None of the next four raises an error. What they cannot read, pydantic then refuses.


def _as_number(value: object) -> Any:
    """Return the number that a text spells, or None if it spells none. Other values pass."""
    return number_in(value) if isinstance(value, str) else value


def _as_whole_number(value: object) -> object:
    number = _as_number(value)
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _as_truth(value: object) -> object:
    return _TRUTHS.get(str(value).lower(), value)


def _as_member(enum: type[Enum], value: object) -> object:
    """Find a member by its value, else by its name. One of a twin enum goes by its name alone."""
    word = value.name if isinstance(value, Enum) else str(value)
    if not isinstance(value, Enum):
        number = _as_number(value)
        meanings = (value,) if number is None else (value, number)
        for member in enum:
            if member.value in meanings or str(member.value) == word:
                return member
    return next((member for member in enum if member.name.lower() == word.lower()), value)


def _marked_if_a_file(value: object) -> object:
    """Mark text that names a file, so that the file's content counts in the plugin's version."""
    return NamedFile(value) if isinstance(value, str) and os.path.isfile(value) else value


def _dtype_in(annotation: Annotation) -> str:
    """Return the type in an annotation such as `NDArray[np.int64]`. By default it is float64."""
    names: list[str] = re.findall(r"numpy\.(\w+)", repr(annotation))
    for name in names:
        if re.fullmatch(r"(u?int|float)\d+|bool", name):
            return name
    return "int64" if any("integer" in name for name in names) else "float64"


def _as_array(dtype: str, value: object) -> NDArray[Any]:
    """Return numbers, which may be given as text, as an array of a type that can hold them."""
    with suppress(ValueError, TypeError, OverflowError), np.errstate(all="ignore"):
        numbers = np.array(value)
        if numbers.dtype.kind in _TEXT_OR_OBJECT_KINDS:
            read = np.vectorize(_as_number, otypes=[object])
            numbers = np.array(read(np.array(value, object)).tolist())
        if numbers.ndim and numbers.dtype.kind in _NUMBER_KINDS and not np.isnan(numbers).any():
            converted = numbers.astype(dtype)
            if _is_faithful(converted, numbers):
                return converted
    raise ValueError(f"a list of {'numbers' if np.dtype(dtype).kind == 'f' else 'whole numbers'}")


def _is_faithful(converted: NDArray[Any], numbers: NDArray[Any]) -> bool:
    """Floats may be rounded but must not overflow. Whole numbers must be exact."""
    if converted.dtype.kind == "f":
        return np.array_equal(np.isinf(converted), np.isinf(numbers))
    return np.array_equal(converted, numbers)


def _as_typed_dict(typed_dict: Annotation, value: object) -> dict[str, object]:
    annotations = typing.get_type_hints(typed_dict)
    required = typed_dict.__required_keys__
    if not isinstance(value, dict) or not required <= value.keys() <= annotations.keys():
        raise ValueError(f"a mapping with the keys {', '.join(annotations)}")
    return {key: converter(annotations[key])(item) for key, item in value.items()}


def _as_number_like(default: float, value: object) -> object:
    """Read a number, as a whole one if it and the default are whole. Anything else passes."""
    value = converter(Any)(value)
    is_meant_as_number = isinstance(_as_number(value), int | float) or comma_hint(value)
    if not is_meant_as_number:
        return value
    number = converter(float)(value)
    return _as_whole_number(number) if isinstance(default, int) else number
