"""A plugin's parameters: read from its constructor, and checked against it."""

import copy
import inspect
import math
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property, partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from capbench.errors import FieldError, InputError, nearest
from capbench.model import limits
from capbench.model.policy import Policy
from capbench.parsing.notation import comma_hint
from capbench.plugins.conversion import Like, converter
from capbench.versioning.behaviour import behaviour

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
        """Checked parameters with a copy of each default that a trial could change."""
        changeable = {
            name: copy.deepcopy(p.default)
            for name, p in self.parameters.items()
            if p.own and isinstance(p.default, list | dict | set | np.ndarray)
        }
        return {**changeable, **params}


def signature(policy: type[Policy]) -> Signature:
    """The parameters of a constructor, with those that its ``**kwargs`` pass on to a base.

    Only a built-in's are cached, since IPython's `%autoreload` changes a class in place.
    """
    return (_cached if policy.__module__.startswith("capbench_policies.") else _read)(policy)


def _read(policy: type[Policy]) -> Signature:
    found: dict[str, Parameter] = {}
    for base in policy.__mro__:
        if "__init__" not in vars(base):
            continue
        if base in (Policy, object):
            return Signature(policy.__name__, found, policy.__init__ is not Policy.__init__)
        constructor = vars(base)["__init__"]
        declared = inspect.signature(constructor)
        try:
            bound = declared.bind_partial("self", "problem", "rng").arguments
        except TypeError:
            raise InputError(
                f"{policy.__name__}.__init__ must begin (self, problem, rng), not {declared}"
            ) from None
        passes_on, own = False, constructor is policy.__init__
        for name, p in declared.parameters.items():
            passes_on |= p.kind is p.VAR_KEYWORD
            if name not in bound and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL):
                found.setdefault(name, Parameter(p.default, _kind(p, constructor), own))
        if not passes_on:
            break
    return Signature(policy.__name__, found, takes_any=False)


_cached = cache(_read)


def _kind(parameter: inspect.Parameter, constructor: Any) -> Any:
    annotation, default = parameter.annotation, parameter.default
    if isinstance(annotation, str):
        try:  # Path is supplied since linters move its import under TYPE_CHECKING
            annotation = eval(annotation, {"Path": Path, **getattr(constructor, "__globals__", {})})
        except Exception:
            annotation = REQUIRED  # imported for type checkers only
    if annotation is not REQUIRED:
        return annotation
    if isinstance(default, bool | Enum | np.ndarray | Path):
        return Path if isinstance(default, Path) else type(default)
    return Like(default) if isinstance(default, int | float) else Any


def maker(policy: type[Policy], given: Mapping[str, Any]) -> Callable[..., Policy]:
    """What makes one policy object, given its problem and its generator."""
    known = signature(policy)
    return partial(policy, **known.passed(known.checked(given)))


def plain(value: Any, *, exact: bool = False) -> Any:
    """A value as JSON can hold it. Anything else becomes its name and a hash of it.

    With `exact`, a member of an enum differs from its value.
    """
    if isinstance(value, Enum):
        return f"<{value!r}>" if exact else plain(value.value)
    if isinstance(value, np.ndarray | np.generic) or type(value).__name__ in ("Series", "Index"):
        value = value.tolist()
    if isinstance(value, PurePath) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if type(value) in (bool, int, float, str, types.NoneType):
        return value
    if isinstance(value, list | tuple) or (isinstance(value, range) and not value[limits.VALUES :]):
        return [plain(item, exact=exact) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item, exact=exact) for key, item in value.items()}
    return f"<{getattr(value, '__name__', type(value).__name__)} {behaviour(value)[:12]}>"
