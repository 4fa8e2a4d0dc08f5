"""From a plugin as a caller gives it, by name or as an object, to its code in this process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from capbench.common import limits
from capbench.common.values import whole
from capbench.errors import InputError
from capbench.parsing.calls import split_call
from capbench.plugins import registry
from capbench.plugins.kinds import ENVIRONMENT, Kind
from capbench.plugins.parameters import Params, maker
from capbench.simulation.simulator import Worlds, worlds_of


@contextmanager
def opened(
    kind: Kind, plugin: object, params: Mapping[str, object] | None, *, stay: bool = False
) -> Iterator[tuple[Any, Params]]:
    """Yield a plugin's class or function, and the parameters that it is given.

    A name may carry parameters, as ``orch(delta=0.1)`` does. Those in `params` replace them. The
    modules of a plugin's file are importable only within the block, unless they are to `stay`.
    """
    params = params or {}
    if isinstance(plugin, str | Path):
        name, params_in_name = split_call(str(plugin))
        code = registry.find(name, None, kind)
        with code.loaded(stay=stay) as class_or_function:
            yield class_or_function, {**params_in_name, **params}
    else:
        yield kind.checked(plugin), dict(params)


@contextmanager
def opened_worlds(given: object, horizon: int) -> Iterator[Worlds]:
    """Yield the worlds of an environment, given in any way that a scenario's key takes."""
    keys: Mapping[str, Any] = given if isinstance(given, Mapping) else {"name": given}
    unknown_keys = keys.keys() - {"name", "params"}
    if "name" not in keys or unknown_keys:
        raise InputError("a mapping for an environment must have `name`, and may have `params`")
    with opened(ENVIRONMENT, keys["name"], keys.get("params")) as (environment, params):
        horizon = whole("horizon", horizon, 1, limits.HORIZON)
        make_world = maker(ENVIRONMENT, environment, params)
        yield worlds_of(environment, make_world, horizon)
