"""Benchmarks for multi-play bandits with shareable arm capacities.

The names in ``__all__`` are the public interface; every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

__all__ = [
    "CapbenchError",
    "InputError",
    "Instance",
    "NotApplicable",
    "Policy",
    "PolicyError",
    "Problem",
    "Results",
    "Trial",
    "check_policy",
    "load",
    "make_policy",
    "run",
    "simulate",
    "theory",
]

# Loaded on first use, so that `capbench --help` pays for neither NumPy nor MLflow.
_HOMES = {
    "CapbenchError": "errors",
    "InputError": "errors",
    "NotApplicable": "errors",
    "PolicyError": "errors",
    "Instance": "model.instance",
    "Policy": "model.policy",
    "Problem": "model.problem",
    "Trial": "simulation.trial",
    "simulate": "plugins.direct",
    "make_policy": "plugins.direct",
    "check_policy": "plugins.check",
    "Results": "results",
    "load": "results",
    "run": "api",
}

if TYPE_CHECKING:
    from capbench import theory
    from capbench.api import run
    from capbench.errors import CapbenchError, InputError, NotApplicable, PolicyError
    from capbench.model.instance import Instance
    from capbench.model.policy import Policy
    from capbench.model.problem import Problem
    from capbench.plugins.check import check_policy
    from capbench.plugins.direct import make_policy, simulate
    from capbench.results import Results, load
    from capbench.simulation.trial import Trial
else:

    def __getattr__(name: str) -> Any:
        if name == "theory":
            return import_module("capbench.theory")
        if name not in _HOMES:
            raise AttributeError(f"module 'capbench' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"capbench.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
