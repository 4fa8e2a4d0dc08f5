"""What a metric is handed. Each gets copies, so nothing that it does to them reaches another."""

import io
import pickle
from types import FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from capbench.metrics.trace import Trace
from capbench.simulation.trial import Trial

_PLAIN = {int, float, bool, str, bytes, list, tuple, dict, set, type(None)}


def _can_be_copied(thing: Any) -> bool:
    if type(thing) in _PLAIN or isinstance(thing, np.ndarray | np.generic):
        return True
    if isinstance(thing, type | FunctionType | ModuleType) or hasattr(thing, "py_func"):
        return False
    try:
        return not isinstance(thing.__reduce_ex__(4), str)
    except Exception:
        return False


def _copy_of(world: Any) -> Any:
    """A deep copy that shares only code and such things as locks and open files.

    `copy.deepcopy` would refuse those, and would leave a class's own arrays shared.
    """
    shared: list[Any] = []

    class Packer(pickle.Pickler):
        def persistent_id(self, thing: Any) -> int | None:
            if _can_be_copied(thing):
                return None
            shared.append(thing)
            return len(shared) - 1

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return shared[place]

    of_class = {
        name: value
        for base in reversed(type(world).__mro__)
        for name, value in vars(base).items()
        if isinstance(value, np.ndarray | list | dict | set) and not name.startswith("__")
    }
    content = io.BytesIO()
    Packer(content, 4).dump((world, of_class))
    own, of_class = Unpacker(io.BytesIO(content.getvalue())).load()
    vars(own).update(of_class | vars(own))
    return own


def _read_only(array: Any) -> Any:
    own = array.copy()
    own.flags.writeable = False
    return own


def trace_of(trial: Trial, *, with_rounds: bool = True) -> Trace:
    """A trace for one metric."""
    ledger, nothing = trial._bandit.ledger, cast(Any, None)
    with_rounds = with_rounds and trial.actions is not None
    return Trace(
        actions=_read_only(trial.actions) if with_rounds else nothing,
        rewards=_read_only(trial.rewards) if with_rounds else nothing,
        instance=_copy_of(trial._world) if with_rounds else nothing,
        overload=float(ledger.totals[0]["overload"]) if len(ledger.capacity) else None,
        moves=float(ledger.totals[0]["moves"]),
    )
