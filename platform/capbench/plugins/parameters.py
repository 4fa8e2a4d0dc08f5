"""A policy's parameters: read from its constructor, and checked against it."""

import copy
import inspect
import math
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from capbench.errors import FieldError, InputError, nearest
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


class Signature(typing.NamedTuple):
    parameters: dict[str, Parameter]
    takes_any: bool  # it has **kwargs that no built-in base accounts for


@lru_cache(maxsize=256)
def signature(policy: type[Policy]) -> Signature:
    """The parameters of a constructor, with those that its ``**kwargs`` pass on to a base."""
    found: dict[str, Parameter] = {}
    for base in policy.__mro__:
        if "__init__" not in vars(base):
            continue
        if base in (Policy, object):
            return Signature(found, takes_any=policy.__init__ is not Policy.__init__)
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
    return Signature(found, takes_any=False)


def _kind(parameter: inspect.Parameter, constructor: Any) -> Any:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, getattr(constructor, "__globals__", {}))
        except Exception:
            annotation = REQUIRED  # imported for type checkers only
    if annotation is not REQUIRED:
        return annotation
    if isinstance(parameter.default, bool):
        return bool  # so that "no" means False
    return Like(parameter.default) if isinstance(parameter.default, int | float) else Any


def checked(policy: type[Policy], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given parameters, converted to the types that the constructor declares."""
    known, takes_any = signature(policy)
    params = {}
    for name, value in given.items():
        if name not in known and not (takes_any and isinstance(name, str)):
            hint = nearest(str(name), known) if known else "It has none."
            raise FieldError(str(name), f"is not a parameter of {policy.__name__}. {hint}")
        try:
            params[name] = (known[name].convert if name in known else converter(Any))(value)
        except (ValueError, OverflowError) as error:
            raise FieldError(name, f"must be {error}, not {value!r}{comma_hint(value)}") from None
    for name, parameter in known.items():
        if parameter.default is REQUIRED and name not in params and parameter.own:
            raise InputError(f"{policy.__name__} needs the parameter {name!r}")
    return params


def maker(policy: type[Policy], params: Mapping[str, Any]) -> Callable[..., Policy]:
    """What makes one policy object. It gets its own copy of a default that it could change."""
    defaults = {
        name: copy.deepcopy(parameter.default)
        for name, parameter in signature(policy).parameters.items()
        if parameter.own and isinstance(parameter.default, list | dict | set | np.ndarray)
    }
    return partial(policy, **{**defaults, **params})


def with_defaults(policy: type[Policy], params: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter's value as plain data, for the version and for the tables."""
    filled = {}
    for name, parameter in signature(policy).parameters.items():
        if parameter.default is not REQUIRED:
            try:
                filled[name] = parameter.convert(parameter.default)
            except ValueError:
                filled[name] = parameter.default
    return {name: plain(value) for name, value in {**filled, **params}.items()}


def plain(value: Any) -> Any:
    """A value as JSON can hold it. Anything else becomes its name and a hash of it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if type(value) in (bool, int, float, str, types.NoneType):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    return f"<{getattr(value, '__name__', type(value).__name__)} {behaviour(value)[:12]}>"
