"""A plugin's parameters: read from its constructor, and checked against it."""

import copy
import inspect
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from capbench.errors import FieldError, InputError, nearest
from capbench.parsing.notation import comma_hint
from capbench.plugins.conversion import Annotation, Converter, Like, converter
from capbench.plugins.kinds import Kind

REQUIRED = inspect.Parameter.empty
"""The default of a parameter that has none."""

Params = dict[str, Any]
"""Values of any type, by the names of parameters."""

_STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_SIGNATURE_PARTS = ("__code__", "__defaults__", "__kwdefaults__", "__annotations__")


@dataclass
class Parameter:
    """One parameter of a plugin.

    Attributes:
        annotation: the one that it has, else the one that its default suggests.
        is_inherited: whether a base class declares it. The subclass may then supply it itself, so
            we neither demand it nor pass its default.
    """

    default: Any
    annotation: Annotation
    is_inherited: bool

    @cached_property
    def _converter(self) -> Converter:
        return converter(self.annotation)

    def converted(self, value: object) -> Any:
        """Return a value as the declared type. None is taken wherever it is the default."""
        if value is None and self.default is None:
            return None
        return self._converter(value)

    @cached_property
    def converted_default(self) -> Any:
        """The default as the declared type, or else as it is."""
        try:
            return self._converter(self.default)
        except ValueError:
            return self.default

    @cached_property
    def must_be_passed(self) -> bool:
        """Whether Python's own way with the default would not do.

        A trial could change a list for the next one. And a default such as `mode: Mode = "low"`
        is not yet the value that the version stands for.
        """
        if self.is_inherited or self.default is REQUIRED or self.default is None:
            return False
        if isinstance(self.default, list | dict | set | np.ndarray):
            return True
        if type(self.default) is self.annotation:
            return False
        return repr(self.converted_default) != repr(self.default)


@dataclass
class Signature:
    """All parameters of a plugin. It `takes_any` if its `**kwargs` lead to no declared ones."""

    name: str
    parameters: dict[str, Parameter]
    takes_any: bool

    def checked(self, given: Mapping[str, Any]) -> Params:
        """Return the given parameters as their declared types, and refuse any that are wrong."""
        params = {}
        for name, value in given.items():
            parameter = self._parameter_named(name)
            try:
                params[name] = parameter.converted(value)
            except (ValueError, OverflowError) as wanted:
                cause = f"must be {wanted}, not {value!r}{comma_hint(value)}"
                raise FieldError(name, cause) from None
        for name, parameter in self.parameters.items():
            if parameter.default is REQUIRED and not parameter.is_inherited and name not in params:
                raise InputError(f"{self.name} needs the parameter {name!r}")
        return params

    def _parameter_named(self, name: object) -> Parameter:
        if isinstance(name, str) and name in self.parameters:
            return self.parameters[name]
        if isinstance(name, str) and self.takes_any:
            return Parameter(REQUIRED, Any, is_inherited=True)
        hint = nearest(str(name), self.parameters) if self.parameters else "It has none."
        raise FieldError(str(name), f"is not a parameter of {self.name}. {hint}")

    def filled(self, params: Mapping[str, Any]) -> Params:
        """Return checked parameters together with the defaults of all others."""
        defaults = {
            name: parameter.converted_default
            for name, parameter in self.parameters.items()
            if parameter.default is not REQUIRED
        }
        return {**defaults, **params}

    def passed(self, params: Mapping[str, Any]) -> Params:
        """Return what the plugin is called with: checked parameters, and some fresh defaults."""
        defaults = {
            name: copy.deepcopy(parameter.converted_default)
            for name, parameter in self.parameters.items()
            if parameter.must_be_passed
        }
        return {**defaults, **params}


def maker(kind: Kind, plugin: Any, given: Mapping[str, Any]) -> Callable[..., Any]:
    """Return what calls a plugin once with its parameters, given its leading arguments."""
    declared = signature(kind, plugin)
    return partial(plugin, **declared.passed(declared.checked(given)))


def signature(kind: Kind, plugin: Any) -> Signature:
    """Return a plugin's parameters, with those that its ``**kwargs`` pass on to a base class."""
    # IPython's `%autoreload` changes a class in place, so the class alone is no key for the cache.
    functions = _functions_of(kind, plugin)
    state = [getattr(function, part, None) for function in functions for part in _SIGNATURE_PARTS]
    return _read_signature(kind, plugin, repr(state))


def _functions_of(kind: Kind, plugin: Any) -> list[Callable[..., Any]]:
    """Return a function itself, or the constructors of a class and then of its bases."""
    if not isinstance(plugin, type):
        return [plugin]
    bases = [base for base in plugin.__mro__ if base not in (kind.base, object)]
    return [vars(base)["__init__"] for base in bases if "__init__" in vars(base)]


@lru_cache(maxsize=256)
def _read_signature(kind: Kind, plugin: Any, state: str) -> Signature:
    """The `state` is only a part of the cache's key."""
    is_class = isinstance(plugin, type)
    leading = ("self", *kind.leading) if is_class else kind.leading
    parameters: dict[str, Parameter] = {}
    has_kwargs = False
    for depth, function in enumerate(_functions_of(kind, plugin)):
        declared = inspect.signature(function)
        try:
            taken_by_leading = declared.bind_partial(*leading).arguments
        except TypeError:
            name = f"{plugin.__name__}.__init__" if is_class else plugin.__name__
            raise InputError(f"{name} must begin ({', '.join(leading)}), not {declared}") from None
        for name, parameter in declared.parameters.items():
            if name not in taken_by_leading and parameter.kind not in _STARRED:
                annotation = _annotation_of(parameter, function)
                parameters.setdefault(name, Parameter(parameter.default, annotation, depth > 0))
        has_kwargs = any(p.kind is p.VAR_KEYWORD for p in declared.parameters.values())
        if not has_kwargs:
            break
    return Signature(plugin.__name__, parameters, takes_any=has_kwargs)


def _annotation_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> Annotation:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        # `Path` is supplied, since linters move its import under `if TYPE_CHECKING`.
        names = {"Path": Path, **getattr(function, "__globals__", {})}
        try:
            annotation = eval(annotation, names)
        except Exception:  # It uses another name that only type checkers see.
            annotation = parameter.empty
    return _suggested_by(parameter.default) if annotation is parameter.empty else annotation


def _suggested_by(default: object) -> Annotation:
    """Return the annotation for a parameter that has only a default."""
    if isinstance(default, bool):
        return bool
    if isinstance(default, np.ndarray) and default.dtype.kind in "biuf":
        dtype = types.GenericAlias(np.dtype, (default.dtype.type,))
        return types.GenericAlias(np.ndarray, (Any, dtype)) | None
    if isinstance(default, Path):
        return Path | None
    if isinstance(default, Enum):
        return type(default) | None
    return Like(default) if isinstance(default, int | float) else Any
