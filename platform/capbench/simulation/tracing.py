"""What a metric is handed. Each gets copies, so nothing that it does to them reaches another."""

import io
import pickle
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from capbench.metrics.trace import Trace
from capbench.simulation.trial import Trial

World = TypeVar("World")

_PLAIN_TYPES = {int, float, bool, str, bytes, list, tuple, dict, set, type(None)}
_PROTOCOL = 4


def trace_of(trial: Trial, *, with_rounds: bool = True) -> Trace:
    """Return a trace for one metric. Without the rounds it has only `overload` and `moves`."""
    ledger = trial.bandit.ledger
    totals = ledger.totals[0]
    has_capacities = len(ledger.capacity) > 0
    overload = float(totals["overload"]) if has_capacities else None
    moves = float(totals["moves"])
    if not with_rounds or trial.actions is None or trial.rewards is None:
        absent: Any = None  # the metric has said that it does not look at these
        return Trace(
            actions=absent, rewards=absent, instance=absent, overload=overload, moves=moves
        )
    return Trace(
        actions=_read_only_copy(trial.actions),
        rewards=_read_only_copy(trial.rewards),
        instance=_copy_of(trial.world),
        overload=overload,
        moves=moves,
    )


def _read_only_copy(array: np.ndarray) -> np.ndarray:
    copy = array.copy()
    copy.flags.writeable = False
    return copy


def _copy_of(world: World) -> World:
    """Return a deep copy that shares only code and such things as locks and open files.

    `copy.deepcopy` would refuse those, and would leave a class's own arrays shared.
    """
    shared: list[object] = []

    class Packer(pickle.Pickler):
        def persistent_id(self, thing: object) -> int | None:
            if _can_be_copied(thing):
                return None
            shared.append(thing)
            return len(shared) - 1

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return shared[index]

    packed = io.BytesIO()
    Packer(packed, _PROTOCOL).dump((world, _containers_of_class(type(world))))
    packed.seek(0)
    copy: World
    copy, containers = Unpacker(packed).load()
    for name, container in containers.items():
        vars(copy).setdefault(name, container)
    return copy


def _containers_of_class(world_class: type) -> dict[str, object]:
    """Return the class attributes that a metric could change in place."""
    containers: dict[str, object] = {}
    for base in reversed(world_class.__mro__):
        for name, value in vars(base).items():
            if isinstance(value, np.ndarray | list | dict | set) and not name.startswith("__"):
                containers[name] = value
    return containers


def _can_be_copied(thing: object) -> bool:
    if type(thing) in _PLAIN_TYPES or isinstance(thing, np.ndarray | np.generic):
        return True
    is_compiled_function = hasattr(thing, "py_func")
    if is_compiled_function or isinstance(thing, type | FunctionType | ModuleType):
        return False
    try:
        recipe = thing.__reduce_ex__(_PROTOCOL)
    except Exception:  # a user's class may refuse with any error
        return False
    return not isinstance(recipe, str)  # which is the name of a singleton
