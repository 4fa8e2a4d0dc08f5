"""A plugin's parameters: read from its constructor, and checked against it."""

import copy
import inspect
import math
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from capbench.common import limits
from capbench.errors import FieldError, InputError, nearest
from capbench.parsing.notation import comma_hint
from capbench.plugins.conversion import Like, converter
from capbench.plugins.files import NamedFile
from capbench.plugins.kinds import Kind
from capbench.plugins.versions.behaviour import behaviour

REQUIRED = inspect.Parameter.empty


@dataclass
class Parameter:
    default: Any
    kind: Any  # its annotation, else what its default suggests
    own: bool  # a subclass may supply what its base requires, so only these are demanded

    @cached_property
    def convert(self) -> Callable[[Any], Any]:
        return converter(self.kind)

    @cached_property
    def usual(self) -> Any:
        """The default, as the type that is declared where it can be one."""
        try:
            return self.convert(self.default)
        except ValueError:
            return self.default

    @cached_property
    def is_mistyped(self) -> bool:
        """Whether its default, such as `mode: Mode = "low"`, is not yet what the version says."""
        is_simple = (
            self.default is REQUIRED or type(self.default) is self.kind or self.default is None
        )
        return not is_simple and repr(self.usual) != repr(self.default)


@dataclass
class Signature:
    name: str
    parameters: dict[str, Parameter]
    takes_any: bool  # it has **kwargs that no built-in base accounts for

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given parameters, converted to the types that are declared."""
        known, params = self.parameters, {}
        for name, value in given.items():
            if name not in known and not (self.takes_any and isinstance(name, str)):
                hint = nearest(str(name), known) if known else "It has none."
                raise FieldError(str(name), f"is not a parameter of {self.name}. {hint}")
            parameter = known.get(name) or Parameter(REQUIRED, Any, own=False)
            try:
                is_default = value is None and parameter.default is None
                params[name] = None if is_default else parameter.convert(value)
            except (ValueError, OverflowError) as error:
                cause = f"must be {error}, not {value!r}{comma_hint(value)}"
                raise FieldError(name, cause) from None
        for name, parameter in known.items():
            if parameter.default is REQUIRED and name not in params and parameter.own:
                raise InputError(f"{self.name} needs the parameter {name!r}")
        return params

    def filled(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Checked parameters with the defaults of the rest."""
        usual = {name: p.usual for name, p in self.parameters.items() if p.default is not REQUIRED}
        return {**usual, **params}

    def passed(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Checked parameters with each default that is mistyped, or that a trial could change."""
        defaults = {
            name: copy.deepcopy(p.usual)
            for name, p in self.parameters.items()
            if p.own and (isinstance(p.default, list | dict | set | np.ndarray) or p.is_mistyped)
        }
        return {**defaults, **params}


def signature(kind: Kind, plugin: Any) -> Signature:
    """A function's or a constructor's parameters, and those that ``**kwargs`` pass to a base."""
    owners = getattr(plugin, "__mro__", None)
    functions = [vars(base).get("__init__") for base in owners] if owners else [plugin]
    # IPython's `%autoreload` changes a class in place, so the class alone is no key.
    parts = ("__code__", "__defaults__", "__kwdefaults__", "__annotations__")
    return _read(kind, plugin, repr([getattr(each, p, None) for each in functions for p in parts]))


@lru_cache(maxsize=256)
def _read(kind: Kind, plugin: Any, state: str) -> Signature:
    functions, leading = [plugin], kind.leading
    if isinstance(plugin, type):
        bases = (base for base in plugin.__mro__ if base not in (kind.base, object))
        functions = [vars(base)["__init__"] for base in bases if "__init__" in vars(base)]
        leading = ("self", *leading)
    found: dict[str, Parameter] = {}
    passes_on = False
    for function in functions:
        declared, passes_on = inspect.signature(function), False
        try:
            bound = declared.bind_partial(*leading).arguments
        except TypeError:
            name = f"{plugin.__name__}.__init__" if isinstance(plugin, type) else plugin.__name__
            raise InputError(f"{name} must begin ({', '.join(leading)}), not {declared}") from None
        for name, p in declared.parameters.items():
            passes_on |= p.kind is p.VAR_KEYWORD
            if name not in bound and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL):
                own = function is functions[0]
                found.setdefault(name, Parameter(p.default, _kind(p, function), own))
        if not passes_on:
            break
    return Signature(plugin.__name__, found, takes_any=passes_on)


def _kind(parameter: inspect.Parameter, constructor: Any) -> Any:
    annotation, default = parameter.annotation, parameter.default
    if isinstance(annotation, str):
        try:  # Path is supplied since linters move its import under TYPE_CHECKING
            annotation = eval(annotation, {"Path": Path, **getattr(constructor, "__globals__", {})})
        except Exception:
            annotation = REQUIRED  # imported for type checkers only
    if annotation is not REQUIRED:
        return annotation
    if isinstance(default, bool):
        return bool
    if isinstance(default, np.ndarray) and default.dtype.kind in "biuf":
        return types.GenericAlias(np.ndarray, (Any, np.dtype[default.dtype.type])) | None  # type: ignore[name-defined]
    if isinstance(default, Enum | Path):
        return (Path if isinstance(default, Path) else type(default)) | None
    return Like(default) if isinstance(default, int | float) else Any


def maker(kind: Kind, plugin: Any, given: Mapping[str, Any]) -> Callable[..., Any]:
    """What calls a plugin once with its parameters, given its leading arguments."""
    known = signature(kind, plugin)
    return partial(plugin, **known.passed(known.checked(given)))


def plain(value: Any, *, exact: bool = False) -> Any:
    """A value as JSON can hold it. Anything else becomes its name and a hash of it.

    With `exact`, a member of an enum differs from its value, and an array from a list.
    """
    if hasattr(value, "_as_given"):  # a policy that is a parameter
        return plain(value._as_given)
    if isinstance(value, Enum):
        return f"<{value!r}>" if exact else plain(value.value)
    if isinstance(value, np.ndarray) and exact:
        return {"<array>": value.dtype.name, "values": plain(value.tolist())}
    if isinstance(value, np.ndarray | np.generic) or type(value).__name__ in ("Series", "Index"):
        value = value.tolist()
    if isinstance(value, PurePath | NamedFile) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        return str(value)
    if type(value) in (bool, int, float, str, types.NoneType):
        return value
    if isinstance(value, list | tuple) or (isinstance(value, range) and not value[limits.VALUES :]):
        return [plain(item, exact=exact) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item, exact=exact) for key, item in value.items()}
    return f"<{getattr(value, '__name__', type(value).__name__)} {behaviour(value)[:12]}>"
