"""A plugin that no import can give, as from a notebook, pickled with its code for workers."""

import functools
import io
from collections.abc import Callable, Collection
from typing import Any

import cloudpickle

from capbench.compiling.origins import package_of
from capbench.errors import InputError
from capbench.plugins.versions.behaviour import (
    CACHED_FUNCTION,
    behaviour,
    global_generators,
    is_local,
    local_modules,
)

Reduction = tuple[Any, ...]  # as `__reduce__` returns it


def by_value(value: object, importable: Collection[str] = ()) -> bytes:
    """Pickle something with all the user's code that it refers to, but for `importable` modules."""
    registered_before = cloudpickle.list_registry_pickle_by_value()
    modules = local_modules(besides={*registered_before, *importable}).values()
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        content = io.BytesIO()
        _Pickler(content).dump(value)
        return content.getvalue()
    except Exception as error:  # Each class refuses in its own way.
        raise InputError(
            f"{getattr(value, '__name__', value)} cannot be sent to a worker ({error}). "
            "Put it in a file of its own and name it as file.py:Class"
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles so that a loaded copy shares nothing with the original, or with an older copy."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CACHED_FUNCTION) and is_local(value.__module__):
            # It would go by name, which a worker cannot look up.
            return _with_new_cache, (value.__wrapped__, value.cache_parameters())
        for place, generator in enumerate(global_generators()):
            if value is generator:  # A copy would not be seeded for each trial.
                return _global_generator, (place,)
        if package_of(type(value)) == "numba":
            from capbench.compiling.numba_internals.foreign import reduced_without_code

            reduction = reduced_without_code(value)
            if reduction is not None:
                return reduction
        reduction = super().reducer_override(value)
        if isinstance(value, type) and _has_state(reduction):
            return _with_new_tracking_id(reduction, value)
        return reduction


def _with_new_cache(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _global_generator(place: int) -> object:
    return global_generators()[place]


def _has_state(reduction: object) -> bool:
    """Tell whether cloudpickle writes a class out, and not only its name."""
    return isinstance(reduction, tuple) and len(reduction) > 2


def _with_new_tracking_id(reduction: Reduction, kind: type) -> Reduction:
    """Make a class load as a new one whenever its behaviour is new.

    cloudpickle loads a class into the one that it knows under the same tracking id. In this process
    that is the user's class, whose methods would then never again see their globals change.
    """
    make_class, arguments, *state = reduction
    *definition, tracking_id, extra = arguments
    new_id = f"capbench-{tracking_id}-{behaviour(kind)}"
    return (make_class, (*definition, new_id, extra), *state)
