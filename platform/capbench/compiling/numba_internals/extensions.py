"""What has been registered with Numba in this process, by `overload` and its relatives.

An extension can stand anywhere, and no function that it changes need mention it. So we read
Numba's own lists of them. In its terms, a *typing* or *template* says which types a call takes and
returns, and a *lowering* generates the call's code. An extension is *foreign*, or a *stranger's*,
if it comes from neither Numba nor capbench.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import FunctionType
from typing import Any

from numba.core import imputils
from numba.core.registry import cpu_target
from numba.core.typing import templates

from capbench.compiling import origins

_TYPINGS: Any = templates.builtin_registry
_LOWERINGS: Any = imputils.builtin_registry
_LISTS = (
    _TYPINGS.functions,
    _TYPINGS.attributes,
    _LOWERINGS.functions,
    _LOWERINGS.casts,
    _LOWERINGS.constants,
)


@dataclass(frozen=True)
class Extension:
    """Something that neither Numba nor capbench has registered.

    Attributes:
        subject: the function that it implements, or the type and the attribute that it adds.
        function: the function under `overload`, if it is an overload.
        template: the class in which Numba keeps the code that it has compiled for an overload.
        affects_all_code: whether code could use it without reading `subject` from a variable.
            That holds for an operator, a method, and a function that Numba's own code may call.
    """

    subject: object
    function: FunctionType | None
    template: Any
    affects_all_code: bool


def foreign() -> tuple[Extension, ...]:
    """Return the extensions that strangers have registered so far."""
    return _foreign(*map(len, _LISTS))


def count() -> int:
    """Return how many extensions strangers have registered. None is ever withdrawn."""
    return len(foreign())


@lru_cache(maxsize=1)
def _foreign(*lengths: int) -> tuple[Extension, ...]:
    """Search Numba's lists. They only grow, so the answer holds while their lengths do."""
    return (*_overloads(), *_attributes(), *_lowerings())


def _is_foreign(code: object) -> bool:
    return origins.package_of(code) != "numba" and not origins.is_ours(code)


def _overload_in(template: Any) -> Any:
    return getattr(template, "_overload_func", None)


def _is_foreign_template(template: Any) -> bool:
    overload = _overload_in(template)
    if overload is not None:
        return _is_foreign(overload)
    # Numba makes classes of the module `abc` for `intrinsic` and `type_callable`. The code for
    # those is among the lowerings.
    return template.__module__ != "abc" and _is_foreign(template)


def _overloads() -> Iterator[Extension]:
    for template in _TYPINGS.functions:
        function = _overload_in(template)
        if _is_foreign_template(template):
            subject = template.key
            yield Extension(subject, function, template, _is_implemented_by_numba(subject))


def _attributes() -> Iterator[Extension]:
    for template in _TYPINGS.attributes:
        function = _overload_in(template)
        if _is_foreign_template(template):
            subject = template.key, getattr(template, "_attr", None)
            yield Extension(subject, function, None, _is_type_of_numbas(template.key))


def _lowerings() -> Iterator[Extension]:
    for implementation, subject, _ in _LOWERINGS.functions:
        # Code that reads any other subject is not understood anyway, as with an intrinsic.
        if _is_foreign(implementation) and (
            isinstance(subject, str) or origins.library_name(subject)
        ):
            yield Extension(subject, None, None, _is_implemented_by_numba(subject))
    for implementation, kinds in (*_LOWERINGS.casts, *_LOWERINGS.constants):
        if _is_foreign(implementation):
            yield Extension(kinds, None, None, all(map(_is_type_of_numbas, kinds)))


def _is_type_of_numbas(kind: object) -> bool:
    return origins.package_of(kind) == "numba"


def _is_implemented_by_numba(subject: object) -> bool:
    if isinstance(subject, str):  # an operation without a function, as "static_getitem"
        return True
    if origins.library_name(subject) is None:
        return False
    return not all(map(_is_foreign_template, templates_of(subject)))


def templates_of(function: object) -> tuple[Any, ...]:
    """Return the classes by which Numba types a call of a function: one for each overload."""
    context: Any = cpu_target.typing_context
    cpu_target.target_context.refresh()
    context.refresh()
    return tuple(getattr(context._lookup_global(function), "templates", ()))


def our_overloads_of(function: FunctionType) -> list[tuple[object, ...]]:
    """Return each overload of a function that capbench has registered, with its options."""
    overloads: list[tuple[object, ...]] = []
    for template in _TYPINGS.functions:
        if getattr(template, "key", None) is function and origins.is_ours(_overload_in(template)):
            options = tuple(sorted(template._jit_options.items()))
            inlining = template._inline.value
            overloads.append((_overload_in(template), options, inlining, template.prefer_literal))
    return overloads
