"""A policy's parameters: read from its constructor, and checked against it."""

import collections.abc
import copy
import inspect
import json
import math
import numbers
import re
import sys
import types
import typing
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from capbench.errors import FieldError, InputError, nearest
from capbench.model.policy import Policy
from capbench.model.problem import Problem
from capbench.notation import comma_hint, number_in
from capbench.plugins.behaviour import behaviour

REQUIRED = inspect.Parameter.empty


class Parameter(typing.NamedTuple):
    default: Any
    kind: Any  # its annotation, else the type of its default, else Any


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
        passes_on = False
        for name, p in declared.parameters.items():
            passes_on |= p.kind is p.VAR_KEYWORD
            if name not in bound and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL):
                found.setdefault(name, Parameter(p.default, _kind(p, constructor)))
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
    # `scale=1` does not say that 0.5 is wrong, but `greedy=False` does say that "no" means False.
    return bool if isinstance(parameter.default, bool) else _Like(parameter.default)


class _Like(typing.NamedTuple):
    default: Any


def checked(policy: type[Policy], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given parameters, converted to the types that the constructor declares."""
    known, takes_any = signature(policy)
    params = {}
    for name, value in given.items():
        if name not in known and not (takes_any and isinstance(name, str)):
            hint = nearest(str(name), known) if known else "It has none."
            raise FieldError(str(name), f"is not a parameter of {policy.__name__}. {hint}")
        try:
            params[name] = _converted(value, known[name].kind if name in known else Any)
        except (ValueError, OverflowError) as error:
            raise FieldError(name, f"must be {error}, not {value!r}{comma_hint(value)}") from None
    for name, parameter in known.items():
        if parameter.default is REQUIRED and name not in params and _declares(policy, name):
            raise InputError(f"{policy.__name__} needs the parameter {name!r}")
    return params


def _declares(policy: type[Policy], name: str) -> bool:
    """A subclass may supply what its base requires, so only its own parameters are demanded."""
    return name in inspect.signature(policy.__init__).parameters


def _converted(value: Any, kind: Any) -> Any:
    """`value` as `kind`. The ValueError says what was wanted."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist() if value.ndim == 0 or _is_list(kind) else value
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        wanted = []
        for option in sorted(arguments, key=lambda option: option is not type(value)):
            try:
                return _converted(value, option)
            except ValueError as error:
                wanted.append(str(error))
        raise ValueError(" or ".join(wanted))
    if origin is typing.Literal:
        if value not in arguments:
            raise ValueError(" or ".join(map(repr, arguments)))
        return arguments[arguments.index(value)]
    if _is_list(kind):
        if not isinstance(value, list | tuple):
            raise ValueError("a list")
        alike = len(arguments) == 1 or arguments[1:] == (...,)
        try:
            items = [_converted(item, arguments[0] if alike else Any) for item in value]
        except ValueError as error:
            raise ValueError(f"a list with each item {error}") from None
        return tuple(items) if tuple in (kind, origin) else items
    return _single(value, kind)


def _is_list(kind: Any) -> bool:
    return (typing.get_origin(kind) or kind) in (list, tuple, collections.abc.Sequence)


def _single(value: Any, kind: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        raise ValueError("a number")
    if isinstance(kind, _Like):
        default = kind.default
        if not isinstance(default, int | float) or value is None:
            return value
        if isinstance(value, str) and number_in(value) is None and not comma_hint(value):
            return value
        number = _single(value, float) if isinstance(value, str | int | float) else value
        whole = isinstance(default, int) and isinstance(number, float) and number.is_integer()
        return int(number) if whole else number
    if kind is type(None) and value is not None:
        raise ValueError("null")
    if kind is bool:
        words = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
        value = words.get(value.lower(), value) if isinstance(value, str) else value
        if not isinstance(value, bool):
            raise ValueError("true or false")
    elif kind in (int, float):
        number = number_in(value) if isinstance(value, str) else value
        if isinstance(number, bool) or not isinstance(number, numbers.Real):
            raise ValueError("a whole number" if kind is int else "a number")
        if kind is int and number % 1 != 0:
            raise ValueError("a whole number")
        return kind(number)
    elif kind is str and not isinstance(value, str):
        raise ValueError("text (put it in quotes)")
    return value


@lru_cache(maxsize=256)
def _mutable_defaults(policy: type[Policy]) -> dict[str, Any]:
    return {
        name: parameter.default
        for name, parameter in signature(policy).parameters.items()
        if isinstance(parameter.default, list | dict | set | np.ndarray) and _declares(policy, name)
    }


def construct(
    policy: type[Policy], problem: Problem, rng: np.random.Generator, params: Mapping[str, Any]
) -> Policy:
    """A policy object. It gets its own copy of a default that it could change for later trials."""
    defaults = _mutable_defaults(policy)
    return policy(problem, rng, **({**copy.deepcopy(defaults), **params} if defaults else params))


def with_defaults(policy: type[Policy], params: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter's value as plain data, for the version and for the tables."""
    filled = {}
    for name, parameter in signature(policy).parameters.items():
        if parameter.default is not REQUIRED:
            try:
                filled[name] = _converted(parameter.default, parameter.kind)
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


def spelled(value: Any) -> str:
    """Plain data as it is written in a label, in a form that reads back the same."""
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spelled(k)}: {spelled(v)}" for k, v in value.items()) + "}"
    is_word = isinstance(value, str) and re.fullmatch(r"[^\W\d][\w.\-/]*", value)
    if is_word and value.lower() not in ("true", "false", "null", "none", "inf", "nan"):
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < sys.maxsize:
        value = int(value)
    return json.dumps(value, ensure_ascii=False)


def call_form(name: str, params: Mapping[str, Any]) -> str:
    """``name(key=value,…)``: a default label, and how a command line gives parameters."""
    listed = ",".join(f"{key}={spelled(plain(value))}" for key, value in sorted(params.items()))
    return f"{name}({listed})" if params else name
