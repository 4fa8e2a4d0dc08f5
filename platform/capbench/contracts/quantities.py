"""The check of what an environment declares in `quantities`."""

import reprlib
from collections.abc import Mapping

from capbench.errors import InputError
from capbench_tracking.quantity import Quantity


def quantities_of(environment: object) -> dict[str, Quantity]:
    """Return the quantities of an environment's class, or of a function that makes environments."""
    declared = getattr(environment, "quantities", {})
    if isinstance(declared, Mapping) and all(
        isinstance(name, str) and isinstance(quantity, Quantity)
        for name, quantity in declared.items()
    ):
        return dict(declared)
    owner = getattr(environment, "__name__", "the environment")
    raise InputError(
        f"{owner}.quantities is {reprlib.repr(declared)}; it must be a dict with a "
        "capbench.Quantity for each name. If you use the attribute for something else, rename it"
    )
