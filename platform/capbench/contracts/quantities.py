"""The checks of what an environment declares in `quantities`."""

import reprlib
from collections.abc import Mapping

from capbench.errors import InputError, PluginError
from capbench_tracking.quantity import Quantity


def _is_quantities(declared: object) -> bool:
    if not isinstance(declared, Mapping):
        return False
    for name, quantity in declared.items():
        if not (isinstance(name, str) and isinstance(quantity, Quantity)):
            return False
    return True


def quantities_of(environment: object) -> dict[str, Quantity]:
    """Return the quantities of an environment's class, or of a function that makes environments."""
    declared = getattr(environment, "quantities", {})
    if _is_quantities(declared):
        return dict(declared)
    owner = getattr(environment, "__name__", "the environment")
    raise InputError(
        f"{owner}.quantities is {reprlib.repr(declared)}; it must be a dict with a "
        "capbench.Quantity for each name. If you use the attribute for something else, rename it"
    )


def _is_value_a_cost(quantities: Mapping[str, Quantity]) -> bool:
    """Tell whether the quantities say that the value is better when lower."""
    return "value" in quantities and quantities["value"].better == "lower"


def check_made_as_declared(world: object, declared: Mapping[str, Quantity]) -> None:
    """Refuse a world whose value has another direction than the function that made it declares.

    Boards know only the function, so they would rank such a world backwards.
    """
    if _is_value_a_cost(quantities_of(type(world))) != _is_value_a_cost(declared):
        raise PluginError(
            f"the function and the {type(world).__name__} that it returns disagree on whether the "
            "value is better when lower. Give the function the `quantities` of that class"
        )


def check_may_have_regret(world: object) -> None:
    """Refuse a world that gave a best value for a cost, since regret favours the higher value."""
    if _is_value_a_cost(quantities_of(type(world))):
        raise PluginError(
            "its quantities say that the value is better when lower, but step() gives a "
            "best_value, which is the highest. Leave that out, or make both values negative costs"
        )
