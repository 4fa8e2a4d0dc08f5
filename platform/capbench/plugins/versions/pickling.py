"""Sending a class or a parameter that no import can give to a worker."""

import functools
import io
from collections.abc import Callable, Collection
from typing import Any

import cloudpickle

from capbench.errors import InputError
from capbench.plugins.versions.behaviour import behaviour, is_local, local_modules

_CACHED_FUNCTION = type(functools.cache(len))


def _cached_anew(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        # A function under `lru_cache` would go by name, which a worker cannot look up.
        if isinstance(thing, _CACHED_FUNCTION) and is_local(thing.__module__):
            return _cached_anew, (thing.__wrapped__, thing.cache_parameters())
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # Loaded in this process under its own tracking id, the copy would overwrite the
            # user's class, whose methods would then never again see their globals change.
            # And a class that has changed must not inherit what its last copy had.
            make, (*head, tracking_id, extra), *state = reduced
            return (make, (*head, f"capbench-{tracking_id}-{behaviour(thing)}", extra), *state)
        return reduced


def by_value(thing: object, importable: Collection[str] = ()) -> bytes:
    """Pickle something with all the user's code that it refers to, but for `importable` modules."""
    theirs = {*cloudpickle.list_registry_pickle_by_value(), *importable}
    local = [module for name, module in local_modules().items() if name not in theirs]
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        content = io.BytesIO()
        _Pickler(content).dump(thing)
        return content.getvalue()
    except Exception as error:
        raise InputError(
            f"{getattr(thing, '__name__', thing)} cannot be sent to a worker ({error}). "
            "Put it in a file of its own and name it as file.py:Class"
        ) from error
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)
